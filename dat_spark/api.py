"""The main jobs and the helpers that go with them, under one import path."""

from dat_spark.workflows.compare import compare
from dat_spark.workflows.evaluate import evaluate
from dat_spark.workflows.learn import learn
from dat_spark.workflows.runtime.corpora import Corpus, as_dataset, from_dataset
from dat_spark.workflows.runtime.models import load
from dat_spark.workflows.tag import tag
from dat_spark.workflows.translate import translate

__all__ = [
    "Corpus",
    "as_dataset",
    "compare",
    "evaluate",
    "from_dataset",
    "learn",
    "load",
    "tag",
    "translate",
]
