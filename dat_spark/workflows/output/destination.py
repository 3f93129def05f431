"""Where a job's rows go. They appear whole or not at all, and replace only their own kind."""

import re
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from enum import Enum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal, Self, cast, get_args

import pyarrow as pa
import pyarrow.parquet as pq

from dat_spark.corpus.dataset import Dataset, LocalDataset, Step
from dat_spark.corpus.writers import TextFormat, Totals, write_parquet
from dat_spark.errors import ConfigError, MissingDriverError, OutputError, StorageError
from dat_spark.io.atomic import (
    Draft,
    Objection,
    require_free,
    require_replaceable,
    staged,
    staged_folder,
    was_replaced,
    will_replace,
)
from dat_spark.io.location import Entry, Location, PathLike, table_name
from dat_spark.workflows.output.tasks import (
    BYTES,
    COUNTS,
    REPORT,
    FileFormat,
    Renderer,
    read_reports,
    with_reports,
)

if TYPE_CHECKING:
    from dat_spark.spark.dataset import SparkDataset

OutputFormat = FileFormat | Literal["parquet", "delta"]

_FILE_FORMATS = (*get_args(TextFormat), "csv")
# A Parquet folder under such a name would mislead.
_READ_ONLY = ("tsv", "json", "ndjson", "xlsx", "zst", "bz2", "xz", "zip")
# On an object store it is written last, and tells readers that the parts are whole.
_SUCCESS = "_SUCCESS"

DELTA_LOG = "_delta_log"

# Which job wrote a table is told from its columns, so that only that job replaces it. The first
# that fits decides. Release 1 left no other mark on its tables.
_KINDS = {
    "the sentences of stream": {"document_id", "batch_id", "delivery_id"},
    "the result of tag": {"document_id", "model_id", "predicted_labels"},
    "the entities of tag": {"document_id", "model_id", "first_token"},
    "the result of translate": {"document_id", "model_id", "translation"},
    "the result of mixture": {"document_id", "mixture"},
    "a list of rejected records": {"file", "place", "reason"},
}
_PART = re.compile(r"part-\d+.*\.parquet")
# What Hadoop and its relatives leave beside the parts, and our own drafts.
_MARKER = re.compile(r"_SUCCESS|_(started|committed)_\d+|\..*\.crc|\.dat-[0-9a-f]+|\.DS_Store")


class Standard(Enum):
    """A standard stream, in place of a corpus or an output."""

    INPUT = "input"
    OUTPUT = "output"


Destination = PathLike | Standard | None


def _unchanged(batch: pa.Table) -> pa.Table:
    return batch


