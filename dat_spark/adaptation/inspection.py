"""Look inside a model."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.decoding import Decoding
from dat_spark.adaptation.prediction.predict import predict
from dat_spark.adaptation.prediction.preparing import prepared
from dat_spark.adaptation.views import View
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import words_array
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.labels import Span
from dat_spark.corpus.text.languages import language_of
from dat_spark.errors import InputError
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


def in_its_language(
    model: Model, words: list[str], tagger: Adapter | None
) -> tuple[Model, Adapter | None]:
    """The part of the model, and the frozen model, that `tag` would give this sentence to."""
    taggers = {} if tagger is None else tagger.by_language
    if not (taggers or model.by_language):
        return model, tagger
    if tagger is not None and not taggers:
        rows = LocalDataset.of(pa.table({"tokens": words_array([words])}))
        tagger, (part,) = prepared(tagger, [model], rows)
        return part, tagger
    language = language_of(None, " ".join(words), taggers or model.by_language)
    if taggers and language not in taggers:
        raise InputError(f"the sentence seems to be in {language}, which has no frozen model")
    return model.for_language(language), taggers.get(language)


def candidates(model: Model, words: list[str], top: int) -> pa.Table:
    """What could stand in for each word of a sentence, and whether it was `chosen`."""
    table = model.rewriter.explain(Encoded.of(words_array([words])), top)
    (translation,) = model.translate([words])
    originals = pa.array(words, pa.string()).take(table["position"])
    chosen = pc.equal(table["source"], pa.array(translation, pa.string()).take(table["position"]))
    return table.add_column(1, "target", originals).append_column("chosen", chosen)


def shown_views(views: Sequence[View]) -> list[dict[str, Any]]:
    """Of one sentence: those that have a say. Equal ones are shown as the last of them."""
    shown: dict[tuple[str, ...], dict[str, Any]] = {}
    for view in (view for view in views if view.weights[0]):
        tokens = view.tokens.to_pylist()
        weight = float(view.weights[0]) + shown.pop(tuple(tokens), {}).get("weight", 0)
        shown[tuple(tokens)] = {"name": view.name, "weight": weight, "tokens": tokens}
    return list(shown.values())


def reasons(model: Model, words: list[str], tagger: Adapter) -> dict[str, Any]:
    """Each view that the frozen model saw, and each likely span's score at every step."""
    tagger, (model,) = prepared(tagger, [model])
    documents = Documents(pa.table({"tokens": words_array([words])}))
    found = predict(model, documents, tagger)
    views, (labels,) = shown_views(found.rewritings.views), found.labels
    total, names = sum(view["weight"] for view in views), [view["name"] for view in views]
    columns = {n: a.scores for a in found.evidence.views if (n := a.text.view.name) in names}
    steps = {
        f"after {n}" if n != "views" else "average": scores for n, scores in found.steps.items()
    }
    columns |= steps if len(columns) + len(steps) > 2 else {}
    columns = {name: documents.by_row(scores)[0] for name, scores in columns.items()}
    chosen = {span for _, span in documents.on_tokens(found.entities)}
    likely = {s for scores in columns.values() for s, p in scores.items() if p >= _LEAST_SCORE}
    threshold = (model.decision or Decoding()).threshold

    def outcome(span: Span) -> str:
        rivals = [other for other in chosen if other.start < span.end and span.start < other.end]
        if span in chosen or (not found.entities and labels[span.start] == span.type):
            return "chosen"
        if rivals:
            return f"lost to {' '.join(words[rivals[0].start : rivals[0].end])} as {rivals[0].type}"
        return f"below {threshold}"

    return {
        "labels": labels,
        "views": [view | {"weight": view["weight"] / total} for view in views],
        "spans": [
            {
                "text": " ".join(words[span.start : span.end]),
                "type": span.type,
                "scores": {
                    name: min(scores.get(span, 0.0), 1.0) for name, scores in columns.items()
                },
                "outcome": outcome(span),
            }
            for span in sorted(likely | chosen)
        ],
    }
