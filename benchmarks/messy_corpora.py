"""The eight messy corpora, their score, and repair models for them."""

import importlib
import sys
import warnings
from functools import cache

import pyarrow as pa
from harness import CORPORA

import dat_spark
from dat_spark.adaptation.methods.repair.learning import learn_target, source_tables
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.settings import Settings
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.errors import DatSparkWarning

sys.path.append(str(CORPORA.parent / "yardstick"))
frozen_models = importlib.import_module("frozen_models")
# The corpora are tokenised in several styles, and each is used as it is.
warnings.simplefilter("ignore", DatSparkWarning)

GOLD = {path.stem: frozen_models.read(path) for path in frozen_models.CORPORA}
WORDS = {name: [[word for word, _ in sentence] for sentence in gold] for name, gold in GOLD.items()}
TEXT = {name: pa.table({"tokens": words}) for name, words in WORDS.items()}
# The defaults were chosen on the even blocks of this many sentences.
BLOCK = 50
PARTS = {"whole": (0, 1), "development": (0,), "held out": (1,)}


def f1(name: str, labels: list[list[str]], part: str = "whole") -> float:
    rows = [i for i in range(len(labels)) if i // BLOCK % 2 in PARTS[part]]
    return frozen_models.score([GOLD[name][i] for i in rows], [labels[i] for i in rows])[2]


@cache
def clean_source() -> pa.Table:
    return dat_spark.read(CORPORA / "text/clean").select(["tokens"])


@cache
def _source_tables() -> dict[str, pa.Table]:
    return source_tables(LocalDataset.of(clean_source()), None)


def unpooled(target: pa.Table | None) -> Model:
    """What `learn` gives with no tagger, but with the source counted only once."""
    tables = learn_target(_source_tables(), None if target is None else LocalDataset.of(target))
    return Model("repair", Settings.of(method="repair"), tables, None, {})


def pooled(model: Model, target: pa.Table, tagger) -> Model:
    return model.pooled_over(LocalDataset.of(target), tagger)


def tagged(model: Model, name: str, tagger) -> list[list[str]]:
    return dat_spark.tag(model, TEXT[name], tagger)["predicted_labels"].to_pylist()
