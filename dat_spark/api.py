"""The library's entry points. Arrow tables are worked on in this process, DataFrames on Spark."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from dat_spark.adaptation.learning import learn_model
from dat_spark.adaptation.model import Model, words_array
from dat_spark.adaptation.rewriter import Task
from dat_spark.adaptation.settings import Settings
from dat_spark.adaptation.styles import in_style, style_of, warn_if_unlike
from dat_spark.adaptation.tagging import tagged
from dat_spark.adaptation.translating import translated
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading import read, table_sentences
from dat_spark.errors import InputError
from dat_spark.evaluation.before_after import Evaluation, predictions
from dat_spark.evaluation.crf import judge
from dat_spark.evaluation.ranking import Ranking
from dat_spark.frozen.protocol import Tagger
from dat_spark.frozen.specs import as_tagger
from dat_spark.io.atomic import PathLike
from dat_spark.lm.arpa import read_arpa
from dat_spark.tracking.locations import load_model

# An Arrow table, a Spark DataFrame, a path, or a list of sentences that are lists of words.
Corpus = Any


def learn(
    source: Corpus | Sequence[Corpus],
    target: Corpus | None = None,
    *,
    tagger: Tagger | str | None = None,
    language_model: PathLike | None = None,
    checkpoint: PathLike | None = None,
    **settings: Any,
) -> Model:
    """Learn to rewrite the target in the words of one or more sources.

    With no target, the model adapts each sentence by itself. `tagger` is the frozen model, and
    `language_model` an ARPA file of the source. EM resumes from the folder `checkpoint`.
    docs/configuration.md lists the settings.
    """
    chosen = Settings.of(**settings)
    is_many = isinstance(source, list | tuple) and not _is_sentences(source)
    sources = [as_dataset(corpus, "the source") for corpus in (source if is_many else [source])]
    rows = None if target is None else as_dataset(target, "the target")
    # One DataFrame among the corpora takes them all to Spark.
    engine = next((d for d in [rows, *sources] if d and not isinstance(d, LocalDataset)), None)
    if engine is not None:
        moved = partial(_on_engine, engine)
        sources, rows = list(map(moved, sources)), rows and moved(rows)
    style = style_of(sources[0])
    task = Task(
        sources,
        rows and in_style(rows, style),
        chosen,
        judge,
        None if tagger is None else as_tagger(tagger),
        None if language_model is None else read_arpa(language_model),
        None if checkpoint is None else Path(checkpoint),
    )
    return learn_model(task, style)


def load(path: PathLike) -> Model:
    """Open a saved model: a folder, `runs:/ID/model`, `models:/NAME@ALIAS` or `models:/NAME/3`."""
    return load_model(path)


def translate(model: Model, corpus: Corpus) -> Any:
    """The corpus's sentences with `translation` and `model_id`: a table, or a lazy DataFrame."""
    return from_dataset(translated(_styled(corpus, model), model))


def tag(model: Model, corpus: Corpus, tagger: Tagger | str) -> Any:
    """The rows of `translate`, with the frozen model's `predicted_labels` and `entities`."""
    return from_dataset(tagged(_styled(corpus, model), model, as_tagger(tagger)))


def evaluate(model: Model, gold: Corpus, tagger: Tagger | str, seed: int = 0) -> Evaluation:
    """Score the frozen model on labelled sentences, before and after translation."""
    return Evaluation.of(predictions(model, as_dataset(gold), as_tagger(tagger)), seed)


def compare(
    models: Mapping[str, Model],
    corpus: Corpus,
    tagger: Tagger,
    source: Corpus | None = None,
    seed: int = 0,
) -> Ranking:
    """Rank named models and no adaptation. A corpus with no labels needs the `source` too."""
    sources = [] if source is None else [as_dataset(source, "the source")]
    return Ranking.of(models, as_dataset(corpus), tagger, sources, seed)


def as_dataset(corpus: Corpus, name: str = "the corpus") -> Dataset:
    if isinstance(corpus, Dataset):
        return corpus
    if isinstance(corpus, str | os.PathLike):
        return LocalDataset.of(read(corpus))
    if hasattr(corpus, "sparkSession"):
        from dat_spark.spark.reading import frame_sentences

        return frame_sentences(corpus, name, ReadOptions())
    if isinstance(corpus, list | tuple):
        corpus = pa.table({"tokens": words_array(corpus)})
    if not hasattr(corpus, "__arrow_c_stream__"):
        raise InputError(f"{name} is a {type(corpus).__name__}, not a table or a DataFrame")
    return LocalDataset.of(table_sentences(pa.table(corpus), name, ReadOptions()))


def from_dataset(rows: Dataset) -> Any:
    """The rows in the form in which they came."""
    return rows.frame if hasattr(rows, "frame") else rows.collect()


def _styled(corpus: Corpus, model: Model) -> Dataset:
    sentences = in_style(as_dataset(corpus), model.tokenisation)
    if isinstance(sentences, LocalDataset):
        warn_if_unlike(sentences, model.tokenisation)
    return sentences


def _is_sentences(values: Sequence[Any]) -> bool:
    return all(
        isinstance(value, list | tuple) and all(isinstance(word, str) for word in value[:1])
        for value in values
    )


def _on_engine(engine: Dataset, rows: Dataset) -> Dataset:
    return engine.distribute(rows.collect()) if isinstance(rows, LocalDataset) else rows
