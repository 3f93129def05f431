"""What the benchmarks on Spark share: a session for the peers, and large inputs."""

import gzip
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import dat_spark
from benchmarks.benchmark import Setup

# As docs/configuration.md says that a local job starts Spark, so that a peer is not at a loss.
PROPERTIES = {
    "spark.master": "local[*]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "2g",
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
    "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}
# A frozen model that costs next to nothing, so that no network hides our own time and memory.
_RULE = "def tag(rows):\n    return [['B-X' if w.istitle() else 'O' for w in r] for r in rows]\n"


@contextmanager
def spark_session(**properties: str) -> Iterator[Any]:
    """With Delta, since a process has one JVM, whose jars its first session settles.

    The workers can import this package, in which the peers' functions lie.
    """
    from dat_spark.spark.session import start_session

    workers = {"spark.executorEnv.PYTHONPATH": str(Path(__file__).parents[2])}
    with start_session("benchmarks", "local[*]", ["delta"], workers | properties) as session:
        yield session


def rule_tagger(setup: Setup) -> str:
    """The SPEC of a function that marks capitalised words."""
    path = setup.new_folder() / "rule.py"
    path.write_text(_RULE)
    return f"{path}:tag"


@cache
def genes_model(setup: Setup) -> Path:
    """A saved `pooled` model, from mouse to human genes."""
    source, target = (setup.corpora / f"genes/{name}/a.conll" for name in ("mouse", "human"))
    dat_spark.learn(dat_spark.read(source), dat_spark.read(target)).save(
        path := setup.new_folder() / "model"
    )
    return path


@cache
def biomedical_text(setup: Setup) -> pa.Table:
    return dat_spark.read(setup.corpora / "text/biomedical.tok.txt.gz")


@cache
def biomedical_copies(setup: Setup, copies: int) -> Path:
    """A Parquet folder. Each copy spells its rare words its own way, as a crawl's words grow."""
    folder, sentences = setup.new_folder(), biomedical_text(setup)["tokens"].combine_chunks()
    tokens = sentences.flatten().dictionary_encode()
    is_rare = np.bincount(tokens.indices) <= 2
    for copy in range(copies):
        ending = chr(ord("a") + copy % 26) * (1 + copy // 26) if copy else ""
        respelled = pc.binary_join_element_wise(tokens.dictionary, ending, "")
        words = pc.if_else(is_rare, respelled, tokens.dictionary).take(tokens.indices)
        columns = {
            "id": [f"{copy}-{number}" for number in range(len(sentences))],
            "tokens": pa.ListArray.from_arrays(sentences.offsets, words),
        }
        pq.write_table(pa.table(columns), folder / f"part-{copy:03}.parquet", row_group_size=25_000)
    return folder


def wet_record(name: str, text: str) -> bytes:
    """A page as Common Crawl stores its text, in a gzip member of its own."""
    page = text.encode()
    head = (
        f"WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Record-ID: <urn:{name}>\r\n"
        f"WARC-Target-URI: https://example.org/{name}\r\n"
        f"Content-Type: text/plain\r\nContent-Length: {len(page)}\r\n\r\n"
    )
    return gzip.compress(head.encode() + page + b"\r\n\r\n", 3)
