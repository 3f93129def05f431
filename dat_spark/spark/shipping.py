"""Send the package and large values to the executors, as Spark artifacts."""

import atexit
import hashlib
import shutil
import tempfile
import zipfile
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from pickle import PickleBuffer
from typing import Any, Generic, TypeVar, cast
from weakref import WeakKeyDictionary

import joblib
import numpy as np
from pyspark import SparkFiles, cloudpickle
from pyspark.sql import SparkSession

from dat_spark.spark.versions import add_file, has_jvm

Value = TypeVar("Value")

_PACKAGE = Path(__file__).parents[1]
_PACKAGE_SUFFIX = ".zip"
_INLINE_BYTES, _MAPPED_BYTES = 1 << 17, 1 << 20
_sent: WeakKeyDictionary[SparkSession, set[str]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Artifact(Generic[Value]):
    """Call it on an executor for the value. Its arrays are mapped, so workers share the memory."""

    name: str

    def __call__(self) -> Value:
        return cast(Value, _load(SparkFiles.get(self.name)))


@dataclass(frozen=True)
class Inline(Generic[Value]):
    """A small value travels with each task, so that a long stream piles up no artifacts."""

    pickled: bytes

    def __call__(self) -> Value:
        return cast(Value, _unpickle(self.pickled))


_unpickle = lru_cache(maxsize=32)(cloudpickle.loads)


@lru_cache(maxsize=12)
def _load(path: str) -> Any:
    pickled, buffers = joblib.load(path, mmap_mode="c")
    return cloudpickle.loads(pickled, buffers=buffers)


def share(spark: SparkSession, value: Value) -> Artifact[Value] | Inline[Value]:
    """Pickled as Spark pickles functions, for this session only; large buffers stay outside."""
    buffers = []

    def is_small(buffer: PickleBuffer) -> bool:
        if buffer.raw().nbytes >= _MAPPED_BYTES:
            buffers.append(np.frombuffer(buffer.raw(), np.uint8))
        return buffer.raw().nbytes < _MAPPED_BYTES

    pickled = cloudpickle.dumps(value, 5, buffer_callback=is_small)  # type: ignore[no-untyped-call]
    if not buffers and len(pickled) < _INLINE_BYTES:
        return Inline(pickled)
    draft = Path(tempfile.mkdtemp(dir=_scratch_folder()), "value")
    joblib.dump((pickled, buffers), draft)
    return Artifact(_send(spark, draft, ".value"))


def ship_package(spark: SparkSession) -> None:
    """Executors need our dependencies installed, but not us."""
    master = spark.conf.get("spark.master", "") or ""
    shares_our_files = master.partition("[")[0] == "local" and has_jvm(spark)
    is_shipped = any(name.endswith(_PACKAGE_SUFFIX) for name in _sent.get(spark, ()))
    if not (shares_our_files or is_shipped):
        draft = Path(tempfile.mkdtemp(dir=_scratch_folder()), "package")
        with zipfile.ZipFile(draft, "w") as archive:
            for file in sorted(_PACKAGE.rglob("*.py")):
                # With no dates in it, the same code makes the same archive.
                name = file.relative_to(_PACKAGE.parent).as_posix()
                archive.writestr(zipfile.ZipInfo(name), file.read_bytes())
        _send(spark, draft, _PACKAGE_SUFFIX)


def _send(spark: SparkSession, draft: Path, suffix: str) -> str:
    """An artifact can't be replaced, so it is named by its content."""
    with draft.open("rb") as stream:
        name = f"dat_spark-{hashlib.file_digest(stream, 'sha256').hexdigest()[:24]}{suffix}"
    file = draft.replace(_scratch_folder() / name)
    draft.parent.rmdir()
    if name not in _sent.setdefault(spark, set()):
        add_file(spark, file, importable=suffix == _PACKAGE_SUFFIX)
        _sent[spark].add(name)
    return name


@cache
def _scratch_folder() -> Path:
    """Executors fetch a file when they first need it, so it stays until this process ends."""
    folder = tempfile.mkdtemp(prefix="dat_spark-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
