"""Plan the reading of a corpus from its files' first lines, and read it in this process."""

import hashlib
import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa

from dat_spark.corpus.audit import audit_row
from dat_spark.corpus.files import File, absolute, exists, find, is_data
from dat_spark.corpus.formats import detect_format, named_format, read_head
from dat_spark.corpus.manifests import is_manifest, listed_files
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.pieces import Piece, reader
from dat_spark.corpus.readers import parquet
from dat_spark.corpus.records import BadRecordError, Tally, UnreadableError
from dat_spark.corpus.schema import SENTENCE
from dat_spark.corpus.tables import sentence_fields, sentences_of
from dat_spark.errors import InputError, SetupError
from dat_spark.io.location import Location

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_PACKED = {"gz", "gzip", "zst", "zstd"}
# A part of a text file counts the lines before it, so their number is bounded.
_MOST_PARTS = 64


@dataclass(frozen=True)
class Plan:
    """The pieces of a corpus, and the schema that holds the columns of them all."""

    pieces: list[Piece]
    schema: pa.Schema
    options: ReadOptions
    # Whether bad records are passed over. `audit.py` reports them.
    skips_bad_records: bool = False
    # If they are, it gets the audit row of each piece that `read` has finished.
    on_piece_read: Callable[[pa.Table], None] | None = None

    @classmethod
    def of(cls, paths: Paths, options: ReadOptions, skips_bad_records: bool = False) -> Self:
        files = [
            entry
            for path in listed(paths)
            for file in find(path)
            for entry in (listed_files(file, options) if is_manifest(file) else [file])
        ]
        with ThreadPoolExecutor(16) as pool:  # On S3, each look is mostly waiting.
            looks = list(pool.map(lambda file: look_at(file, options), files))
        fields = {field.name: field for field in SENTENCE}
        for piece, found in looks:
            for field in found:
                fields[field.name] = _wider(fields.get(field.name, field), field, piece)
        pieces = [piece for piece, _ in looks]
        return cls(pieces, pa.schema(fields.values()), options, skips_bad_records)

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
        """Runs of pieces of about equal size, in order: a few for each core, and none too large."""
        total = sum(piece.file.size for piece in self.pieces)
        rounds = max(1, -(-total // (parallelism * (64 << 20))))
        size = max(total / (parallelism * rounds), 1 << 18)
        tasks: dict[int, list[Piece]] = {}
        passed = 0.0
        for whole in self.pieces:
            for piece in _split(whole, round(whole.file.size / size)):
                share = piece.file.size / piece.parts or size
                tasks.setdefault(int((passed + share / 2) / size), []).append(piece)
                passed += share
        return list(tasks.values())


def listed(paths: Paths) -> list[str]:
    return [
        os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)
    ]


def look_at(file: File, options: ReadOptions) -> tuple[Piece, list[pa.Field]]:
    """A file's format and columns. Reading it reports any fault that shows here."""
    name = named_format(file, options)
    try:
        head = b"" if name in ("warc", "parquet") else read_head(file.path, options)
        name = detect_format(file, head, options)
        if name == "parquet":
            return Piece(file, name), sentence_fields(parquet.schema(file), options)
        return Piece(file, name), reader(name).fields(io.BytesIO(head), options)
    except (UnreadableError, BadRecordError):
        return Piece(file, name or "text"), []


def _wider(known: pa.Field, field: pa.Field, piece: Piece) -> pa.Field:
    try:
        schemas = [pa.schema([known]), pa.schema([field])]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0)
    except pa.ArrowException:
        if piece.format == "jsonl":  # Its values that don't fit go into `other_fields`.
            return known
        cause = f"its column {field.name!r} holds {field.type}, and in earlier files {known.type}"
        raise InputError.at(piece.file.path, None, cause) from None


def _split(piece: Piece, parts: int) -> list[Piece]:
    is_plain_lines = piece.format in ("tokens", "jsonl") and not _PACKED & set(piece.file.suffixes)
    if parts < 2 or not (piece.format == "parquet" or is_plain_lines):
        return [piece]
    parts = min(parts, _MOST_PARTS)
    return [replace(piece, part=part, parts=parts) for part in range(parts)]


def is_delta(path: str, options: ReadOptions) -> bool:
    return options.format == "delta" or exists(f"{path}/_delta_log")


def table_sentences(table: pa.Table, name: str, options: ReadOptions, first: int = 1) -> pa.Table:
    """The sentences of a table in memory. A bad row is an error."""
    tally = Tally()
    try:
        sentences = sentences_of(table, name, first, options, tally)
    except BadRecordError as error:
        raise InputError.at(name, None, str(error)) from error
    if tally.rejected:
        raise InputError(f"{name}, row {tally.rejected[0].place}: {tally.rejected[0].reason}")
    return sentences


def read(path: Paths, **options: Any) -> pa.Table:
    """Read files, folders or globs into one table of sentences. `ReadOptions` lists the options."""
    chosen = ReadOptions(**options)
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
    except ImportError:
        raise SetupError("reading Delta without Spark needs: pip install deltalake") from None
    rows = DeltaTable(absolute(path)).to_pyarrow_table()
    return table_sentences(rows, path, options)


def fingerprint(corpus: Plan | str) -> str:
    """A hash of the paths, sizes and times of a plan's files, or of a Delta table's log."""
    if isinstance(corpus, Plan):
        files = [piece.file for piece in corpus.pieces]
    else:
        log = (Location.of(corpus) / "_delta_log").children()
        commits = [entry for entry in log if not entry.is_folder and is_data(entry.location.name)]
        files = [File(entry.location.uri, entry.size, entry.modified_ns) for entry in commits]
    listing = [(file.path, file.size, file.modified_ns) for file in files]
    return hashlib.sha256(repr(listing).encode()).hexdigest()[:16]
