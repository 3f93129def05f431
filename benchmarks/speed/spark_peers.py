"""Jobs in a running session, against what a Spark user would write by hand."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial, reduce
from operator import mul
from pathlib import Path
from statistics import median
from typing import Any

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import dat_spark
from benchmarks.adapting import learn
from benchmarks.benchmark import Results, Row, Setup, Table, Target
from benchmarks.corpora import clean_text, raw_corpora, real_pages
from benchmarks.domain_pairs import PAPER
from benchmarks.speed.spark_setup import biomedical_copies, rule_tagger, spark_session, wet_record
from benchmarks.speed.timing import best_times, wall_seconds, watched
from benchmarks.speed.transformer import INT8, best_batch_size, library_pipeline

_WET_FILES, _WARM_UP_CHARACTERS = 4, 8_000
_SNIPPET_WORDS, _SQL_ITERATIONS, _HOT_KEY_TASKS = 3, 3, 8


def udf(setup: Setup) -> Results:
    """`tag` with a repair over real pages in WET files, against the library in a pandas UDF.

    The UDF is given the sentences ready split, in Parquet. The repair is learned on ten pages.
    Times are the processor's, of the driver, the JVM and the workers, after a warm-up.
    """
    import pandas as pd
    from pyspark.sql.functions import pandas_udf

    pages, lines = real_pages(setup), " ".join(real_pages(setup)).splitlines()
    trials = {
        INT8: (partial(_by_transformers, best_batch_size([*filter(None, lines)])), pages[:25]),
        f"{setup.spacy}#ner": (partial(by_spacy, setup.spacy), pages),
    }
    taught = pa.table({"text": pages[-10:]})
    models = {
        spec: dat_spark.learn(clean_text(setup, "en"), taught, tagger=spec, method="repair")
        for spec in trials
    }

    def seconds(spec: str, library: Callable, texts: Sequence[str]) -> tuple[float, float]:
        folder = _write_pages(setup.new_folder(), texts)
        entities = pandas_udf(lambda column: pd.Series(library(list(column))), "string")
        with watched(psutil.Process()) as theirs:
            rows = spark.read.parquet(str(folder / "sentences"))
            rows.withColumn("entities", entities("text")).write.parquet(str(folder / "theirs"))
        with watched(psutil.Process()) as ours:
            dat_spark.tag(models[spec], folder / "wet", output=folder / "ours", in_process=False)
        return theirs.processor_seconds, ours.processor_seconds

    def rows() -> Iterator[Row]:
        for spec, (library, texts) in trials.items():
            seconds(spec, library, [page[:_WARM_UP_CHARACTERS] for page in pages[-_WET_FILES:]])
            theirs, ours = seconds(spec, library, texts)
            yield [spec, len(texts), theirs, ours, theirs / ours]

    with spark_session() as spark:
        found = list(rows())
    yield Table("Tagging", ["", "pages", "UDF, s", "ours, s", "times as fast"], found)
    # Without VNNI, int8 saves less.
    least = 4 if "vnni" in Path("/proc/cpuinfo").read_text() else 2.2
    yield Target("our time with distilbert over the UDF's", 1 / found[0][-1], round(1 / least, 3))


def sql(setup: Setup) -> Results:
    """`SELECT entities(text)` against `tag`, from one table of raw documents into Parquet.

    A rule as the frozen model leaves nothing but our own work to compare.
    """
    corpora = raw_corpora(setup)
    texts = [text for corpus in corpora for text in corpus.items]

    def row(title: str, spec: str, copies: int) -> Row:
        model, folder = learn(setup, corpora[0], spec, method="repair"), setup.new_folder()
        for copy in range(copies):
            rows = {
                "id": [f"{copy}-{n}" for n in range(len(texts))],
                "text": [f"{text} {copy}" for text in texts],
            }
            pq.write_table(pa.table(rows), folder / f"{copy}.parquet")
        spark.read.parquet(str(folder)).createOrReplaceTempView("documents")
        places = {"tag": setup.new_folder() / "rows", "sql": setup.new_folder() / "rows"}

        def select() -> None:
            spark.udf.register("entities", dat_spark.udf(model, spec))
            found = spark.sql(
                "SELECT id AS document_id, text, entities(text) AS entities FROM documents"
            )
            found.write.parquet(str(places["sql"]), "overwrite")

        options = {"output": places["tag"], "documents": True, "overwrite": True}
        rivals = {
            "tag": partial(dat_spark.tag, model, "table:documents", spec, **options),
            "sql": select,
        }
        times = best_times(rivals, turns=setup.size(2, tiny=1), clock=wall_seconds)
        theirs, ours = (
            {row["document_id"]: row["entities"] for row in pq.read_table(place).to_pylist()}
            for place in places.values()
        )
        differing = sum(ours[name] != theirs.get(name, []) for name in ours)
        return [title, len(ours), differing, *times.values(), times["sql"] / times["tag"]]

    with spark_session() as spark:
        rows = [
            row("spaCy", f"{setup.spacy}#ner", 2),
            row("a rule", rule_tagger(setup), setup.size(8, tiny=2)),
        ]
    yield Table("Tagging", ["", "documents", "that differ", "`tag`, s", "SQL, s", "ratio"], rows)
    for title, *_, ratio in rows:
        yield Target(f"SQL against `tag`, with {title},", ratio, at_most=1.15)


def divergence(setup: Setup) -> Results:
    """`divergence` on 2 million sentences, against Spark's own word count."""
    target = biomedical_copies(setup, setup.size(20, tiny=1))
    source = dat_spark.read(setup.corpora / "treebanks/weblog/train.conllu.gz")
    with spark_session() as spark:
        counts = (
            spark.read.parquet(str(target)).selectExpr("explode(tokens)").groupBy("col").count()
        )
        measure = partial(dat_spark.measure_divergence, source, target, in_process=False)
        rivals = {
            "the word count": counts.write.format("noop").mode("overwrite").save,
            "the measures of counts": partial(measure, perplexity=False),
            "with perplexity": measure,
        }
        times = best_times(rivals, turns=1, clock=wall_seconds)
    rows = ([name, seconds, seconds / times["the word count"]] for name, seconds in times.items())
    yield Table("Divergence", ["", "seconds", "times the word count"], rows)


