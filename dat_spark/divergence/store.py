"""A stored profile: a folder to which batches of counts are added, each at most once.

    manifest.json                 the format's version, and what the counts are grouped by
    batches/NAME/contents/        the batch's id, time and size, and its files' checksums
    batches/NAME/counts/*.parquet

Executors write and read the counts, so the vocabulary never passes through the driver. A batch
exists once its contents are written, which is last, so a killed job leaves the profile as it was.
"""

import hashlib
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.divergence.profile import (
    FINGERPRINT,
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

FORMAT = Format("profile", 1)
_BATCH = Format("profile batch", 1)
_FILES = pa.schema({"file": pa.string(), "checksum": pa.string()})


@dataclass(frozen=True)
class Batch:
    id: str
    added: datetime
    files: pa.Table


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


def add_batch(path: PathLike, counts: Dataset, batch_id: str, group_by: str | None = None) -> bool:
    """Add counts to a profile, which is made if need be. False if it has this batch already."""
    profile = Location.of(path)
    if not (profile / MANIFEST).exists():
        FORMAT.require_free(path, overwrite=True)
        FORMAT.save(path, {"group_by": group_by}, {})
    require_grouping(path, group_by)
    batch = profile / "batches" / hashlib.sha256(batch_id.encode()).hexdigest()[:24]
    if _is_complete(batch):
        return False
    batch.remove()  # What a killed job has left.
    if batch.is_local:  # Executors of another user must be able to write here.
        Path(batch / "counts").mkdir(parents=True)
        shutil.copymode(profile.parent, batch / "counts")
    words = merge(counts.map(_without_outputs, PROFILE))
    files = words.map(partial(_write, batch / "counts"), _FILES).collect()
    details = {"id": batch_id, "added": datetime.now(UTC).isoformat()}
    _BATCH.save(batch / "contents", details, {"files": files})
    return True


def batches(path: PathLike) -> list[Batch]:
    """The profile's batches, oldest first."""
    FORMAT.manifest(path)
    found = []
    folders = [entry.location for entry in (Location.of(path) / "batches").children()]
    for folder in filter(_is_complete, folders):
        stored = _BATCH.load(folder / "contents")
        files = stored.tables["files"]
        paths = [str(folder / "counts" / Path(name).name) for name in files["file"].to_pylist()]
        added = datetime.fromisoformat(stored.details["added"])
        found.append(Batch(stored.details["id"], added, pa.table([paths, files[1]], schema=_FILES)))
    return sorted(found, key=lambda batch: (batch.added, batch.id))


def load_profile(path: PathLike, engine: Dataset) -> Dataset:
    """The counts of all the profile's batches, as a dataset of the same engine as another."""
    files = pa.concat_tables([_FILES.empty_table(), *(batch.files for batch in batches(path))])
    return engine.distribute(files).map(_read, PROFILE)


def _text_totals(counts: pa.Table) -> pa.Table:
    totals = pc.field("kind").isin([SENTENCES, TOKENS, FINGERPRINT])
    return counts.filter(totals & (pc.field("translator") == ORIGINAL))


def _is_complete(batch: Location) -> bool:
    return (batch / "contents" / MANIFEST).is_file()


def _without_outputs(counts: pa.Table) -> pa.Table:
    """A profile does not say which frozen model tagged a batch, so it keeps only the words."""
    return counts.filter(~pc.field("kind").isin(OUTPUT_KINDS))


def _write(folder: Location, counts: pa.Table) -> pa.Table:
    # A task that is run again writes another file, and only one of the two is listed.
    file, sink = folder / f"{uuid4().hex}.parquet", pa.BufferOutputStream()
    pq.write_table(counts, sink, compression="zstd")
    content = bytes(sink.getvalue())
    file.write_bytes(content)
    return pa.table([[file.name], [hashlib.sha256(content).hexdigest()]], schema=_FILES)


def _read(files: pa.Table) -> pa.Table:
    return merge(LocalDataset(lambda: map(_read_file, files.to_pylist()), PROFILE)).collect()


def _read_file(row: dict[str, str]) -> pa.Table:
    file = Location(row["file"])
    content = file.read_bytes() if file.is_file() else b""
    if hashlib.sha256(content).hexdigest() != row["checksum"]:
        raise ModelError(f"{file} is missing or damaged; remove its batch and add it again")
    return pq.ParquetFile(pa.BufferReader(content)).read()
