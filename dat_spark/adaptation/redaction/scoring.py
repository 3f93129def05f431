"""How likely each word is to be part of a name that must be hidden.

An entity needs the right type and edges. A redaction needs neither, so all scores over a word add.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Floats, Ints, places_of
from dat_spark.adaptation.casing import LOWER, OPENING, UNCASED, CasedText
from dat_spark.adaptation.chain import Prediction
from dat_spark.adaptation.linear import Features, Linear
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.part import CONFIRMED
from dat_spark.adaptation.redaction.wording import weighed
from dat_spark.adaptation.voting import Voting
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.labels import OUTSIDE, meant_by
from dat_spark.corpus.text.words import UNITS, Word
from dat_spark.frozen.adapter import Adapter


def weights_of(model: Model, tagger: Adapter, prefix: str = "") -> Linear:
    return model.redaction[prefix + ("sub-words" if tagger.reads_subwords else "words")]


def word_scores(
    model: Model, tagger: Adapter, prediction: Prediction, types: Sequence[str]
) -> tuple[Floats, Ints]:
    """For each token: its score, and the number of its likeliest type among these.

    Scores are scaled to the threshold of `weights_of`, and are 1 for what the user has stated. A
    mix hides whatever one of its frozen models would hide alone, and so never leaks more.
    """
    threshold, renames = weights_of(model, tagger).threshold, prediction.chain.renames
    scores, kinds = _word_scores(model, tagger, prediction, types, renames)
    voting = prediction.chain.voting or Voting([])
    members = map(tagger.members.__getitem__, prediction.evidence.members)
    for member, own, names in zip(members, prediction.members, voting.names, strict=False):
        names = {old: renames.get(new, new) for old, new in names.items()}
        theirs, their_kinds = _word_scores(model, member, own, types, names)
        scale = threshold / weights_of(model, member).threshold
        theirs = np.minimum(theirs * scale, np.maximum(theirs, threshold))
        scores, kinds = np.maximum(scores, theirs), np.where(theirs > scores, their_kinds, kinds)
    return scores, kinds


def _is_voted_for(prediction: Prediction) -> Bools:
    """The tokens found by a frozen model that has no probabilities, such as a list of customers.

    Its doubts are unknown, so the way in which a word is written never overrules it.
    """
    is_voted = np.zeros(len(prediction.batch.starts), bool)
    for own in prediction.members or [prediction]:
        for answer in own.evidence.answers:
            votes = answer.spans[answer.spans.scores >= 1]
            is_voted[places_of(*prediction.batch.token_ranges(votes))[0]] = True
    return is_voted


def _word_scores(
    model: Model,
    tagger: Adapter,
    prediction: Prediction,
    types: Sequence[str],
    renames: dict[str, str],
) -> tuple[Floats, Ints]:
    linear, signs = weights_of(model, tagger), weights_of(model, tagger, "wording of ").weights
    features, kinds = features_of(prediction, types, renames)
    scores = linear.probabilities(features) * prediction.batch.tokens.has(Word.LETTER)
    if not meant_by("PERSON", types):
        # The weights were fitted on persons, whom a frozen model often gives another type.
        scores *= features["other_type"] <= features["best"]
    # An entity of a wanted type reaches the threshold, whatever its words score.
    found = prediction.entities[_columns(prediction.entities, types, renames) < len(types)]
    tokens, owners = places_of(*prediction.batch.token_ranges(found))
    least = np.where(found.scores >= CONFIRMED, 1, np.maximum(linear.threshold, found.scores / 2))
    scores[tokens] = np.maximum(scores[tokens], least[owners])
    is_person = np.array(types)[kinds] == meant_by("PERSON", types)
    lowest = scores * _is_voted_for(prediction)
    return np.maximum(weighed(prediction.batch, scores, is_person, signs), lowest), kinds


def features_of(
    prediction: Prediction, types: Sequence[str], renames: dict[str, str]
) -> tuple[Features, Ints]:
    """A value for each token by the feature's name, and each token's likeliest type."""
    evidence, batch, text = prediction.evidence, prediction.batch, prediction.batch.tokens
    final, *views = (
        batch.token_scores(spans, _columns(spans, types, renames), len(types) + 1)
        for spans in (prediction.spans, *(answer.spans for answer in evidence.answers))
    )
    best, cased = np.max([final, *views], axis=0), CasedText.of(text)
    small, title = (
        evidence.frequencies(f)[text.ids] for f in (text.lower, pc.utf8_capitalize(text.lower))
    )
    wanted, others = np.minimum(best[:, :-1].sum(axis=1), 1), best[:, -1]
    is_capital = (cased.cases != LOWER) & (cased.cases != UNCASED)
    beside = np.sqrt(np.maximum(text.neighbours(wanted, -1), text.neighbours(wanted, 1)))
    features = {
        "bias": np.ones(len(wanted)),
        "final": np.sqrt(np.minimum(final[:, :-1].sum(axis=1), 1)),
        "best": np.sqrt(wanted),
        "best_low": np.minimum(wanted, 0.1) ** 0.5,
        "beside_capital": beside * (is_capital | (small < -5.5)),
        "known_capital": (title > -5) & (title > small),
        "other_type": np.sqrt(others),
        "beside": beside,
        "capital": is_capital & (cased.positions != OPENING),
        "repaired_capital": evidence.capitals,
        "rare": np.clip(-small - 3, 0, 3),
        "mostly_capital": np.clip(title - small, 0, 1),
        "unknown": np.maximum(small, title) < -8,
        "handle": text.has(Word.HANDLE),
        "unit": text.has(*UNITS),
        "digits": text.has(Word.DIGIT),
    }
    return features, best[:, :-1].argmax(axis=1)


def _columns(spans: Spans, types: Sequence[str], renames: dict[str, str]) -> Ints:
    """Each span's place in `types`, by the user's name for its type, or the place after all."""

    def column(kind: str) -> int:
        name = meant_by(kind if renames.get(kind, OUTSIDE) == OUTSIDE else renames[kind], types)
        return len(types) if name is None else types.index(name)

    columns = {kind: column(kind) for kind in {*spans.types.tolist()}}
    return np.array([columns[kind] for kind in spans.types.tolist()], np.int64)