@dataclass(frozen=True)
class Output:
    """A `path` of None is standard output."""

    path: str | None
    format: OutputFormat
    overwrite: bool = False
    # Gets the audit of the records that were read, and may raise before the result is published.
    check_audit: Callable[[pa.Table], None] | None = None
    # For a file system that only Spark can reach.
    is_hadoop: bool = False
    # For a catalog's table. With None, the catalog chooses.
    table_format: OutputFormat | None = None

    @classmethod
    def of(cls, path: str | None, format: OutputFormat | None, overwrite: bool = False) -> Self:
        """Check the place now, before the long work."""
        _, dot, suffix = Path(path or ".txt").name.lower().removesuffix(".gz").rpartition(".")
        if format not in (None, *_FILE_FORMATS, "parquet", "delta"):
            raise ConfigError(f"--output-format is {format!r}, which is not written")
        if table_name(path) is not None:
            if format in _FILE_FORMATS:
                raise ConfigError(f"{path} is a table, so its format is parquet or delta")
            return cls(path, format or "parquet", overwrite, table_format=format)
        if format is None and dot and suffix in _READ_ONLY:
            raise ConfigError(
                f"{path}: .{suffix} is not written; name a .jsonl or .csv file, or a folder"
            )
        format = format or cast(OutputFormat, suffix if suffix in _FILE_FORMATS else "parquet")
        is_file = format in _FILE_FORMATS
        if path is None:
            if not is_file:
                raise ConfigError(f"{format} is a folder; name it with --output")
            return cls(path, format)
        output = cls(path, format, overwrite, is_hadoop=not is_file and _is_hadoop_only(path))
        if not output.is_hadoop:
            require_free(path, overwrite, None if is_file else output._objection(None))
        return output

    @property
    def needs_spark(self) -> bool:
        return self.format == "delta" or self.is_hadoop or self.table is not None

    @property
    def table(self) -> str | None:
        return table_name(self.path)

    def require_kind(self, schema: pa.Schema) -> None:
        """Fail now unless a table that is there was written by a job with such columns."""
        if self.path is not None and self.format == "parquet" and not self.is_hadoop:
            require_replaceable(self.path, self.overwrite, self._objection(schema))

    def write(
        self, rows: Dataset, columns: Sequence[str] = (), layout: Step | None = None
    ) -> Totals:
        """`columns` have a value for each token: CoNLL gets them all; the first is the words.

        `layout` turns sentences into the rows to write. The totals are those of the sentences.
        """
        layout = layout or _unchanged
        schema = layout(rows.schema.empty_table()).schema
        if self.format in _FILE_FORMATS:
            return self._write_file(rows, columns, layout, schema)
        assert self.path is not None
        if not self.needs_spark:
            return self._write_parquet(rows, layout, schema, self.path)
        if isinstance(rows, LocalDataset):
            raise ConfigError(f"{self.path} is written by Spark, so it needs --input and Spark")
        from dat_spark.spark.stages import errors_received

        reported = with_reports(rows, partial(map, layout), schema)
        with errors_received():
            return self._write_with_spark(cast("SparkDataset", reported), schema, self.path)

    def _objection(self, schema: pa.Schema | None) -> Objection:
        objection = delta_objection if self.format == "delta" else parquet_objection
        return partial(objection, None if schema is None else schema.names)

    def _checked(self, reports: pa.Table) -> Totals:
        totals, audit = read_reports(reports)
        if self.check_audit is not None:
            self.check_audit(audit)
        return totals

    def _write_file(
        self, rows: Dataset, columns: Sequence[str], layout: Step, schema: pa.Schema
    ) -> Totals:
        is_packed = (self.path or "").lower().endswith(".gz")
        renderer = Renderer(cast(FileFormat, self.format), columns, layout, is_packed)

        def write_to(file: BinaryIO) -> Totals:
            reports = []
            file.write(renderer.header(schema))
            for part in with_reports(rows, renderer, BYTES).batches():
                file.writelines(part["bytes"].drop_null().to_pylist())
                file.flush()
                reports += part.select(REPORT.names).drop_null().to_pylist()
            return self._checked(pa.Table.from_pylist(reports, REPORT))

        if self.path is None:
            return write_to(sys.stdout.buffer)
        with staged(self.path, self.overwrite) as draft, draft.open("wb") as file:
            return write_to(file)

    def _write_parquet(self, rows: Dataset, layout: Step, schema: pa.Schema, path: str) -> Totals:
        """Each task writes its own file, so that no row passes through the JVM."""
        with staged_folder(path, self.overwrite, self._objection(schema), _SUCCESS) as draft:
            writer = partial(_write_part, draft, layout, schema, not isinstance(rows, LocalDataset))
            reports = with_reports(rows, writer).collect()
            parts = [e for e in draft.folder.children() if e.location.name.startswith("part-")]
            if len(parts) != reports.num_rows:
                raise _unshared(path)
            if not draft.folder.is_local:
                (draft.folder / _SUCCESS).write_bytes(b"")
            return self._checked(reports)

    def _write_with_spark(self, rows: "SparkDataset", schema: pa.Schema, path: str) -> Totals:
        from dat_spark.spark import writing

        format = self.table_format if self.table else self.format

        def save(place: str) -> Totals:
            # Spark drops a catalog's table before it writes the new one, so that is computed first.
            check = self._checked if self.check_audit or self.table else None
            counts = writing.save(rows, place, format, self.overwrite, COUNTS, REPORT, check)
            return Totals(*counts)

        if self.table is not None:
            if old := writing.table_columns(rows.spark, path, format):
                if not self.overwrite:
                    raise OutputError(f"{path} exists already; --overwrite replaces it")
                _refuse(path, kind_objection(old, schema.names))
            return save(path)
        place = Location.of(path)
        if place.is_local and not (place / DELTA_LOG).exists():
            with staged_folder(path, self.overwrite, self._objection(schema), "") as draft:
                return save(str(draft.folder))
        if self.is_hadoop and self.overwrite:
            will_replace(place)
            if self.format == "parquet":
                _refuse(path, names_objection(writing.hadoop_names(rows.spark, path)))
        if self.overwrite and (old := writing.table_columns(rows.spark, path, self.format)):
            _refuse(path, kind_objection(old, schema.names))
        # Delta replaces a table in one commit. Spark's Parquet writer would delete it first.
        is_staged = self.format == "parquet" and self.overwrite
        with writing.hadoop_staged(rows.spark, path) if is_staged else nullcontext(path) as name:
            totals = save(name)
        was_replaced(place)
        return totals


