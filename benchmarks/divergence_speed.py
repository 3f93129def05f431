"""The divergence measures against a native Spark word count, and on ten times the input.

python benchmarks/divergence_speed.py [--sentences 2000000] [--cache DIR]

The target is the books and the biomedical text, repeated. Each copy has rare words of its own, so
the vocabulary grows as a crawl's does. Each size runs in a new process, in a warm session.
"""

import argparse
import multiprocessing
import os
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import dat_spark
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading import Plan
from dat_spark.divergence.comparison import Comparer

CORPORA = Path(os.environ.get("DAT_SHARED", "../shared")) / "corpora"
SOURCE = CORPORA / "treebanks" / "weblog" / "train.conllu.gz"
FILES = 40
RUNS = 3
NATIVE, COUNTS, ALL = "Native word count", "Count-based measures", "With perplexity"


def write_target(folder: Path, sentences: int) -> None:
    texts = [CORPORA / "text" / "books", CORPORA / "text" / "biomedical.tok.txt.gz"]
    tokens = dat_spark.read(texts)["tokens"]
    text = Encoded.of(tokens.take(np.random.default_rng(0).permutation(len(tokens))))
    copies = []
    for copy in range(-(-sentences // len(text))):
        own = pc.binary_join_element_wise(text.words, "x" * copy, "")
        copies.append(text.nested(pc.if_else(text.counts <= 2, own, text.words).take(text.ids)))
    table = pa.table({"tokens": pa.chunked_array(copies)})
    folder.mkdir(parents=True)
    for file in range(FILES):
        rows = table[sentences * file // FILES : sentences * (file + 1) // FILES]
        pq.write_table(rows, folder / f"part-{file:02}.parquet")


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds, and the peak memory in MB of this process, the JVM and the workers together."""
    peak, done = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.2):
            with suppress(psutil.Error):
                family = [psutil.Process(), *psutil.Process().children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))

    watcher = threading.Thread(target=watch)
    watcher.start()
    started = time.perf_counter()
    try:
        work()
        return time.perf_counter() - started, peak / 1e6
    finally:
        done.set()
        watcher.join()


def run(files: list[str]) -> dict[str, tuple[float, float]]:
    """Each job's median time and highest memory, after one run that warms it."""
    from pyspark.sql import functions as sql

    from dat_spark.spark.reading import file_sentences
    from dat_spark.spark.session import start_session

    spark = start_session("divergence benchmark", "local[2]")

    def native() -> None:
        words = spark.read.parquet(*files).select(sql.explode("tokens").alias("word"))
        words.groupBy("word").count().write.format("noop").mode("overwrite").save()

    def ours(perplexity: bool) -> None:
        source, target = (file_sentences(spark, Plan.of(p, ReadOptions())) for p in (SOURCE, files))
        Comparer({"source": source}, perplexity).compare({"target": target})

    jobs = {NATIVE: native, COUNTS: lambda: ours(False), ALL: lambda: ours(True)}
    rounds = [[timed(job) for job in jobs.values()] for _ in range(1 + RUNS)]
    spark.stop()
    seconds, memory = np.array(rounds[1:]).T
    return {name: (np.median(seconds[i]), memory[i].max()) for i, name in enumerate(jobs)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=2_000_000)
    parser.add_argument("--cache", type=Path, help="keeps the corpus for the next run")
    arguments = parser.parse_args()
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool,
    ):
        folder = (arguments.cache or Path(scratch)) / f"target-{arguments.sentences}"
        if not folder.exists():
            pool.submit(write_target, folder, arguments.sentences).result()
        files = sorted(map(str, folder.iterdir()))
        tokens = sum(pq.read_metadata(f).row_group(0).column(0).num_values for f in files)
        tenth, whole = pool.map(run, [files[: FILES // 10], files])

    print(f"{arguments.sentences:,} sentences, {tokens:,} tokens\n")
    print("| Job | Seconds | Times the word count | Peak MB | Time, 10x | Memory, 10x |")
    print("|---" + "|--:" * 5 + "|")
    for name, (seconds, memory) in whole.items():
        print(
            f"| {name} | {seconds:.1f} | {seconds / whole[NATIVE][0]:.2f} | {memory:,.0f} "
            f"| {seconds / tenth[name][0]:.1f} | {memory / tenth[name][1]:.2f} |"
        )


if __name__ == "__main__":
    main()
