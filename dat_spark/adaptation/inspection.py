"""Look inside a model."""

from typing import Any

import pyarrow.compute as pc

from dat_spark.adaptation.chain import Prediction
from dat_spark.adaptation.decoding import Decoder
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.part import Candidate
from dat_spark.adaptation.preparing import prepared
from dat_spark.adaptation.routing import REJECTED, predictions
from dat_spark.adaptation.view import Rewriting, View
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.corpus.text.labels import Span
from dat_spark.errors import InputError, ModelError
from dat_spark.frozen.adapter import Adapter

_LEAST_SCORE = 0.1


def likeliest_targets(model: Model, sources: int, top: int) -> dict[str, list[tuple[str, float]]]:
    """The paper's Table 7, for the source words that stand in for the most target words."""
    table = model.table.sort_by([("probability", "descending"), ("target", "ascending")])
    best = table.group_by("target", use_threads=False).aggregate([("source", "first")])
    wins = (
        best.rename_columns(["target", "source"]).group_by("source").aggregate([([], "count_all")])
    )
    wins = wins.sort_by([("count_all", "descending"), ("source", "ascending")])
    return {word: targets_of(model, word, top) for word in wins["source"][:sources].to_pylist()}


def targets_of(model: Model, source: str, top: int) -> list[tuple[str, float]]:
    entries = model.table.filter(pc.field("source") == source)
    entries = entries.sort_by([("probability", "descending"), ("target", "ascending")])[:top]
    return [(row["target"], row["probability"]) for row in entries.to_pylist()]


def explained(model: Model, words: list[str], tagger: Adapter | None, top: int) -> dict[str, Any]:
    """A sentence's translation, its candidates and its views. With a tagger, why a label won."""
    batch = Batch.of_sentences([words])
    if tagger is not None:
        tagger, (model,) = prepared(tagger, [model], LocalDataset.of(batch.rows))
    ((_, found, language, untagged),) = predictions(model, tagger, batch)
    if untagged == REJECTED:
        raise ModelError("the tagger always fails on this sentence")
    if untagged:
        raise InputError(f"the sentence seems to be in {language}, which has no frozen model")
    rewriting, candidates = Rewriting([View.of(batch)]), list[Candidate]()
    for part in found.chain.rewriters:
        candidates, rewriting = part.explain(rewriting, candidates, top), part.rewrite(rewriting)
    translation = found.translation[0].as_py()
    rows = [
        {
            "position": at,
            "target": words[at],
            **each._asdict(),
            "chosen": each.source == translation[at],
        }
        for at, each in sorted(
            ((each.position, each) for each in candidates), key=lambda pair: pair[0]
        )
    ]
    # Equal views are shown as the last of them.
    views: dict[tuple[str, ...], dict[str, Any]] = {}
    for view in (view for view in rewriting.views if view.weights[0]):
        weight = float(view.weights[0]) + views.pop(tuple(view.words), {}).get("weight", 0)
        views[tuple(view.words)] = {"name": view.name, "weight": weight, "tokens": list(view.words)}
    result = {"translation": translation, "candidates": rows, "views": list(views.values())}
    return result if tagger is None else result | _reasons(found, words, list(views.values()))


def _reasons(found: Prediction, words: list[str], views: list[dict[str, Any]]) -> dict[str, Any]:
    """Each likely span's score in each view, and after each scorer."""
    batch, (labels,) = found.batch, found.labels
    total, names = sum(view["weight"] for view in views), [view["name"] for view in views]
    steps = {
        f"after {name}" if name != "views" else "average": s for name, s in found.steps.items()
    }
    shown = {a.view.name: a.spans for a in found.evidence.answers if a.view.name in names}
    shown |= steps if len(shown) + len(steps) > 2 else {}
    columns, (chosen,) = (
        {name: batch.by_row(s)[0] for name, s in shown.items()},
        batch.by_row(found.entities),
    )
    likely = {s for scores in columns.values() for s, p in scores.items() if p >= _LEAST_SCORE}

    def outcome(span: Span) -> str:
        rivals = [other for other in chosen if other.start < span.end and span.start < other.end]
        if span in chosen or (not chosen and labels[span.start] == span.type):
            return "chosen"
        if rivals:
            return f"lost to {' '.join(words[rivals[0].start : rivals[0].end])} as {rivals[0].type}"
        return f"below {(found.chain.decoder or Decoder()).threshold}"

    spans = [
        {
            "text": " ".join(words[span.start : span.end]),
            "type": span.type,
            "scores": {name: min(scores.get(span, 0.0), 1.0) for name, scores in columns.items()},
            "outcome": outcome(span),
        }
        for span in sorted(likely | {*chosen})
    ]
    views = [view | {"weight": view["weight"] / total} for view in views]
    return {"labels": labels, "views": views, "spans": spans}
