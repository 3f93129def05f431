"""Where a job's rows go. They appear there whole or not at all."""

import gzip
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, cast, get_args

import pyarrow as pa

from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.writers import TOTALS, TextFormat, Totals, rendered, write_parquet
from dat_spark.errors import ConfigError
from dat_spark.io.atomic import require_free, staged, staged_folder
from dat_spark.io.location import Entry, Location

if TYPE_CHECKING:
    from dat_spark.spark.dataset import SparkDataset

OutputFormat = TextFormat | Literal["parquet", "delta"]

_RENDERED = TOTALS.append(pa.field("bytes", pa.binary()))
# A Parquet folder under such a name would mislead.
_READ_ONLY = ("csv", "tsv", "json", "ndjson", "xlsx")


@dataclass(frozen=True)
class Output:
    """A `path` of None is standard output."""

    path: str | None
    format: OutputFormat
    overwrite: bool = False

    @classmethod
    def of(
        cls,
        path: str | None,
        format: OutputFormat | None,
        overwrite: bool = False,
        kind: str = "sentences",
    ) -> Self:
        """Check the place now, before the long work."""
        suffix = Path(path or ".txt").name.lower().removesuffix(".gz").rpartition(".")[2]
        if format is None and suffix in _READ_ONLY:
            raise ConfigError(f"{path}: .{suffix} is not written; name a .jsonl file or a folder")
        named = cast(OutputFormat, suffix if suffix in get_args(TextFormat) else "parquet")
        output = cls(path, format or named, overwrite)
        if path is None and not output._is_text:
            raise ConfigError(f"{format} is a folder; name it with --output")
        if path is not None and (output._is_text or not output._is_remote):
            require_free(path, overwrite, None if output._is_text else _objection)
        return output

    def write(self, rows: Dataset, columns: Sequence[str] = ()) -> Totals:
        """`columns` have a value for each token: CoNLL gets them all; the first is the words."""
        if self._is_text:
            return self._write_text(rows, columns)
        assert self.path is not None
        if isinstance(rows, LocalDataset) and (self.format == "delta" or self._is_remote):
            raise ConfigError(f"{self.path} is written by Spark, so it needs --input and Spark")
        # Delta replaces a table atomically by itself, and keeps its history.
        is_update = self.format == "delta" and Path(self.path, "_delta_log").exists()
        if self._is_remote or is_update:
            return self._write_with_spark(rows, self.path)
        with staged_folder(self.path, self.overwrite, _objection, "") as draft:
            folder = Path(draft.folder)
            if self.format == "delta":
                return self._write_with_spark(rows, str(folder))
            return _write_parquet(rows, folder)

    @property
    def needs_spark(self) -> bool:
        return self.format == "delta" or (self._is_remote and not self._is_text)

    @property
    def _is_text(self) -> bool:
        return self.format in get_args(TextFormat)

    @property
    def _is_remote(self) -> bool:
        return "://" in (self.path or "").removeprefix("file://")

    def _write_with_spark(self, rows: Dataset, path: str) -> Totals:
        from dat_spark.spark.writing import write_with_spark

        return write_with_spark(cast("SparkDataset", rows), path, self.format, self.overwrite)

    def _write_text(self, rows: Dataset, columns: Sequence[str]) -> Totals:
        is_packed = (self.path or "").lower().endswith(".gz")
        step = partial(_render, cast(TextFormat, self.format), columns, is_packed)
        parts, totals = rows.map(step, _RENDERED).batches(), Totals()
        if self.path is None:
            for part in parts:
                sys.stdout.buffer.writelines(part["bytes"].to_pylist())
                sys.stdout.buffer.flush()
                totals += Totals.added(part)
            return totals
        with staged(self.path, self.overwrite) as draft, draft.open("wb") as file:
            for part in parts:
                file.writelines(part["bytes"].to_pylist())
                totals += Totals.added(part)
        return totals


def _render(format: TextFormat, columns: Sequence[str], packed: bool, batch: pa.Table) -> pa.Table:
    text = rendered(batch, format, columns)
    # Gzip members laid end to end are one gzip file.
    text = gzip.compress(text, 6, mtime=0) if packed else text
    return Totals.of(batch).row().append_column("bytes", [[text]])


def _write_parquet(rows: Dataset, folder: Path) -> Totals:
    if isinstance(rows, LocalDataset):
        return write_parquet(rows.batches(), rows.schema, folder)
    from dat_spark.spark.writing import write_parquet_parts

    return write_parquet_parts(cast("SparkDataset", rows), folder)


def _is_table(folder: Path) -> bool:
    return (folder / "_delta_log").exists() or all(
        file.name.startswith((".", "_")) or file.suffix == ".parquet" for file in folder.iterdir()
    )


def _objection(folder: Location, held: list[Entry]) -> str | None:
    return None if _is_table(Path(folder)) else "is a folder of other things"
