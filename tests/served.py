"""A model saved for serving, and the library's answers in the form in which it gives them."""

import shutil
from pathlib import Path

import pyarrow as pa

import dat_spark
from dat_spark.tracking.pyfunc import save_pyfunc


def saved_compiled(model, path, tagger=None):
    """`save_pyfunc`, with Numba's cache beside the copy of our code, which saves compiling it."""
    save_pyfunc(model, path, tagger)
    package = Path(dat_spark.__file__).parent
    for cache in package.rglob("__pycache__"):
        shutil.copytree(
            cache, path / "code/dat_spark" / cache.relative_to(package), dirs_exist_ok=True
        )
    return path


def library_entities(model, tagger, column, value):
    sentences = dat_spark.tag(model, pa.table({column: [value]}), tagger) if value else None
    return [
        entity | {"sentence_index": sentence["sentence_index"]}
        for sentence in (sentences.to_pylist() if sentences else [])
        for entity in sentence["entities"]
    ]
