"""Send the package and large values to the executors, as Spark artifacts."""

import atexit
import hashlib
import io
import shutil
import tempfile
import zipfile
from contextvars import copy_context
from functools import cache, lru_cache, partial
from pathlib import Path
from pickle import PickleBuffer
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from pyspark import SparkFiles, cloudpickle
from pyspark.sql import SparkSession

from dat_spark.corpus.dataset import Shared, Value
from dat_spark.frozen.meter import DRIVER_HOSTS
from dat_spark.io.location import Location
from dat_spark.spark.versions import add_file, driver_hosts, has_jvm

_PACKAGE = Path(__file__).parents[1]
_PACKAGE_SUFFIX = ".zip"
_INLINE_BYTES, _MAPPED_BYTES = 1 << 17, 1 << 18
_sent: WeakKeyDictionary[SparkSession, set[str]] = WeakKeyDictionary()


@lru_cache(maxsize=32)
def _unpickled(pickled: bytes) -> Any:
    return cloudpickle.loads(pickled)


@lru_cache(maxsize=12)
def _loaded(pickled: str, *buffers: str) -> Any:
    """Arrays are mapped from their files, so that the workers of a machine share the memory."""
    arrays = [np.memmap(SparkFiles.get(name), mode="c") for name in buffers]
    return cloudpickle.loads(Path(SparkFiles.get(pickled)).read_bytes(), buffers=arrays)


def share(spark: SparkSession, value: Value) -> Shared[Value]:
    """Pickled as Spark pickles functions, for this session only; each large buffer apart.

    Executors keep an artifact until the session ends. So a model that learns on in a stream adds
    only the arrays that have changed.
    """
    buffers = []

    def is_small(buffer: PickleBuffer) -> bool:
        if buffer.raw().nbytes >= _MAPPED_BYTES:
            buffers.append(buffer.raw())
        return buffer.raw().nbytes < _MAPPED_BYTES

    # A frozen model's meter stays here, and is sent as the address at which executors reach it.
    context = copy_context()
    context.run(DRIVER_HOSTS.set, partial(driver_hosts, spark))
    pickled = context.run(cloudpickle.dumps, value, 5, buffer_callback=is_small)
    # A small value travels with each task, so that a long stream piles up no artifacts.
    if not buffers and len(pickled) < _INLINE_BYTES:
        return partial(_unpickled, pickled)
    return partial(_loaded, *(_send(spark, part, ".value") for part in (pickled, *buffers)))


def ship_package(spark: SparkSession) -> None:
    """Executors need our dependencies installed, but not us."""
    master = spark.conf.get("spark.master", "") or ""
    shares_our_files = master.partition("[")[0] == "local" and has_jvm(spark)
    is_shipped = any(name.endswith(_PACKAGE_SUFFIX) for name in _sent.get(spark, ()))
    if not (shares_our_files or is_shipped):
        files = [f for f in _PACKAGE.rglob("*") if f.is_file() and f.parent.name != "__pycache__"]
        with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
            for file in sorted(files):
                # With no dates in it, the same code makes the same archive.
                name = file.relative_to(_PACKAGE.parent).as_posix()
                archive.writestr(zipfile.ZipInfo(name), file.read_bytes())
        _send(spark, zipped.getvalue(), _PACKAGE_SUFFIX)


def _send(spark: SparkSession, content: bytes | memoryview, suffix: str) -> str:
    """An artifact can't be replaced, so it is named by its content."""
    name = f"dat_spark-{hashlib.sha256(content).hexdigest()[:24]}{suffix}"
    if name not in _sent.setdefault(spark, set()):
        # Another session's executors may be fetching this file, so it is never written over.
        if not (file := _scratch_folder() / name).exists():
            Location.of(file).write_bytes(bytes(content))
        add_file(spark, file, importable=suffix == _PACKAGE_SUFFIX)
        _sent[spark].add(name)
    return name


@cache
def _scratch_folder() -> Path:
    """Executors fetch a file when they first need it, so it stays until this process ends."""
    folder = tempfile.mkdtemp(prefix="dat_spark-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
