"""EM against the same EM as plain Spark SQL joins, and its tasks' balance under a hot key.

python benchmarks/em_speed.py

Both start from the same cached snippets, and write a Parquet table in each iteration.
"""

import tempfile
import time
from functools import partial, reduce
from operator import mul
from pathlib import Path

import numpy as np
import pyarrow as pa
from harness import CORPORA, print_table
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as sql

from dat_spark.adaptation.methods.paper import em
from dat_spark.adaptation.methods.paper.alignment import Alignment, aligned
from dat_spark.adaptation.methods.paper.fitting import Preparation
from dat_spark.adaptation.methods.paper.snippets import HOLE
from dat_spark.adaptation.settings import Settings
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.session import start_session
from dat_spark.workflows.runtime.corpora import as_dataset

ITERATIONS, LENGTH, HOT_SHARDS = 3, 3, 8


def prepared(spark: SparkSession, source: object, target: object, context: int) -> Preparation:
    rows = SparkDataset.of(spark.range(0)).distribute(as_dataset(target).select("tokens").collect())
    settings = Settings(method="paper", context_words=context)
    return Preparation.of(as_dataset(source), rows, settings, is_pruned=False)


def em_in_sql(spark: SparkSession, alignment: Alignment, folder: Path) -> tuple[float, DataFrame]:
    groups, places = alignment.groups, range(LENGTH)
    columns = {f"s{place}": groups.words[:, place] for place in places}
    columns |= {
        "group": np.repeat(np.arange(len(groups.keys)), groups.sizes),
        "weight": groups.counts,
    }
    sources = spark.createDataFrame(pa.table(columns)).cache()
    words = [sql.col("words")[place].alias(f"t{place}") for place in places]
    targets = alignment.shards.frame.select("group", "count", *words)
    targets = targets.withColumn("snippet", sql.monotonically_increasing_id()).cache()
    sources.count(), targets.count()

    started, table = time.perf_counter(), None
    for iteration in range(ITERATIONS):
        pairs, factors = targets.join(sources, "group"), [sql.col("weight")]
        for place in places if table else ():
            known = table.toDF(f"s{place}", f"t{place}", f"p{place}")
            pairs = pairs.join(known, [f"s{place}", f"t{place}"], "left")
            factors.append(sql.coalesce(f"p{place}", sql.lit(1.0)))
        pairs = pairs.withColumn("weight", reduce(mul, factors))
        share = sql.col("weight") / sql.sum("weight").over(Window.partitionBy("snippet"))
        cells = [
            sql.struct(sql.col(f"s{p}").alias("s"), sql.col(f"t{p}").alias("t")) for p in places
        ]
        counts = (
            pairs.select(
                (sql.col("count") * share).alias("count"), sql.array(*cells).alias("cells")
            )
            .select("count", sql.inline("cells"))
            .where(sql.col("s") != HOLE)
            .groupBy("s", "t")
            .agg(sql.sum("count").alias("count"))
        )
        probability = sql.col("count") / sql.sum("count").over(Window.partitionBy("s"))
        counts.select("s", "t", probability.alias("p")).write.parquet(str(folder / str(iteration)))
        table = spark.read.parquet(str(folder / str(iteration)))
    return time.perf_counter() - started, table


def against_sql(spark: SparkSession, folder: Path) -> None:
    source, target = CORPORA / "pos/ptb/web.conll", CORPORA / "genes/mouse"
    preparation = prepared(spark, source, target, context=0)
    groups = preparation.snippets.grouped()
    with aligned(preparation.target, preparation.cutter, groups) as alignment:
        em.estimate(alignment, 1)  # Fills the cache, and warms the workers.
        started = time.perf_counter()
        cells, probabilities, _ = em.estimate(alignment, ITERATIONS, folder / "ours")
        ours = time.perf_counter() - started
        theirs, table = em_in_sql(spark, alignment, folder / "sql")
    expected = table.toArrow().sort_by([("t", "ascending"), ("s", "ascending")])["p"].to_numpy()
    row = [int(alignment.group_counts.sum()), alignment.candidate_pairs, len(cells.sources)]
    row += [theirs, ours, theirs / ours, f"{np.abs(expected - probabilities).max():.0e}"]
    header = ["Aligned snippets", "Candidate pairs", "Word pairs", "SQL, s", "Ours, s", "Ratio"]
    print_table(
        f"{ITERATIONS} iterations, no context words", [*header, "Largest difference"], [row]
    )


def under_a_hot_key(spark: SparkSession) -> None:
    """Half of each side's snippets share one key, and the others are spread over 500."""

    def corpus(prefix: str, count: int) -> list[list[str]]:
        keys = [0 if number % 2 else 1 + number // 2 % 500 for number in range(count)]
        return [[f"a{key}", f"{prefix}{number}", f"b{key}"] for number, key in enumerate(keys)]

    def timed(step, shard: pa.Table) -> pa.Table:
        started = time.perf_counter()
        step(shard)
        return pa.table({"seconds": [time.perf_counter() - started]})

    preparation = prepared(spark, corpus("s", 2_000), corpus("t", 20_000), context=1)
    with aligned(
        preparation.target, preparation.cutter, preparation.snippets.grouped()
    ) as alignment:
        cells, probabilities, _ = em.estimate(alignment, 1)
        values = map(alignment.shards.share, (alignment.groups, cells, probabilities))
        step = partial(timed, partial(em.expected_counts, *values))
        tasks = alignment.shards.map(step, pa.schema([("seconds", pa.float64())]))
        seconds = [tasks.collect()["seconds"].to_numpy() for _ in range(2)][-1]
    row = [
        len(seconds),
        float(np.median(seconds)),
        float(seconds.max()),
        seconds.max() / np.median(seconds),
    ]
    print_table(
        "Half of the snippets under one key", ["Tasks", "Median, s", "Slowest, s", "Ratio"], [row]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        session = start_session("EM benchmark")
        against_sql(session, Path(scratch))
        session.stop()
        properties = {"spark.default.parallelism": str(HOT_SHARDS)}
        under_a_hot_key(start_session("EM benchmark", properties=properties))
