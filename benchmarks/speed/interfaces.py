"""Each job through each interface, against the least that a user could run in its place."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq

import dat_spark
from benchmarks.benchmark import Results, Row, Setup, Table, Target
from benchmarks.corpora import clean_text, raw_corpora, real_pages
from benchmarks.speed.spark_peers import by_spacy
from benchmarks.speed.spark_setup import spark_session
from benchmarks.speed.timing import DAT_SPARK, run_command, wall_seconds

# The floor of a command: it starts Python, loads spaCy, and writes the entities of a file.
_SCRIPT = """
import json, sys, spacy, pyarrow.parquet as pq
texts = pq.read_table(sys.argv[2])["text"].to_pylist()
found = [[e.text for e in doc.ents] for doc in spacy.load(sys.argv[1]).pipe(texts)]
json.dump(found, open("entities.json", "w"))
"""


class Input(NamedTuple):
    texts: list[str]
    # It holds the texts as one Parquet file, and nothing else.
    folder: Path

    @property
    def rows(self) -> pa.Table:
        return pa.table({"text": self.texts})


# The first of each group is its floor.
Interfaces = dict[str, Callable[[Input], object]]


def interfaces(setup: Setup) -> Results:
    """With spaCy and a repair, on few and on many posts and pages. No default was set on pages."""
    posts = [text for corpus in raw_corpora(setup) for text in corpus.items if len(text) < 300]
    pages, inputs = real_pages(setup), {}
    for name, texts in (("posts", posts), ("pages", pages[:40])):
        for own in (texts[: -(-len(texts) // 40)], texts):
            pq.write_table(pa.table({"text": own}), (folder := setup.new_folder()) / "a.parquet")
            inputs[f"{len(own):,} {name}"] = Input(own, folder)
    model, (first, *_) = setup.new_folder() / "model", inputs.values()
    taught = pa.table({"text": [*posts[::4], *pages[-20:]]})
    dat_spark.learn(clean_text(setup, "en"), taught, tagger=setup.spacy, model=model)
    ratios = {}

    def rows(group: Interfaces) -> Iterator[Row]:
        floors = []
        for name, run in group.items():
            run(first)
            seconds = [wall_seconds(partial(run, each)) for each in inputs.values()]
            if floors:
                ratios[name] = [own / floor for own, floor in zip(seconds, floors, strict=True)]
            floors = floors or seconds
            yield [name, *ratios[name]] if name in ratios else [f"{name}, seconds", *seconds]

    yield Table("In one process", ["", *inputs], rows(_in_process(setup, model)))
    yield Table("From start to exit", ["", *inputs], rows(_commands(setup, model)))
    with spark_session() as spark:
        yield Table("In a running session", ["", *inputs], rows(_on_spark(setup, model, spark)))
    for name, own in ratios.items():
        yield Target(f"{name} over its floor, on large input,", max(own[1::2]), at_most=1.5)


def _in_process(setup: Setup, model: Path) -> Interfaces:
    import mlflow
    import spacy

    alone, adapted = spacy.load(setup.spacy), spacy.load(setup.spacy, disable=["ner"])
    adapted.add_pipe("dat_spark", config={"model": str(model)})
    loaded, find, source = dat_spark.load(model), dat_spark.pipeline(model), clean_text(setup, "en")
    store = setup.new_folder()
    with patch.dict(os.environ, MLFLOW_TRACKING_URI=f"sqlite:///{store}/mlflow.db"):
        mlflow.create_experiment("timed", str(store))
        dat_spark.register(loaded, "timed", experiment="timed")
        served = mlflow.pyfunc.load_model("models:/timed/1")
    return {
        "spaCy": lambda given: list(alone.pipe(given.texts)),
        "`tag`": lambda given: dat_spark.tag(loaded, given.rows),
        "`pipeline`": lambda given: find(given.texts),
        "the spaCy component": lambda given: list(adapted.pipe(given.texts)),
        "the served model, without HTTP": lambda given: served.predict(given.rows.to_pandas()),
        "`redact`": lambda given: dat_spark.redact(loaded, given.rows),
        "`assess`": lambda given: dat_spark.assess(given.rows, setup.spacy),
        "`learn`": lambda given: dat_spark.learn(None, given.rows, tagger=setup.spacy),
        "`learn` with a source": lambda given: dat_spark.learn(
            source, given.rows, tagger=setup.spacy
        ),
    }


def _commands(setup: Setup, model: Path) -> Interfaces:
    run = partial(run_command, folder=setup.new_folder())
    tag = [*DAT_SPARK, "tag", "--model", model, "--output=entities.jsonl", "--overwrite"]
    return {
        "a script": lambda given: run([sys.executable, "-c", _SCRIPT, setup.spacy, given.folder]),
        "`dat-spark tag`": lambda given: run([*tag, "--in-process", "--input", given.folder]),
    }


def _on_spark(setup: Setup, model: Path, spark: Any) -> Interfaces:
    import pandas as pd
    from pyspark.sql.functions import pandas_udf

    spec, loaded = setup.spacy, dat_spark.load(model)
    theirs = pandas_udf(lambda column: pd.Series(by_spacy(spec, list(column))), "string")

    def select(function: Callable[[], Any], given: Input) -> None:
        rows = spark.read.parquet(str(given.folder))
        rows.withColumn("entities", function()("text")).write.parquet(str(new_output()))

    def new_output() -> Path:
        return setup.new_folder() / "rows"

    return {
        "spaCy in a pandas UDF": partial(select, lambda: theirs),
        "SQL": partial(select, lambda: dat_spark.udf(loaded)),
        "`tag` on Spark": lambda given: dat_spark.tag(
            loaded, given.folder, output=new_output(), in_process=False
        ),
        "`stream`": lambda given: dat_spark.stream(
            loaded, given.folder, new_output(), once=True, settle_seconds=0
        ),
    }
