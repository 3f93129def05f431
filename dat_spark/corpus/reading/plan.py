"""Plan the reading of a corpus from its files' first lines, and read it in this process."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.checking import NO_TEXT, Checker
from dat_spark.corpus.reading.files import DELTA_AMONG_FILES, File, absolute, exists, find, is_data
from dat_spark.corpus.reading.formats import DetectedFormat, Piece, look_at, needs_a_look
from dat_spark.corpus.reading.readers.tables import TableColumns
from dat_spark.corpus.reading.records import ContentError, Tally, audit_row, faults_named
from dat_spark.corpus.reading.streams import sound_lines
from dat_spark.corpus.schema import SENTENCE
from dat_spark.errors import InputError, SetupError, warn
from dat_spark.io.location import Location

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

LookAll = Callable[[list[File], ReadOptions], list[DetectedFormat]]

_PACKED = {"gz", "gzip", "zst", "zstd", "bz2", "xz", "zip"}
# Each part of a text file reads all before it to number its lines, so the parts must be few.
_MOST_PARTS = 64
_FEWEST_TASK_BYTES, _MOST_TASK_BYTES = 1 << 18, 64 << 20


def look_in_process(files: list[File], options: ReadOptions) -> list[DetectedFormat]:
    threads = 1 if all(Location.of(file.path).is_local for file in files) else 16
    with ThreadPoolExecutor(threads) as pool:  # On a store, each look is mostly waiting.
        return list(pool.map(lambda file: look_at(file, options), files))


@dataclass(frozen=True)
class Plan:
    """The pieces of a corpus, and the schema that holds the columns of them all."""

    pieces: list[Piece]
    schema: pa.Schema
    options: ReadOptions
    # Whether bad records are passed over. `audit_row` reports them.
    skips_bad_records: bool = False
    # If they are, this is called with the audit row of each piece that `read` has finished.
    on_piece_read: Callable[[pa.Table], None] | None = None
    # Which columns were chosen, as a line for each way in which the files differ.
    columns: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        paths: Paths,
        options: ReadOptions,
        skips_bad_records: bool = False,
        look_all: LookAll = look_in_process,
    ) -> Self:
        """`look_all` may open the files elsewhere, such as on executors."""
        if options.format == "delta":
            raise InputError(f"{', '.join(listed(paths))}: {DELTA_AMONG_FILES}")
        files = [
            entry
            for path in listed(paths)
            for file in find(path)
            for entry in (listed_files(file, options) if is_manifest(file) else [file])
        ]
        opened = [file for file in files if needs_a_look(file, options)]
        seen = dict(zip(opened, look_all(opened, options), strict=True))
        looks = [seen.get(file) or look_at(file, options) for file in files]
        fields = {field.name: field for field in SENTENCE}
        chosen, ambiguities = Counter[str](), dict[str, File]()
        for piece, layouts in looks:
            for layout in layouts:
                for field in layout.fields:
                    fields[field.name] = _wider(fields.get(field.name, field), field, piece)
                chosen.update([layout.chosen] if layout.chosen else [])
                ambiguities = dict.fromkeys(layout.ambiguities, piece.file) | ambiguities
        for ambiguity, file in ambiguities.items():
            warn(f"{file}: {ambiguity}")
        columns = tuple(line if n == 1 else f"{line} ({n:,} files)" for line, n in chosen.items())
        pieces = [piece for piece, _ in looks]
        return cls(pieces, pa.schema(fields.values()), options, skips_bad_records, columns=columns)

    def read(self, pieces: Iterable[Piece] | None = None) -> Iterator[pa.Table]:
        for piece in self.pieces if pieces is None else pieces:
            tally = Tally() if self.skips_bad_records else None
            yield from piece.batches(self.schema, self.options, tally)
            if tally is not None and self.on_piece_read is not None:
                self.on_piece_read(audit_row(piece.file.path, tally))

    def tally(self, piece: Piece) -> Tally:
        tally = Tally()
        for _ in piece.batches(self.schema, self.options, tally):
            pass
        return tally

    def tasks(self, parallelism: int) -> list[list[Piece]]:
        """Runs of pieces of about equal size, in order: one for each core, or more if too large."""
        total = sum(piece.file.size for piece in self.pieces)
        rounds = max(1, -(-total // (parallelism * _MOST_TASK_BYTES)))
        size = max(total / (parallelism * rounds), _FEWEST_TASK_BYTES)
        tasks: dict[int, list[Piece]] = {}
        passed = 0.0
        for whole in self.pieces:
            for piece in _split(whole, round(whole.file.size / size)):
                share = piece.file.size / piece.parts or size
                tasks.setdefault(int((passed + share / 2) / size), []).append(piece)
                passed += share
        return list(tasks.values())


def listed(paths: Paths) -> list[str]:
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [os.fspath(path) for path in several]


def _wider(known: pa.Field, field: pa.Field, piece: Piece) -> pa.Field:
    if known.type == field.type:
        return known
    try:
        schemas = [pa.schema([known]), pa.schema([field])]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0)
    except pa.ArrowException:
        if piece.format == "jsonl":  # Its values that don't fit go into `other_fields`.
            return known
        cause = f"its column {field.name!r} holds {field.type}, and in earlier files {known.type}"
        raise InputError.at(piece.file.path, None, cause) from None


def _split(piece: Piece, parts: int) -> list[Piece]:
    is_packed = _PACKED & set(piece.file.suffixes)
    if parts < 2 or is_packed or piece.format not in ("tokens", "jsonl", "parquet"):
        return [piece]
    parts = min(parts, _MOST_PARTS)
    return [replace(piece, part=part, parts=parts) for part in range(parts)]


def is_delta(path: str, options: ReadOptions) -> bool:
    return options.format == "delta" or exists(f"{path}/_delta_log")


def table_sentences(table: pa.Table, name: str, options: ReadOptions, first: int = 1) -> pa.Table:
    """The sentences of a table in memory. A row with no text is left out, and a bad one raises."""
    with faults_named(name):
        columns = TableColumns.of(table.schema, options)
    checker = Checker(name, pa.schema(columns.layout.fields), options)
    sentences = list(checker.sentences(columns.outcomes(table, first)))
    rejects = checker.tally.rejected
    for rejected in sorted(rejects, key=lambda rejected: rejected.place or 0):
        if rejected.reason != NO_TEXT:
            raise InputError(f"{name}, row {rejected.place}: {rejected.reason}")
    missing = [f"{len(rejects):,} rows have no text"] if rejects else []
    for doubt in [*columns.layout.ambiguities, *missing]:
        warn(f"{name}: {doubt}")
    return pa.concat_tables(sentences)


def read(path: Paths, **options: Any) -> pa.Table:
    """Read files, folders or globs into one table of sentences. `ReadOptions` lists the options."""
    chosen = ReadOptions.of(**options)
    paths = listed(path)
    if len(paths) == 1 and is_delta(paths[0], chosen):
        table = delta_table(paths[0], chosen)
    else:
        plan = Plan.of(paths, chosen)
        table = pa.concat_tables([plan.schema.empty_table(), *plan.read()])
    if not table.num_rows:
        raise InputError.at(", ".join(paths), None, "the corpus is empty")
    return table


def delta_table(path: str, options: ReadOptions) -> pa.Table:
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise SetupError("reading Delta without Spark needs: pip install deltalake") from None
    try:
        table = DeltaTable(absolute(path))
        rows, protocol = None, table.protocol()
        if protocol.min_reader_version == 1 or protocol.reader_features == ["timestampNtz"]:
            with suppress(pa.ArrowTypeError):  # An old pyarrow can't widen a struct that has grown.
                rows = table.to_pyarrow_table()
        # Only `scan` knows column mapping and deletion vectors, but it keeps no order of rows.
        rows = pa.table(table.scan()) if rows is None else rows
    except (DeltaError, FileNotFoundError) as error:
        raise InputError.at(path, None, f"this Delta table can't be read ({error})") from error
    return table_sentences(rows, path, options)


def fingerprint(corpus: Plan | str) -> str:
    """A hash of the paths, sizes and times of a plan's files, or of a Delta table's log."""
    if isinstance(corpus, Plan):
        listing = [(p.file.path, p.file.size, p.file.modified_ns) for p in corpus.pieces]
    else:
        log = (Location.of(corpus) / "_delta_log").children()
        commits = [entry for entry in log if not entry.is_folder and is_data(entry.location.name)]
        listing = [(entry.location.uri, entry.size, entry.modified_ns) for entry in commits]
    return hashlib.sha256(repr(listing).encode()).hexdigest()[:16]


def is_manifest(file: File) -> bool:
    """Whether it is named as Common Crawl names its lists of archives."""
    return file.suffixes[-2:] == ["paths", "gz"] or file.suffixes[-1:] == ["paths"]


def listed_files(manifest: File, options: ReadOptions) -> list[File]:
    """The archives that a manifest lists, one on each line."""
    entries = []
    with faults_named(manifest.path):
        for number, line in sound_lines(manifest.path, options):
            if line.startswith("WARC/1."):
                cause = "this is a WARC or WET archive, not a manifest; name it *.warc.gz"
                raise ContentError(cause, number)
            entries += [line.strip()] if line.strip() else []
    relative = [entry for entry in entries if not _is_absolute(entry)]
    root = options.crawl_root or (_root(manifest, relative[0]) if relative else "")
    return [File(path if _is_absolute(path) else f"{root.rstrip('/')}/{path}") for path in entries]


def _is_absolute(path: str) -> bool:
    return path.startswith("/") or "://" in path


def _root(manifest: File, entry: str) -> str:
    """A manifest inside a copy of the crawl lists paths from some folder above it."""
    folder = manifest.path
    while (folder := folder.rpartition("/")[0]) and not folder.endswith(":/"):
        if exists(f"{folder}/{entry}"):
            return folder
    remedy = "say where the crawl is, as --crawl-root s3://commoncrawl"
    raise InputError.at(manifest.path, 1, f"{entry} is not below its folder; {remedy}")
