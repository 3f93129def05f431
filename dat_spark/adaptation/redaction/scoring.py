"""How likely each word is to be part of a name that must be hidden.

An entity needs the right type and edges. A redaction needs neither, so all scores over a word add.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc
from scipy.special import expit

from dat_spark._util.arrays import Bools, Floats, Ints
from dat_spark.adaptation.methods.repair.cases import LOWER, OPENING, UNCASED, CasedText, matching
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.predict import Prediction, predict
from dat_spark.adaptation.prediction.thresholds import meant_by
from dat_spark.adaptation.redaction.weights import THRESHOLDS, WEIGHTS
from dat_spark.adaptation.rescorer import CERTAIN
from dat_spark.adaptation.rescorers.labelled.candidates import tokens_of
from dat_spark.adaptation.rescorers.labelled.features import log_probabilities
from dat_spark.adaptation.rescorers.patterns.matching import Matcher
from dat_spark.adaptation.rescorers.pooled.uses import capitals_of
from dat_spark.adaptation.views import covered
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.labels import OUTSIDE, SpanScores
from dat_spark.corpus.text.units import HANDLE, UNIT
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import unquoted


def word_scores(
    model: Model, documents: Documents, tagger: Adapter, types: Sequence[str]
) -> tuple[Floats, Ints]:
    """For each token: its score, and the number of its likeliest type among these."""
    with unquoted():
        prediction = predict(model, documents, tagger)
    column = int(tagger.reads_subwords)
    features, kinds = features_of(model, prediction, types)
    scores = expit(sum(weights[column] * features[name] for name, weights in WEIGHTS.items()))
    if not meant_by("PERSON", types):
        # The weights were fitted on persons, whom a frozen model often gives another type.
        scores *= features["other_type"] <= features["best"]
    # No entity of a wanted type may show, whatever its words score.
    found = _of_entities(prediction, types, THRESHOLDS[column])
    scores = np.maximum(scores * features["has_letters"], found)
    if len(model.patterns):
        matches = Matcher(model.patterns).matches(documents)
        refused = documents.token_ranges([match for match in matches if match.type == OUTSIDE])
        scores[covered(*refused, len(scores))] = 0
    return scores, kinds


def features_of(
    model: Model, prediction: Prediction, types: Sequence[str]
) -> tuple[dict[str, Floats | Bools], Ints]:
    """A value for each token by the feature's name, and each token's likeliest type."""
    evidence, documents = prediction.evidence, prediction.evidence.documents
    batch, cased = documents.encoded, CasedText.of(documents.encoded)
    final = _by_token(model, documents, prediction.scores, types)
    views = [_by_token(model, documents, answer.scores, types) for answer in evidence.views]
    best = np.max([final, *views], axis=0)
    small, title = (
        log_probabilities(model, form)[batch.ids]
        for form in (cased.lower, pc.utf8_capitalize(cased.lower))
    )
    wanted, others = np.minimum(best[:, :-1].sum(axis=1), 1), best[:, -1]
    is_capital = (cased.cases != LOWER) & (cased.cases != UNCASED)

    def beside(values: Floats) -> Floats:
        units = np.rint(1024 * values).astype(np.int64)
        return np.asarray(np.maximum(*(batch.neighbours(units, s, 0) for s in (-1, 1))) / 1024)

    features: dict[str, Floats | Bools] = {
        "bias": np.ones(len(wanted)),
        "final": np.sqrt(np.minimum(final[:, :-1].sum(axis=1), 1)),
        "best": np.sqrt(wanted),
        "best_low": np.minimum(wanted, 0.1) ** 0.5,
        "beside_capital": np.sqrt(beside(wanted)) * (is_capital | (small < -5.5)),
        "known_capital": (title > -5) & (title > small),
        "other_type": np.sqrt(others),
        "beside": np.sqrt(beside(wanted)),
        "capital": is_capital & (cased.positions != OPENING),
        "repaired_capital": capitals_of(evidence.views[-1].text.view),
        "rare": np.clip(-small - 3, 0, 3),
        "mostly_capital": np.clip(title - small, 0, 1),
        "unknown": np.maximum(small, title) < -8,
        "handle": matching(batch.words, HANDLE)[batch.ids],
        "unit": matching(batch.words, UNIT)[batch.ids],
        "digits": matching(batch.words, r"\pN")[batch.ids],
        "has_letters": matching(batch.words, r"\pL")[batch.ids],
    }
    return features, best[:, :-1].argmax(axis=1)


def _by_token(
    model: Model, documents: Documents, scores: SpanScores, types: Sequence[str]
) -> Floats:
    """For each token, its summed score as each of these types, and last as any other."""
    spans = list(map(model.as_labelled, scores))
    columns = {kind: _number_of(kind, types) for kind in {span.type for span in spans}}
    tokens, owners = tokens_of(*documents.token_ranges(spans))
    matrix = np.zeros((len(documents.starts), len(types) + 1))
    kinds = np.array([columns[s.type] for s in spans], np.int64)
    np.add.at(matrix, (tokens, kinds[owners]), np.array(list(scores.values()))[owners])
    return np.minimum(matrix, 1)


def _number_of(kind: str, types: Sequence[str]) -> int:
    return len(types) if (name := meant_by(kind, types)) is None else types.index(name)


def _of_entities(prediction: Prediction, types: Sequence[str], least: float) -> Floats:
    """For each token, `least` or more if `tag` would put it in an entity of these types."""
    documents, scores = prediction.evidence.documents, prediction.scores
    spans = [span for span in prediction.entities if meant_by(span.type, types)]
    tokens, owners = tokens_of(*documents.token_ranges(spans))
    values = np.array(
        [1.0 if scores.get(s, 0) >= CERTAIN else max(least, scores.get(s, 0) / 2) for s in spans]
    )
    result = np.zeros(len(documents.starts))
    result[tokens] = values[owners]
    return result
