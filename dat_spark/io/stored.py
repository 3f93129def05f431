"""Stored things: a folder of Parquet tables, with a manifest that has a version and checksums."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dat_spark import __version__
from dat_spark.errors import ModelError
from dat_spark.io.atomic import plain_name, require_free, staged_folder
from dat_spark.io.location import Entry, Location, PathLike

MANIFEST = "manifest.json"


@dataclass(frozen=True)
class Stored:
    version: int
    details: dict[str, Any]
    tables: dict[str, pa.Table]


@dataclass(frozen=True)
class Format:
    """One kind of folder, and the version of it that this release writes."""

    kind: str
    version: int

    def require_free(self, path: PathLike, overwrite: bool) -> None:
        """Fail now unless `path` can be written, and is free or a folder of this kind."""
        require_free(path, overwrite, self._objection)

    def save(
        self,
        path: PathLike,
        details: Mapping[str, Any],
        tables: Mapping[str, pa.Table],
        overwrite: bool = False,
    ) -> None:
        with staged_folder(path, overwrite, self._objection, MANIFEST) as draft:
            checksums = {}
            for name in sorted(tables):
                file, content = draft.parquet(name), _parquet_bytes(tables[name])
                file.write_bytes(content)
                checksums[file.name] = hashlib.sha256(content).hexdigest()
            self._write_manifest(draft.folder, details, checksums)

    def upgrade(self, path: PathLike) -> None:
        """Mark a folder as of this version, before adding what an earlier release would misread."""
        if (old := self.manifest(path))["format_version"] < self.version:
            self._write_manifest(Location.of(path), old["details"], old["checksums"])

    def manifest(self, path: PathLike) -> dict[str, Any]:
        """The checked manifest, without the tables."""
        try:
            manifest: dict[str, Any] = json.loads((Location.of(path) / MANIFEST).read_bytes())
            kind, version = manifest["kind"], int(manifest["format_version"])
        except (FileNotFoundError, NotADirectoryError):
            raise ModelError(f"{path}: no {self.kind} here ({MANIFEST} is missing)") from None
        except (ValueError, KeyError, TypeError) as error:
            raise ModelError(f"{path}: {MANIFEST} is damaged ({error})") from error
        if kind != self.kind:
            raise ModelError(f"{path} holds a {kind}, not a {self.kind}")
        if version > self.version:
            raise ModelError(
                f"{path} has format version {version}, newer than the {self.version} that "
                f"dat_spark {__version__} reads; upgrade dat_spark"
            )
        if manifest.pop("checksum", None) != _json_checksum(manifest):
            raise ModelError(f"{path}: {MANIFEST} is damaged (its checksum does not match)")
        return manifest

    def load(self, path: PathLike) -> Stored:
        manifest = self.manifest(path)
        tables = _tables(path, manifest["checksums"])
        return Stored(manifest["format_version"], manifest["details"], tables)

    def some_tables(self, path: PathLike, names: Collection[str]) -> dict[str, pa.Table]:
        """Those of these that the folder has, even if the rest of it is damaged."""
        _, checksums = _unchecked_manifest(Location.of(path))
        return _tables(path, {file: c for file, c in checksums.items() if _stem(file) in names})

    def _write_manifest(
        self, folder: Location, details: Mapping[str, Any], checksums: Mapping[str, str]
    ) -> None:
        manifest = {
            "kind": self.kind,
            "format_version": self.version,
            "written_by": f"dat_spark {__version__}",
            "details": json.loads(json.dumps(dict(details))),
            "checksums": checksums,
        }
        manifest["checksum"] = _json_checksum(manifest)
        (folder / MANIFEST).write_bytes(f"{json.dumps(manifest, indent=2)}\n".encode())

    def _objection(self, folder: Location, held: list[Entry]) -> str | None:
        kind, checksums = _unchecked_manifest(folder)
        if kind != self.kind:
            return f"is not a {self.kind}"
        listed = {MANIFEST, *checksums}
        others = [entry.location.name for entry in held if entry.location.name not in listed]
        return f"holds {others[0]}, which is no part of a {self.kind}" if others else None


def content_id(details: Mapping[str, Any], tables: Mapping[str, pa.Table]) -> str:
    """A short name that changes whenever the content does."""
    digest = hashlib.sha256(_json_checksum(details).encode())
    for name in sorted(tables):
        for batch in tables[name].combine_chunks().to_batches():
            digest.update(batch.serialize())
    return digest.hexdigest()[:16]


def _unchecked_manifest(folder: Location) -> tuple[str | None, dict[str, str]]:
    """The kind and the checksums that a folder states, as far as they can be read."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        return manifest["kind"], dict(manifest["checksums"])
    except (OSError, ValueError, KeyError, TypeError):
        return None, {}


def _tables(path: PathLike, checksums: Mapping[str, str]) -> dict[str, pa.Table]:
    tables = {}
    for name, checksum in checksums.items():
        try:
            content = (Location.of(path) / Path(name).name).read_bytes()
        except (FileNotFoundError, IsADirectoryError):
            raise ModelError(f"{path} is damaged: {name} is missing") from None
        if hashlib.sha256(content).hexdigest() != checksum:
            raise ModelError(f"{path} is damaged: the checksum of {name} does not match")
        tables[_stem(name)] = pq.ParquetFile(pa.BufferReader(content)).read().combine_chunks()
    return tables


def _stem(file: str) -> str:
    return Path(plain_name(file)).stem


def _parquet_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return bytes(sink.getvalue())


def _json_checksum(value: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
