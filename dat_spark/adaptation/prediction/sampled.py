"""`predict` on the executors over a bounded sample, with the results brought to the driver."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.chunks import map_chunks
from dat_spark.adaptation.prediction.predict import Prediction, predict_each
from dat_spark.adaptation.sentences import Sentences, needed_columns
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.schema import WORDS
from dat_spark.corpus.text.labels import Span
from dat_spark.frozen.protocol import SpanScores, Tagger

_SCORES = pa.list_(
    pa.struct({"start": pa.int32(), "end": pa.int32(), "type": pa.string(), "score": pa.float64()})
)
_OUTCOME = pa.struct(
    {
        "labels": WORDS,
        "chosen": _SCORES,
        "scores": _SCORES,
        "last_view": WORDS,
        "last_view_spans": _SCORES,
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
    models: Sequence[Model | None], engine: Dataset, sample: pa.Table, tagger: Tagger
) -> list[list[Outcome]]:
    """For each model, and each sentence of the sample."""
    schema = pa.schema([(f"model_{number}", _OUTCOME) for number in range(len(models))])
    step = partial(_predict, engine.share(list(models)), engine.share(tagger), schema)
    table = map_chunks(engine, sample.select(needed_columns(sample.schema)), step, schema).collect()
    return [list(map(_outcome, column.to_pylist())) for column in table.columns]


def _predict(
    models: Shared[list[Model | None]], tagger: Shared[Tagger], schema: pa.Schema, chunk: pa.Table
) -> pa.Table:
    predictions = predict_each(models(), Sentences(chunk), tagger())
    return pa.table([list(map(_row, own)) for own in predictions], schema=schema)


def _row(own: Prediction) -> tuple[Any, ...]:
    view, view_scores, _ = own.views[-1]
    chosen = {span: own.scores.get(span, 0.0) for span, _, _ in own.entities}
    view_scores = {span: view_scores.get(span, 0.0) for span in own.views[-1].spans}
    chosen_rows, rows, view_rows = (
        [(*span, score) for span, score in scores.items()]
        for scores in (chosen, own.scores, view_scores)
    )
    return own.labels, chosen_rows, rows, view.tokens, view_rows


def _outcome(row: dict[str, Any]) -> Outcome:
    chosen, scores, view_scores = (
        {Span(own["start"], own["end"], own["type"]): own["score"] for own in row[name]}
        for name in ("chosen", "scores", "last_view_spans")
    )
    return Outcome(row["labels"], chosen, scores, row["last_view"], view_scores)


def name_likeness(tokens: Sequence[list[str]], found: Sequence[Outcome]) -> dict[str, float]:
    """From 0 to 1 for each type: how often it has a capital, against the type that has one most.

    Users seldom want to spend their time on a general model's dates and amounts.
    """
    counts: dict[str, list[float]] = {}
    for words, own in zip(tokens, found, strict=True):
        capitals = {word.lower() for word in [*words, *own.last_view[1:]] if not word.islower()}
        for start, end, kind in own.chosen:
            letters = [word for word in words[start:end] if any(map(str.isalpha, word))]
            has_capital = bool(letters) and letters[-1].lower() in capitals
            counts.setdefault(kind, []).append(has_capital)
    shares = {kind: (sum(own) + 0.5) / (len(own) + 1) for kind, own in counts.items()}
    return {kind: share / max(shares.values()) for kind, share in shares.items()}
