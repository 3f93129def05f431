"""A stored profile: a folder to which batches of counts are added, each at most once.

    manifest.json                 the format's version, and what the counts are grouped by
    batches/NAME/contents/        the batch's id and time, and its files' checksums
    batches/NAME/counts/*.parquet
    merged/NAME/                  the same for the sum of the oldest batches, with their ids

Executors write and read the counts, so the vocabulary never passes through the driver. A batch
exists once its contents are written, which is last, so a killed job leaves the profile as it was.
"""

import hashlib
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.divergence.names.counting import NAME_COUNTS, NAME_KEYS, PERIODS, with_period
from dat_spark.divergence.profile import (
    FINGERPRINT,
    KEYS,
    ORIGINAL,
    OUTPUT_KINDS,
    PROFILE,
    SENTENCES,
    TOKENS,
    merge,
)
from dat_spark.errors import ConfigError, MissingDriverError, ModelError
from dat_spark.io.location import Location, PathLike
from dat_spark.io.stored import MANIFEST, Format, content_id

FORMAT = Format("profile", 2)
_BATCH = Format("profile batch", 1)
_FILES = pa.schema({"file": pa.string(), "checksum": pa.string()})
# Each kind of counts, by the name of the table that lists its files: its schema and its keys.
_WORDS, _NAMES = "files", "name_files"
_KINDS = {_WORDS: (PROFILE, KEYS), _NAMES: (NAME_COUNTS, NAME_KEYS)}


@dataclass(frozen=True)
class Batch:
    id: str
    added: datetime
    folder: Location
    # For each kind of counts that it has, its `_FILES`.
    files: Mapping[str, pa.Table]
    # The ids of the batches whose sum it is, if it is one.
    members: frozenset[str]

    @property
    def has_names(self) -> bool:
        return _NAMES in self.files


def is_profile(path: PathLike) -> bool:
    folder = Location.of(path)
    try:
        return (folder / MANIFEST).is_file() and (folder / "batches").is_folder()
    except MissingDriverError:  # Spark may still read it, as a Delta table.
        return False


def require_grouping(path: PathLike, group_by: str | None) -> None:
    if (stored := FORMAT.manifest(path)["details"]["group_by"]) != group_by:
        raise ConfigError(
            f"the profile {path} is grouped by {stored or 'nothing'}, and this run by "
            f"{group_by or 'nothing'}; a profile keeps the grouping that it was made with"
        )


def batch_id_of(counts: Dataset) -> str:
    """A name for the text that was counted, whatever its files' names and its order."""
    totals = merge(counts.map(_text_totals, PROFILE)).collect()
    ordered = totals.sort_by([("group", "ascending"), ("kind", "ascending")])
    return content_id({"totals": ordered.to_pydict()}, {})


def add_batch(
    path: PathLike,
    counts: Dataset,
    batch_id: str,
    group_by: str | None = None,
    names: Dataset | None = None,
) -> bool:
    """Add counts to a profile, which is made if need be. False if it has this batch already."""
    profile = Location.of(path)
    if not (profile / MANIFEST).exists():
        FORMAT.require_free(path, overwrite=True)
        FORMAT.save(path, {"group_by": group_by}, {})
    require_grouping(path, group_by)
    batch = profile / "batches" / hashlib.sha256(batch_id.encode()).hexdigest()[:24]
    if _is_complete(batch) or any(batch_id in each.members for each in _loaded(profile / "merged")):
        return False
    batch.remove()  # What a killed job has left.
    kinds = {_WORDS: counts.map(_without_outputs, PROFILE)}
    _save(batch, kinds | ({} if names is None else {_NAMES: names}), batch_id, datetime.now(UTC))
    return True


def batches(path: PathLike) -> list[Batch]:
    """The profile's batches, oldest first. Those that were compacted are one."""
    FORMAT.manifest(path)
    single, sums = (_loaded(Location.of(path) / name) for name in ("batches", "merged"))
    # Each sum holds the one before it. A killed compaction may have left what it has added up.
    latest = sorted(sums, key=lambda batch: len(batch.members))[-1:]
    rest = [batch for batch in single if not any(batch.id in each.members for each in latest)]
    return latest + sorted(rest, key=lambda batch: (batch.added, batch.id))


def load_profile(path: PathLike, engine: Dataset) -> Dataset:
    """The word counts of all the profile's batches, as a dataset of the same engine as another."""
    return _load(batches(path), _WORDS, engine)


def load_names(chosen: Sequence[Batch], engine: Dataset) -> Dataset:
    """The `PERIODS` of batches that have names, numbered from 0."""
    files = [with_period(period, batch.files[_NAMES]) for period, batch in enumerate(chosen)]
    return engine.distribute(pa.concat_tables(files)).then(_read_periods, PERIODS)