def em(setup: Setup) -> Results:
    """An iteration of `paper`'s EM, against the same in Spark SQL joins, with no context words."""
    source = dat_spark.read(setup.corpora / "pos/ptb/web.conll").select(["tokens"])
    target = dat_spark.read(setup.corpora / "genes/mouse").select(["tokens"])
    many = _SQL_ITERATIONS + setup.size(20, tiny=1)
    with spark_session() as spark:
        settings = PAPER | {"context_words": 0, "min_documents": 1}
        learn = partial(dat_spark.learn, source, spark.createDataFrame(target), **settings)
        # All that `learn` does besides the iterations cancels out.
        rivals = {count: partial(learn, iterations=count) for count in (_SQL_ITERATIONS, many)}
        shorter, longer = best_times(
            rivals, turns=setup.size(2, tiny=1), clock=wall_seconds
        ).values()
        ours = (longer - shorter) / (many - _SQL_ITERATIONS)
        table = rivals[_SQL_ITERATIONS]().table.select(["source", "target", "probability"])
        theirs, expected = _em_in_sql(spark, source, target, setup.new_folder())
    found = {(s, t): p for s, t, p in zip(*table.to_pydict().values(), strict=True)}
    difference = max(
        abs(found.get(pair, 0) - expected.get(pair, 0)) for pair in {*found, *expected}
    )
    header = ["word pairs", "SQL, s", "ours, s", "times as fast", "largest difference"]
    yield Table(
        "An iteration", header, [[len(found), theirs, ours, theirs / ours, f"{difference:.0e}"]]
    )


