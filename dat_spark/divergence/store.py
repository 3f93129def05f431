"""A stored profile: a folder to which batches of counts are added, each at most once.

    manifest.json                 the format's version, and what the counts are grouped by
    batches/NAME/contents/        the batch's id and time, and its files' checksums
    batches/NAME/counts/*.parquet
    merged/NAME/                  the same for the sum of the oldest batches, with their ids

Executors write and read the counts, so the vocabulary never passes through the driver. A batch
exists once its contents are written, which is last, so a killed job leaves the profile as it was.
Writers take turns, by the folder's lease.

Version 2 added `merged` and names. Version 3 added hashes in place of words and names, which
`privacy` describes, and each file's last delivery. An earlier batch simply has neither.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.schema import with_columns
from dat_spark.divergence import privacy, profile
from dat_spark.divergence.deliveries import DELIVERY, delivery, without_repeats
from dat_spark.divergence.names.counting import NAME_COUNTS, NAME_KEYS, PERIODS, count_names
from dat_spark.divergence.names.mentions import tagged_rows
from dat_spark.divergence.profile import KEYS, PROFILE, Instruments
from dat_spark.errors import ConfigError, MissingDriverError, ModelError
from dat_spark.io.lease import leased
from dat_spark.io.location import Location, PathLike
from dat_spark.io.stored import MANIFEST, Format, content_id

FORMAT = Format("profile", 3)
_BATCH = Format("profile batch", 1)
# A batch's contents have a table for each kind of rows, which lists its files.
_WORDS, _NAMES, _DELIVERIES = "files", "name_files", "delivery_files"
_FILES = pa.schema({"file": pa.string(), "checksum": pa.string()})
# And these two tables: the ids of the batches whose sum it is, and the files that it was read from.
_MEMBERS, _DELIVERED = "members", "delivered"


@dataclass(frozen=True)
class Batch:
    id: str
    added: datetime
    folder: Location
    tables: Mapping[str, pa.Table]

    @property
    def has_names(self) -> bool:
        return _NAMES in self.tables

    @property
    def members(self) -> set[str]:
        """Its own id, or if it is a sum, the ids of the batches in it."""
        return set(self.tables[_MEMBERS][0].to_pylist()) if _MEMBERS in self.tables else {self.id}

    @property
    def delivered(self) -> set[int]:
        return set(self.tables[_DELIVERED][0].to_pylist()) if _DELIVERED in self.tables else set()


def is_profile(target: object) -> bool:
    if not isinstance(target, str | os.PathLike):
        return False
    folder = Location.of(target)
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
    is_total = pc.field("kind").isin([profile.SENTENCES, profile.TOKENS, profile.FINGERPRINT])
    is_total &= pc.field("translator") == profile.ORIGINAL
    totals = profile.merge(counts.map(lambda rows: rows.filter(is_total), PROFILE)).collect()
    ordered = totals.sort_by([("group", "ascending"), ("kind", "ascending")])
    return content_id({"totals": ordered.to_pydict()}, {})


def add_batch(
    path: PathLike,
    sentences: Dataset,
    batch_id: str,
    group_by: str | None = None,
    instruments: Instruments | None = None,
    read_from: str = "",
) -> bool:
    """Count sentences into a profile, which is made if need be. False if it has this batch already.

    If they were `read_from` some paths, what the same files delivered before is left out.
    """
    folder = Location.of(path)
    if not (folder / MANIFEST).exists():
        FORMAT.require_free(path, overwrite=True)
        FORMAT.save(path, {"group_by": group_by}, {})
    require_grouping(path, group_by)
    with leased(folder) as confirm:
        earlier, kinds, tables = batches(path), {}, {}
        if any(batch_id in batch.members for batch in earlier):
            return False
        if read_from:
            kinds[_DELIVERIES] = now = delivery(sentences, read_from)
            tables[_DELIVERED] = now.select("file").sum_by("file").collect()
            files = set(tables[_DELIVERED][0].to_pylist())
            if again := files & set().union(*(batch.delivered for batch in earlier)):
                versions = _of_files(now, again), _last_deliveries(earlier, again, sentences)
                sentences = without_repeats(sentences, read_from, *(v.collect() for v in versions))
        kinds |= _counted(sentences, group_by, instruments or Instruments())
        FORMAT.upgrade(path)
        place = folder / "batches" / hashlib.sha256(batch_id.encode()).hexdigest()[:24]
        place.remove()  # What a killed job has left.
        _save(Batch(batch_id, datetime.now(UTC), place, tables), kinds, confirm)
    return True


def batches(path: PathLike) -> list[Batch]:
    """The profile's batches, oldest first. Those that were compacted are one."""
    FORMAT.manifest(path)
    single, sums = (_loaded(Location.of(path) / name) for name in ("batches", "merged"))
    # Each sum holds the one before it. A killed compaction may have left what it has added up.
    latest = sorted(sums, key=lambda batch: len(batch.members))[-1:]
    added_up = latest[0].members if latest else set()
    rest = [batch for batch in single if batch.id not in added_up]
    return latest + sorted(rest, key=lambda batch: (batch.added, batch.id))


def load_profile(path: PathLike, engine: Dataset) -> Dataset:
    """The word counts of all the profile's batches, as a dataset of the same engine as another."""
    return _load(batches(path), _WORDS, PROFILE, engine)


def load_names(chosen: Sequence[Batch], engine: Dataset) -> Dataset:
    """The `PERIODS` of batches, numbered from 0."""
    return _load(chosen, _NAMES, PERIODS, engine)


