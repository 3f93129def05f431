"""Stored things: a folder of Parquet tables, with a manifest that has a version and checksums."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dat_spark import __version__
from dat_spark.errors import ModelError, OutputError
from dat_spark.io.atomic import PathLike, local_path, require_free, staged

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
        require_free(path, overwrite)
        place = local_path(path)
        if place.is_dir() and any(place.iterdir()) and not (place / MANIFEST).exists():
            raise OutputError(f"{path} is not a {self.kind}, so it is not replaced")

    def save(
        self,
        path: PathLike,
        details: Mapping[str, Any],
        tables: Mapping[str, pa.Table],
        overwrite: bool = False,
    ) -> None:
        self.require_free(path, overwrite)
        with staged(path, overwrite) as folder:
            folder.mkdir()
            for name, table in tables.items():
                pq.write_table(table, folder / f"{name}.parquet", compression="zstd")
            manifest = {
                "kind": self.kind,
                "format_version": self.version,
                "written_by": f"dat_spark {__version__}",
                "details": json.loads(json.dumps(dict(details))),
                "checksums": {file.name: _checksum(file) for file in sorted(folder.iterdir())},
            }
            manifest["checksum"] = _json_checksum(manifest)
            (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")

    def manifest(self, path: PathLike) -> dict[str, Any]:
        """The checked manifest, without the tables."""
        try:
            manifest: dict[str, Any] = json.loads((local_path(path) / MANIFEST).read_bytes())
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
        tables = {}
        for name, checksum in manifest["checksums"].items():
            file = local_path(path) / Path(name).name
            if not file.is_file():
                raise ModelError(f"{path} is damaged: {name} is missing")
            if _checksum(file) != checksum:
                raise ModelError(f"{path} is damaged: the checksum of {name} does not match")
            with pq.ParquetFile(file) as parquet:
                tables[file.stem] = parquet.read().combine_chunks()
        return Stored(manifest["format_version"], manifest["details"], tables)


def content_id(details: Mapping[str, Any], tables: Mapping[str, pa.Table]) -> str:
    """A short name that changes whenever the content does."""
    digest = hashlib.sha256(_json_checksum(details).encode())
    for name in sorted(tables):
        for batch in tables[name].combine_chunks().to_batches():
            digest.update(batch.serialize())
    return digest.hexdigest()[:16]


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _json_checksum(value: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