def _is_hadoop_only(path: str) -> bool:
    try:
        Location.of(path).exists()
    except MissingDriverError:
        return True
    except StorageError as error:
        # The keys for s3a:// may be among Spark's properties alone.
        if path.lower().startswith("s3a://") and "credentials" in str(error).lower():
            return True
        raise OutputError(f"{path}: can't write here: {error.__cause__ or error}") from error
    return False


def _refuse(path: str, reason: str | None) -> None:
    if reason is not None:
        raise OutputError(f"{path} {reason}, so it is not replaced")


def _unshared(place: object) -> OutputError:
    return OutputError(
        f"the driver and the executors don't share {place}; write to a folder that all machines "
        "mount, or to a URI such as s3://"
    )


def _write_part(
    draft: Draft, layout: Step, schema: pa.Schema, on_spark: bool, batches: Iterator[pa.Table]
) -> list[pa.Table]:
    """Write one file of a Parquet folder, and hand on no rows."""
    number = 0
    if on_spark:
        from dat_spark.spark.stages import task_number

        number = task_number()
    rows = map(layout, batches)
    if not draft.folder.is_local:
        with tempfile.TemporaryDirectory() as scratch:
            write_parquet(rows, schema, Path(scratch), number)
            (part,) = Path(scratch).iterdir()
            draft.parquet(part.stem).upload(part)
    elif draft.folder.is_folder():
        write_parquet(rows, schema, Path(draft.folder), number)
    else:
        raise _unshared(draft.folder.parent.parent)
    return []


def kind_objection(old: Collection[str], new: Collection[str]) -> str | None:
    """Why a table with the columns `old` may not be replaced by one with `new`."""
    old_kind, new_kind = (_kind(set(names)) for names in (old, new))
    if old_kind is None:
        return None if set(old) == set(new) else "is a table that this job did not write"
    return None if old_kind == new_kind else f"is {old_kind}, which this job does not write"


def names_objection(names: Collection[str]) -> str | None:
    """Why a folder with these entries is not a Parquet table of ours."""
    if DELTA_LOG in names:
        return "is a Delta table, and this job writes plain Parquet (see --output-format)"
    others = [name for name in names if not (_PART.fullmatch(name) or _MARKER.fullmatch(name))]
    return f"is a folder of other things, such as {others[0]}" if others else None


def parquet_objection(new: Collection[str] | None, folder: Location, _: list[Entry]) -> str | None:
    """With `new` None, the columns of the result are not yet known."""
    held = folder.children()
    if reason := names_objection([entry.location.name for entry in held]):
        return reason
    parts = [entry for entry in held if _PART.fullmatch(entry.location.name)]
    if folders := [entry.location.name for entry in parts if entry.is_folder]:
        return f"is a folder of other things, such as {folders[0]}"
    # A table's parts share their columns. The two ends show most strays.
    for entry in {*parts[:1], *parts[-1:]} if new is not None else ():
        try:
            with entry.location.open() as file:
                old = pq.read_schema(file).names
        except pa.ArrowInvalid:
            return f"holds {entry.location.name}, which is not Parquet"
        if reason := kind_objection(old, new or ()):
            return reason
    return None


def delta_objection(new: Collection[str] | None, folder: Location, held: list[Entry]) -> str | None:
    """Spark checks the columns of a Delta table. Only a local Parquet table can turn into one."""
    if (folder / DELTA_LOG).is_folder():
        return None
    return parquet_objection(new, folder, held) if folder.is_local else "is not a Delta table"


def _kind(names: set[str]) -> str | None:
    return next((kind for kind, columns in _KINDS.items() if columns <= names), None)
