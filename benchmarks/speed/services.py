"""How much of the rate that a user allows a job really uses."""

import time
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import dat_spark
from benchmarks.adapting import learn
from benchmarks.benchmark import Results, Row, Setup, Table, Target
from benchmarks.corpora import raw_corpora
from benchmarks.serving import served
from benchmarks.speed.spark_setup import spark_session

_CALL_SECONDS = 0.2
# The calls a second that are allowed, the texts in a call, and the documents of the job.
_TRIALS = (10, 1, 200), (100, 1, 2_000), (20, 16, 5_000), (100, 16, 20_000)


def rate(setup: Setup) -> Results:
    """`tag` with a repair, against a service that takes 200 ms for each call.

    The time is the whole job's, in a session that has run one before.
    """
    corpora, starts = raw_corpora(setup), list[float]()
    texts = [text for corpus in corpora for text in corpus.items if len(text) < 300]

    def slow(texts: list[str]) -> list[list[dict[str, Any]]]:
        starts.append(time.monotonic())
        time.sleep(_CALL_SECONDS)
        return [[] for _ in texts]

    def row(in_process: bool, rate: int, batch_size: int, documents: int) -> Row:
        folder, tagger = (
            setup.new_folder(),
            dat_spark.from_texts(post, rate=rate, batch_size=batch_size),
        )
        rows = pa.table({"text": [f"{texts[n % len(texts)]} {n}" for n in range(documents)]})
        pq.write_table(rows, folder / "in.parquet")
        starts.clear()
        summary = dat_spark.tag(
            model, folder / "in.parquet", tagger, output=folder / "out", in_process=in_process
        )
        title = "one process" if in_process else "Spark"
        return [title, rate, batch_size, len(starts), len(starts) / summary["seconds"] / rate]

    with served(slow) as post, spark_session():
        model = learn(
            setup, corpora[0], dat_spark.from_texts(post, batch_size=999), method="repair"
        )
        row(False, 100, 16, 100)
        trials = setup.size(_TRIALS, tiny=[(100, 1, 20)])
        rows = [row(in_process, *trial) for in_process in (True, False) for trial in trials]
    yield Table("Tagging", ["", "rate", "texts a call", "calls", "share of the rate"], rows)
    yield Target(
        "the time against that at the full rate", 1 / min(r[-1] for r in rows), at_most=1.25
    )