def hot_key(setup: Setup) -> Results:
    """The balance of EM's tasks when half of each side's snippets have the same context."""

    def corpus(prefix: str, count: int) -> pa.Table:
        keys = (0 if number % 2 else 1 + number // 2 % 500 for number in range(count))
        return pa.table(
            {"tokens": [[f"a{k}", f"{prefix}{n}", f"b{k}"] for n, k in enumerate(keys)]}
        )

    logs, size = setup.new_folder(), setup.size(2_000, tiny=50)
    properties = {
        "spark.default.parallelism": str(_HOT_KEY_TASKS),
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": logs.as_uri(),
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
    }
    with spark_session(**properties) as spark:
        target = spark.createDataFrame(corpus("t", 10 * size))
        dat_spark.learn(corpus("s", size), target, iterations=setup.size(15, tiny=2), **PAPER)
    stages = defaultdict(list)
    for event in map(json.loads, next(logs.glob("local-*")).read_text().splitlines()):
        if event["Event"] == "SparkListenerTaskEnd":
            stages[event["Stage ID"]].append(event["Task Metrics"]["Executor Run Time"])
    # Most stages with this many tasks are iterations, so the median is that of an iteration.
    ratios = [max(own) / median(own) for own in stages.values() if len(own) >= _HOT_KEY_TASKS]
    yield Table("Tasks", ["stages", "the slowest over the median"], [[len(ratios), median(ratios)]])


def _by_transformers(batch_size: int, texts: list[str]) -> list[str]:
    by_length = sorted(texts, key=len)
    found = dict(zip(by_length, library_pipeline()(by_length, batch_size=batch_size), strict=True))
    return [str(found[text]) for text in texts]


def by_spacy(name: str, texts: list[str]) -> list[str]:
    return [str(document.ents) for document in _spacy_pipeline(name).pipe(texts)]


@cache
def _spacy_pipeline(name: str) -> Any:
    import spacy

    return spacy.load(name)


def _write_pages(folder: Path, pages: Sequence[str]) -> Path:
    """The same text twice: as pages in `wet`, and split into `sentences`."""
    for name in ("wet", "sentences"):
        (folder / name).mkdir()
    for number, page in enumerate(pages):
        with (folder / f"wet/{number % _WET_FILES}.warc.wet.gz").open("ab") as archive:
            archive.write(wet_record(str(number), page))
    for number, file in enumerate((folder / "wet").iterdir()):
        pq.write_table(
            dat_spark.read(file).select(["text"]), folder / f"sentences/{number}.parquet"
        )
    return folder


def _snippets(corpus: pa.Table, pivots: set[str], side: str) -> pa.Table:
    """Each distinct run of words, with its count. Two align if they have the same `pivots`."""
    runs = Counter(
        tuple(words[start : start + _SNIPPET_WORDS])
        for words in corpus["tokens"].to_pylist()
        for start in range(len(words) - _SNIPPET_WORDS + 1)
    )
    return pa.Table.from_pylist(
        [
            {"pivots": " ".join(word if word in pivots else "" for word in run), side: count}
            | {f"{side}{place}": None if word in pivots else word for place, word in enumerate(run)}
            for run, count in runs.items()
            if not pivots.issuperset(run)
        ]
    )


def _em_in_sql(
    spark: Any, source: pa.Table, target: pa.Table, folder: Path
) -> tuple[float, dict[tuple[str, str], float]]:
    """The seconds that an iteration takes, and P(target word | source word) after the last."""
    from pyspark.sql import Window
    from pyspark.sql import functions as sql

    words = (
        set(side["tokens"].combine_chunks().flatten().to_pylist()) for side in (source, target)
    )
    pivots, places = set.intersection(*words), range(_SNIPPET_WORDS)
    sources = spark.createDataFrame(_snippets(source, pivots, "s")).cache()
    targets = spark.createDataFrame(_snippets(target, pivots, "t"))
    targets = targets.withColumn("snippet", sql.monotonically_increasing_id()).cache()
    for frame in (sources, targets):
        frame.count()  # This fills the cache before the clock starts.

    def iterate(number: int) -> None:
        pairs, factors = targets.join(sources, "pivots"), [sql.col("s")]
        if number:
            table = spark.read.parquet(str(folder / str(number - 1)))
            for place in places:
                known = table.toDF(f"s{place}", f"t{place}", f"p{place}")
                pairs = pairs.join(known, [f"s{place}", f"t{place}"], "left")
                factors.append(sql.coalesce(f"p{place}", sql.lit(1.0)))
        pairs = pairs.withColumn("weight", reduce(mul, factors))
        share = sql.col("weight") / sql.sum("weight").over(Window.partitionBy("snippet"))
        cells = ", ".join(f"struct(s{place} as source, t{place} as target)" for place in places)
        counts = (
            pairs.withColumn("count", sql.col("t") * share)
            .selectExpr(f"inline(array({cells}))", "count")
            .where("source is not null")
            .groupBy("source", "target")
            .agg(sql.sum("count").alias("count"))
        )
        probability = sql.col("count") / sql.sum("count").over(Window.partitionBy("source"))
        counts.select("source", "target", probability.alias("p")).write.parquet(
            str(folder / str(number))
        )

    seconds = sum(wall_seconds(partial(iterate, number)) for number in range(_SQL_ITERATIONS))
    last = pq.read_table(folder / str(_SQL_ITERATIONS - 1)).to_pydict().values()
    return seconds / _SQL_ITERATIONS, {(s, t): p for s, t, p in zip(*last, strict=True)}