def compact(path: PathLike, engine: Dataset, keep: int) -> int:
    """Replace all but the newest batches by their sum. Returns by how many it has fewer."""
    profile, found = Location.of(path), batches(path)
    if len(old := found[: max(len(found) - keep, 0)]) > 1:
        FORMAT.upgrade(path)
        kinds = {kind: _load(old, kind, engine) for kind in _KINDS}
        kinds = {kind: kinds[kind] for kind in kinds if any(kind in batch.files for batch in old)}
        members = sorted(id for batch in old for id in batch.members or [batch.id])
        _save(profile / "merged" / uuid4().hex, kinds, "merged", old[-1].added, members)
    sums = sorted(_loaded(profile / "merged"), key=lambda batch: len(batch.members))
    added_up = [b for b in _loaded(profile / "batches") if sums and b.id in sums[-1].members]
    for batch in sums[:-1] + added_up:
        (batch.folder / "contents" / MANIFEST).remove()  # No kill then leaves half a batch listed.
        batch.folder.remove()
    return max(len(old) - 1, 0)


def _save(
    folder: Location,
    kinds: Mapping[str, Dataset],
    id: str,
    added: datetime,
    members: Sequence[str] = (),
) -> None:
    if folder.is_local:  # Executors of another user must be able to write here.
        Path(folder / "counts").mkdir(parents=True)
        shutil.copymode(folder.parent.parent.parent, folder / "counts")
    write = partial(_write, folder / "counts")
    tables = {
        kind: counts.sum_by(*_KINDS[kind][1]).map(write, _FILES).collect()
        for kind, counts in kinds.items()
    }
    tables |= {"members": pa.table({"id": members})} if members else {}
    _BATCH.save(folder / "contents", {"id": id, "added": added.isoformat()}, tables)


def _loaded(parent: Location) -> list[Batch]:
    found = []
    for folder in filter(_is_complete, (entry.location for entry in parent.children())):
        stored, files = _BATCH.load(folder / "contents"), {}
        for kind in _KINDS.keys() & stored.tables.keys():
            names, checksums = stored.tables[kind].columns
            paths = [str(folder / "counts" / Path(name).name) for name in names.to_pylist()]
            files[kind] = pa.table([paths, checksums], schema=_FILES)
        members = stored.tables["members"]["id"].to_pylist() if "members" in stored.tables else []
        added = datetime.fromisoformat(stored.details["added"])
        found.append(Batch(stored.details["id"], added, folder, files, frozenset(members)))
    return found


def _load(chosen: Sequence[Batch], kind: str, engine: Dataset) -> Dataset:
    files = [_FILES.empty_table(), *(batch.files[kind] for batch in chosen if kind in batch.files)]
    return engine.distribute(pa.concat_tables(files)).map(partial(_read, kind), _KINDS[kind][0])


def _text_totals(counts: pa.Table) -> pa.Table:
    totals = pc.field("kind").isin([SENTENCES, TOKENS, FINGERPRINT])
    return counts.filter(totals & (pc.field("translator") == ORIGINAL))


def _is_complete(batch: Location) -> bool:
    return (batch / "contents" / MANIFEST).is_file()


def _without_outputs(counts: pa.Table) -> pa.Table:
    """A profile does not say which frozen model tagged a batch, so these can't be measured."""
    return counts.filter(~pc.field("kind").isin(OUTPUT_KINDS))


def _write(folder: Location, counts: pa.Table) -> pa.Table:
    # A task that is run again writes another file, and only one of the two is listed.
    file, sink = folder / f"{uuid4().hex}.parquet", pa.BufferOutputStream()
    pq.write_table(counts, sink, compression="zstd")
    content = bytes(sink.getvalue())
    file.write_bytes(content)
    return pa.table([[file.name], [hashlib.sha256(content).hexdigest()]], schema=_FILES)


def _read(kind: str, files: pa.Table) -> pa.Table:
    schema, keys = _KINDS[kind]
    return LocalDataset(lambda: map(_read_file, files.to_pylist()), schema).sum_by(*keys).collect()


def _read_periods(files: Iterator[pa.Table]) -> Iterator[pa.Table]:
    for row in (row for part in files for row in part.to_pylist()):
        yield with_period(row["period"], _read_file(row))


def _read_file(row: dict[str, str]) -> pa.Table:
    file = Location(row["file"])
    content = file.read_bytes() if file.is_file() else b""
    if hashlib.sha256(content).hexdigest() != row["checksum"]:
        raise ModelError(f"{file} is missing or damaged; remove its batch and add it again")
    return pq.ParquetFile(pa.BufferReader(content)).read()
