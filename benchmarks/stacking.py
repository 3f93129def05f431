"""Fit the weights with which `pooled` combines its span tagger with the frozen model.

Prints the weights from all development pairs. Then it prints each pair's F1 for either part alone,
for both with the stored weights, and for both with weights fitted on the other tasks.
"""

from itertools import permutations

import numpy as np
import pyarrow as pa
from adaptation_pairs import DISEASES, GENES, TERMS, Pair
from harness import print_table
from scipy import optimize, special

import dat_spark
from dat_spark.adaptation.prediction.predict import predict
from dat_spark.adaptation.rescorers.stacking.stacker import Features
from dat_spark.corpus.schema import with_columns
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.labels import Span, bio_labels, entity_spans
from dat_spark.frozen.specs import as_tagger


def across(names: list[str]) -> list[Pair]:
    return [Pair((f"{a}/a",), f"{b}/a") for a, b in permutations(names, 2)]


def within(names: list[str]) -> list[Pair]:
    return [Pair((f"{name}/a",), f"{name}/b") for name in names]


_NAMES = (
    "music wnut17, wikigold wnut17, wikigold sec, politics science, wikigold pud, ai literature"
)
TASKS = {
    "genes": across(GENES) + within(GENES),
    "diseases": across(DISEASES) + within(DISEASES),
    **{task: [Pair((a,), b) for a, b in permutations(own)] for task, own in TERMS.items()},
    "names": [Pair((a,), b) for a, b in map(str.split, _NAMES.split(","))],
}


def examples(pair: Pair, model: dat_spark.Model) -> tuple[np.ndarray, np.ndarray]:
    documents = Documents(pa.table({"tokens": pair.words}))
    evidence = predict(model, documents, as_tagger(pair.tagger)).evidence
    candidates = list(model.rescorers["span tagger"].candidates(evidence))
    is_right = [own.span in entity_spans(pair.gold[own.sentence]) for own in candidates]
    return np.array([own.features for own in candidates]), np.array(is_right)


def fitted(parts: list[tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
    """Each pair counts alike."""
    matrix, is_right = map(np.concatenate, zip(*parts, strict=True))
    importance = np.concatenate([np.full(len(own), 1 / len(own) / len(parts)) for _, own in parts])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = matrix @ weights
        errors = importance * (special.expit(odds) - is_right)
        return importance @ (np.logaddexp(0, odds) - is_right * odds), matrix.T @ errors

    weights = optimize.minimize(loss, np.zeros(matrix.shape[1]), jac=True).x
    return dict(zip(Features._fields, weights.round(2).tolist(), strict=True))


def score(pair: Pair, model: dat_spark.Model, weights: dict[str, float]) -> float:
    stacking = with_columns(model.tables["stacking"], **{n: [w] for n, w in weights.items()})
    rows = dat_spark.tag(model.with_tables(stacking=stacking), pair.words, pair.tagger)
    return pair.score(rows["predicted_labels"].to_pylist())


def span_tagger_alone(pair: Pair, model: dat_spark.Model) -> float:
    """The spans that would be rewritten, taken as the answer. No frozen model is run."""
    text = Documents(pa.table({"tokens": pair.words})).encoded
    spans, found = model.rewriter.candidates(text).passed, [[] for _ in pair.words]
    for number, start, end, kind, _ in zip(text.sentences_of(spans.starts), *spans, strict=True):
        first = text.offsets[number]
        found[number].append(Span(start - first, end - first, model.rewriter.design.labels[kind]))
    return pair.score(list(map(bio_labels, found, text.lengths)))


if __name__ == "__main__":
    models = {pair: pair.learn() for pairs in TASKS.values() for pair in pairs}
    data = {pair: examples(pair, model) for pair, model in models.items()}
    print(fitted(list(data.values())))
    rows = []
    for pairs in TASKS.values():
        others = fitted([own for pair, own in data.items() if pair not in pairs])
        for pair in pairs:
            model = models[pair]
            alone = pair.after(model.translate).score, span_tagger_alone(pair, model)
            both = score(pair, model, {}), score(pair, model, others)
            rows.append([pair, pair.unadapted, *alone, *both])
    header = ["pair", "unadapted", "translation alone", "span tagger alone", "both (`tag`)"]
    print_table("F1", [*header, "both, weights of other tasks"], rows)