def compact(path: PathLike, engine: Dataset, keep: int) -> int:
    """Replace all but the newest batches by their sum. Returns by how many it has fewer."""
    with leased(folder := Location.of(path)) as confirm:
        found = batches(path)
        if len(old := found[: max(len(found) - keep, 0)]) > 1:
            FORMAT.upgrade(path)
            files = set().union(*(batch.delivered for batch in old))
            kinds = {_WORDS: _load(old, _WORDS, PROFILE, engine).sum_by(*KEYS)}
            kinds[_DELIVERIES] = _last_deliveries(old, files, engine)
            if any(batch.has_names for batch in old):
                kinds[_NAMES] = _load(old, _NAMES, NAME_COUNTS, engine).sum_by(*NAME_KEYS)
            tables = {_MEMBERS: pa.table({"id": sorted(id for b in old for id in b.members)})}
            tables[_DELIVERED] = pa.table({"file": pa.array(sorted(files), pa.int64())})
            place = folder / "merged" / uuid4().hex
            _save(Batch("merged", old[-1].added, place, tables), kinds, confirm)
        current = [batch.folder for batch in batches(path)]
        for batch in _loaded(folder / "merged") + _loaded(folder / "batches"):
            if batch.folder not in current:
                # The manifest goes first, so that no kill leaves half a batch listed.
                (batch.folder / "contents" / MANIFEST).remove()
                batch.folder.remove()
    return max(len(old) - 1, 0)


def _counted(rows: Dataset, group_by: str | None, instruments: Instruments) -> dict[str, Dataset]:
    """The counts of words, and of any names, with no personal data in them."""
    # A profile does not say which frozen model tagged a batch, so its outputs can't be measured.
    text = rows.select(*(name for name in rows.schema.names if name != "entities"))
    common = rows.share(privacy.readable_words(text))
    words = profile.count(text, group_by, rows.share(instruments)).sum_by(*KEYS)
    kinds = {_WORDS: words.map(partial(privacy.private_words, common), PROFILE)}
    if tagged := tagged_rows(rows):
        names = count_names(tagged).sum_by(*NAME_KEYS)
        kinds[_NAMES] = names.map(partial(privacy.private_names, common), NAME_COUNTS)
    return kinds


def _last_deliveries(found: Sequence[Batch], files: set[int], engine: Dataset) -> Dataset:
    """The `DELIVERY` of each of these files in the newest batch that has one."""
    parts = []
    for batch in reversed(found):
        if own := files & batch.delivered:
            parts.append(_of_files(_load([batch], _DELIVERIES, DELIVERY, engine), own))
            files = files - own
    return _load([], _DELIVERIES, DELIVERY, engine).union(parts)


def _of_files(rows: Dataset, files: Collection[int]) -> Dataset:
    is_wanted = pc.field("file").isin(list(files))
    return rows.map(lambda batch: batch.filter(is_wanted), DELIVERY)


def _save(batch: Batch, kinds: Mapping[str, Dataset], confirm_lease: Callable[[], None]) -> None:
    counts = batch.folder / "counts"
    if counts.is_local:  # Executors of another user must be able to write here.
        Path(counts).mkdir(parents=True)
        shutil.copymode(batch.folder.parent.parent.parent, counts)
    write = partial(_write, counts)
    files = {kind: rows.then(write, _FILES).collect() for kind, rows in kinds.items()}
    confirm_lease()
    details = {"id": batch.id, "added": batch.added.isoformat()}
    _BATCH.save(batch.folder / "contents", details, {**batch.tables, **files})


def _loaded(parent: Location) -> list[Batch]:
    found = []
    for folder in (entry.location for entry in parent.children()):
        if (folder / "contents" / MANIFEST).is_file():
            stored = _BATCH.load(folder / "contents")
            added = datetime.fromisoformat(stored.details["added"])
            found.append(Batch(stored.details["id"], added, folder, stored.tables))
    return found


def _load(chosen: Sequence[Batch], kind: str, schema: pa.Schema, engine: Dataset) -> Dataset:
    """The batches' rows of one kind. If the schema has a `period`, that numbers the batches."""
    files = [
        row | {"file": str(batch.folder / "counts" / Path(row["file"]).name), "period": period}
        for period, batch in enumerate(chosen)
        for row in batch.tables.get(kind, _FILES.empty_table()).to_pylist()
    ]
    listed = pa.Table.from_pylist(files, _FILES.append(PERIODS.field("period")))
    return engine.distribute(listed).then(partial(_read, schema), schema)


def _write(folder: Location, rows: Iterator[pa.Table]) -> Iterator[pa.Table]:
    if parts := list(rows):
        # A task that is run again writes another file, and only one of the two is listed.
        file, sink = folder / f"{uuid4().hex}.parquet", pa.BufferOutputStream()
        pq.write_table(pa.concat_tables(parts), sink, compression="zstd")
        file.write_bytes(content := bytes(sink.getvalue()))
        yield pa.table([[file.name], [hashlib.sha256(content).hexdigest()]], schema=_FILES)


def _read(schema: pa.Schema, files: Iterator[pa.Table]) -> Iterator[pa.Table]:
    for row in (row for part in files for row in part.to_pylist()):
        file = Location(row["file"])
        content = file.read_bytes() if file.is_file() else b""
        if hashlib.sha256(content).hexdigest() != row["checksum"]:
            raise ModelError(f"{file} is missing or damaged; remove its batch and add it again")
        rows = pq.ParquetFile(pa.BufferReader(content)).read()
        yield with_columns(rows, period=pa.repeat(row["period"], len(rows))).select(schema.names)
