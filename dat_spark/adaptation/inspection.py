"""Look inside a model."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.adaptation.model import Model, words_array
from dat_spark.adaptation.prediction.decoding import Decoding
from dat_spark.adaptation.prediction.predict import predict
from dat_spark.adaptation.sentences import Sentences
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.text.labels import Span
from dat_spark.frozen.protocol import Tagger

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


def candidates(model: Model, words: list[str], top: int) -> pa.Table:
    """What could stand in for each word of a sentence, and whether it was `chosen`."""
    table = model.rewriter.explain(Encoded.of(words_array([words])), top)
    (translation,) = model.translate([words])
    originals = pa.array(words, pa.string()).take(table["position"])
    chosen = pc.equal(table["source"], pa.array(translation, pa.string()).take(table["position"]))
    return table.add_column(1, "target", originals).append_column("chosen", chosen)


def reasons(model: Model, words: list[str], tagger: Tagger) -> dict[str, Any]:
    """Each view that the frozen model saw, and each likely span's score at every step."""
    (found,) = predict(model, Sentences(pa.table({"tokens": words_array([words])})), tagger)
    total = sum(own.view.weight for own in found.views)
    columns = {own.view.name: own.scores for own in found.views}
    steps = {
        f"after {name}" if name != "views" else "average": own for name, own in found.steps.items()
    }
    columns |= steps if len(columns) + len(steps) > 2 else {}
    chosen = {entity.span for entity in found.entities}
    likely = {s for scores in columns.values() for s, p in scores.items() if p >= _LEAST_SCORE}
    threshold = (model.decision or Decoding()).threshold

    def outcome(span: Span) -> str:
        rivals = [own for own in chosen if own.start < span.end and span.start < own.end]
        if span in chosen or (not found.entities and found.labels[span.start] == span.type):
            return "chosen"
        if rivals:
            return f"lost to {' '.join(words[rivals[0].start : rivals[0].end])} as {rivals[0].type}"
        return f"below {threshold}"

    return {
        "labels": found.labels,
        "views": [
            {"name": view.name, "weight": view.weight / total, "tokens": view.tokens}
            for view, _, _ in found.views
        ],
        "spans": [
            {
                "text": " ".join(words[span.start : span.end]),
                "type": span.type,
                "scores": {name: scores.get(span, 0.0) for name, scores in columns.items()},
                "outcome": outcome(span),
            }
            for span in sorted(likely | chosen)
        ],
    }
