"""The divergence measures against a native Spark word count, and on ten times the input.

python benchmarks/divergence_speed.py

Each copy of the target has rare words of its own, so the vocabulary grows as a crawl's does. Each
size runs in a new process, and each job is measured on its second run there.
"""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil
from harness import CORPORA, peak_megabytes, print_table
from large_inputs import write_copies
from pyspark.sql import functions as sql

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.plan import Plan
from dat_spark.divergence.comparison import Comparer
from dat_spark.spark.reading import file_sentences
from dat_spark.spark.session import start_session

SOURCE = CORPORA / "treebanks" / "weblog" / "train.conllu.gz"
NATIVE = "Native word count"


def run(target: Path) -> dict[str, tuple[float, float]]:
    """Each job's seconds and peak memory."""
    spark = start_session("divergence benchmark")

    def native() -> None:
        words = spark.read.parquet(str(target)).select(sql.explode("tokens").alias("word"))
        words.groupBy("word").count().write.format("noop").mode("overwrite").save()

    def ours(perplexity: bool) -> None:
        source, rows = (file_sentences(spark, Plan.of(p, ReadOptions())) for p in (SOURCE, target))
        Comparer({"source": source}, perplexity).compare({"target": rows})

    def timed(job) -> float:
        started = time.perf_counter()
        job()
        return time.perf_counter() - started

    jobs = {
        NATIVE: native,
        "Count-based measures": partial(ours, False),
        "With perplexity": partial(ours, True),
    }
    usage = {}
    with ThreadPoolExecutor(1) as pool:
        for name, job in 2 * list(jobs.items()):
            work = pool.submit(timed, job)
            megabytes = peak_megabytes(psutil.Process(), work.done)
            usage[name] = work.result(), megabytes
    spark.stop()
    return usage


def main(folder: Path) -> None:
    spawn = multiprocessing.get_context("spawn")
    targets = [write_copies(folder / str(copies), copies, new_words=True) for copies in (2, 20)]
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        tenth, whole = pool.map(run, targets)
    rows = [
        [name, took, took / whole[NATIVE][0], round(peak), took / small_took, peak / small_peak]
        for name, (took, peak) in whole.items()
        for small_took, small_peak in [tenth[name]]
    ]
    header = ["Job", "Seconds", "Times the word count", "Peak MB", "Time, 10x", "Memory, 10x"]
    print_table("1,954,100 sentences", header, rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
