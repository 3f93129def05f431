"""`predict` on the executors over a bounded sample, with the results brought to the driver."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from statistics import fmean
from typing import Any, NamedTuple

import pyarrow as pa

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.chunks import map_chunks
from dat_spark.adaptation.prediction.predict import Prediction, predict_each
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.schema import WORDS
from dat_spark.corpus.text.documents import Documents, needed_columns
from dat_spark.corpus.text.labels import Span, SpanScores
from dat_spark.frozen.adapter import Adapter

SCORES = pa.list_(
    pa.struct({"start": pa.int32(), "end": pa.int32(), "type": pa.string(), "score": pa.float64()})
)
_OUTCOME = pa.struct(
    {
        "labels": WORDS,
        "chosen": SCORES,
        "scores": SCORES,
        "last_view": WORDS,
        "last_view_spans": SCORES,
    }
)


class Outcome(NamedTuple):
    """Of one model on one sentence. `chosen` are the entities, among all the spans in `scores`."""

    labels: list[str]
    chosen: SpanScores
    scores: SpanScores
    last_view: list[str]
    last_view_spans: SpanScores


def outcomes(
    models: Sequence[Model | None], engine: Dataset, sample: pa.Table, tagger: Adapter
) -> list[list[Outcome]]:
    """For each model, and each sentence of the sample."""
    schema = pa.schema([(f"model_{number}", _OUTCOME) for number in range(len(models))])
    step = partial(_predict, engine.share(list(models)), engine.share(tagger), schema)
    table = map_chunks(engine, sample.select(needed_columns(sample.schema)), step, schema).collect()
    return [list(map(_outcome, column.to_pylist())) for column in table.columns]


def _predict(
    models: Shared[list[Model | None]], tagger: Shared[Adapter], schema: pa.Schema, chunk: pa.Table
) -> pa.Table:
    predictions = predict_each(models(), Documents(chunk), tagger())
    return pa.table(list(map(_rows, predictions)), schema=schema)


def _rows(prediction: Prediction) -> list[tuple[Any, ...]]:
    documents, last = prediction.evidence.documents, prediction.evidence.views[-1]
    chosen = {span: prediction.scores.get(span, 0.0) for span in prediction.entities}
    in_last = {span: last.scores.get(span, 0.0) for span in sorted(last.chosen)}
    chosen_rows, rows, last_rows = (
        list(map(score_entries, documents.by_row(scores)))
        for scores in (chosen, prediction.scores, in_last)
    )
    words = last.text.view.sentences.to_pylist()
    return list(zip(prediction.labels, chosen_rows, rows, words, last_rows, strict=True))


def _outcome(row: dict[str, Any]) -> Outcome:
    chosen, scores, view_scores = (
        scores_in(row[name]) for name in ("chosen", "scores", "last_view_spans")
    )
    return Outcome(row["labels"], chosen, scores, row["last_view"], view_scores)


def score_entries(scores: SpanScores) -> list[tuple[Any, ...]]:
    """As a value of `SCORES`."""
    return [(*span, score) for span, score in scores.items()]


def scores_in(entries: list[dict[str, Any]]) -> SpanScores:
    return {Span(span["start"], span["end"], span["type"]): span["score"] for span in entries}


def changed_share(before: Sequence[Outcome], after: Sequence[Outcome]) -> float:
    """Of the entities that either side gives, or of plain tags, those on which the two differ."""
    old, new = (
        {(row, s) for row, o in enumerate(side) for s in o.chosen} for side in (before, after)
    )
    if old or new:
        return len(old ^ new) / len(old | new)
    tags = (chain.from_iterable(outcome.labels for outcome in side) for side in (before, after))
    return fmean([first != second for first, second in zip(*tags, strict=True)] or [0])


def name_likeness(tokens: Sequence[list[str]], found: Sequence[Outcome]) -> dict[str, float]:
    """From 0 to 1 for each type: how often it has a capital, against the type that has one most.

    Users seldom want to spend their time on a general model's dates and amounts.
    """
    counts: dict[str, list[float]] = {}
    for words, outcome in zip(tokens, found, strict=True):
        capitals = {word.lower() for word in [*words, *outcome.last_view[1:]] if not word.islower()}
        for start, end, kind in outcome.chosen:
            letters = [word for word in words[start:end] if any(map(str.isalpha, word))]
            has_capital = bool(letters) and letters[-1].lower() in capitals
            counts.setdefault(kind, []).append(has_capital)
    shares = {kind: (sum(uses) + 0.5) / (len(uses) + 1) for kind, uses in counts.items()}
    return {kind: share / max(shares.values()) for kind, share in shares.items()}
