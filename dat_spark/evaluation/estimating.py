"""An estimate of F1 with no new labels: a regression on what a model says of its own answers.

A model is often wrong where it doubts its entities, nearly chose many others, or leaves rare words
unmarked. A frozen model alone can't see what it misses, but its adaptation can, and a second frozen
model sees still more. None sees that the user has another idea of a name, so intervals are wide.

Each sentence gives a row of `_COUNTS`, and the features of any part of a sample are ratios of sums.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.resources import files
from itertools import takewhile
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools, Floats, covered
from dat_spark.adaptation.chain import Chain, Prediction
from dat_spark.adaptation.decoding import Decoder, best_of
from dat_spark.adaptation.linear import Features, Linear
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.part import Part, Scorer
from dat_spark.adaptation.preparing import prepared
from dat_spark.adaptation.reading import Remembered
from dat_spark.adaptation.routing import Routed, predictions
from dat_spark.corpus.batch import Batch, needed_columns
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.spans import NO_SPANS, Spans
from dat_spark.corpus.text.labels import OUTSIDE, types_of, usual_type
from dat_spark.corpus.text.languages import guesses
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.description import matching_members

# The weights were fitted on these types. They stand for a model's labels if they are most of them.
_NAMES, _MOSTLY = frozenset(["per", "loc", "org"]), 0.6
_FEWEST_ENTITIES, _MOST_LABELLED_SENTENCES = 10, 300
# What a frozen model's scores give by themselves, once they are averaged over the views.
_UNWEIGHED = Decoder(0.4)
# On Zipf's scale, on which 3 is once in a million words.
_RARE, _COMMON = 2.5, 5
# The margins hold for samples of about this standard error, and widen for less certain ones.
_USUAL_ERROR, _RESAMPLES, _NORMAL_90 = 2.0, 50, 1.645

_COUNTS = (
    # The model's entities, those with a confidence, and the sum of all spans' scores.
    *("entities", "rated", "all_scores"),
    # The same before labels had a say, and the sum of those entities' scores. Labels calibrate the
    # scores for text like their own, and so hide the doubts about any other.
    *("plain", "plain_scores", "plain_all_scores"),
    # The entities before any scorer ran, and those of the plain ones that they bear out.
    *("unweighed", "borne_out"),
    # The frozen model's own entities, and the model's scores of them.
    *("alone", "alone_scores"),
    # The reference's entities, and those that it shares with each side.
    *("reference", "shared", "alone_shared"),
    # The words of the entities: how common they are on Zipf's scale, and those with a capital.
    *("name_words", "commonness", "capitals"),
    # Rare words that are in no entity.
    "rare_words",
    *("gold", "right", "alone_right"),
)


class Estimate(NamedTuple):
    """From 0 to 100. `low` and `high` bound `f1`, and `standard_error` is that of the sample."""

    f1: float
    low: float
    high: float
    alone: float
    standard_error: float

    def measures(self) -> dict[str, float]:
        names = "estimated_f1", "estimated_f1_low", "estimated_f1_high", "estimated_f1_alone"
        return dict(zip(names, self, strict=False))


@dataclass(frozen=True)
class Estimator:
    """For a model and a frozen model that are `prepared`. It runs them on the driver."""

    model: Model
    tagger: Adapter
    reference: Adapter | None = None
    # Estimators that are given the same one, and the same sample, share the frozen models' answers.
    remembered: Remembered | None = None

    @classmethod
    def of(
        cls, model: Model, tagger: Adapter, reference: Adapter | None, rows: Dataset | None = None
    ) -> Self:
        tagger, (model,) = prepared(tagger, [model], rows)
        return cls(model, tagger, reference)

    def estimates(self, sample: pa.Table, parts: Mapping[str, Bools]) -> dict[str, Estimate]:
        """For each part of the sample's rows that has enough entities with a confidence."""
        if self.tagger.output != "spans" or not len(sample):
            return {}
        counts = self.counts(sample)
        found = {name: self._estimate(counts[rows]) for name, rows in parts.items()}
        return {name: estimate for name, estimate in found.items() if estimate}

    def estimate(self, sample: pa.Table) -> Estimate | None:
        return self.estimates(sample, {"": np.ones(len(sample), bool)}).get("")

    def counts(self, sample: pa.Table) -> Floats:
        """A row of `_COUNTS` for each sentence. The sample's own labels are not read."""
        columns = [*needed_columns(sample.schema), *{"language"} & {*sample.column_names}]
        return self._counted(self.model, Batch(sample.select(columns)))

    def weights_name(self, totals: Floats) -> str | None:
        """Which regression fits what there is to go by."""
        count = dict(zip(_COUNTS, totals, strict=True))
        is_of_use = self.reference is not None and self._types <= _NAMES
        has_reference = is_of_use and count["reference"] >= _FEWEST_ENTITIES
        if count["entities"] < _FEWEST_ENTITIES and not has_reference:
            return None
        if count["rated"] and any(own.scorers or own.members for own in self._each):
            name = "scores and reference" if has_reference else "scores"
        elif has_reference or count["rated"]:
            name = "reference alone" if has_reference else "no adaptation"
        else:
            return None
        return f"{'sub-words' if self._reads_subwords else 'words'}, {name}"

    def features(self, totals: Floats) -> Features:
        """Of sums of `counts`, which may be stacked."""
        count = dict(zip(_COUNTS, np.atleast_2d(totals).T, strict=True))

        def f1(both: str, first: str, second: str) -> Floats:
            return np.asarray(2 * count[both] / np.maximum(count[first] + count[second], 1))

        expected = f1("plain_scores", "plain", "plain_all_scores")
        ones, words = np.ones(len(expected)), np.maximum(count["name_words"], 1)
        return {
            "bias": ones,
            "expected": expected,
            "borne_out": expected * f1("borne_out", "plain", "unweighed"),
            "alone_expected": f1("alone_scores", "alone", "all_scores"),
            "agreement": f1("shared", "entities", "reference"),
            "alone_agreement": f1("alone_shared", "alone", "reference"),
            "commonness": count["commonness"] / words / _COMMON,
            "capitals": count["capitals"] / words,
            "rare_words": count["rare_words"] / (count["rare_words"] + count["entities"] + 3),
            "calibrated": ones * any(p.is_calibrated for own in self._each for p in own.scorers),
        }

    def _estimate(self, counts: Floats) -> Estimate | None:
        if (name := self.weights_name(totals := counts.sum(axis=0))) is None:
            return None
        f1, alone = np.clip(self._regressed(name, totals)[:, 0] + self._corrections(name), 0, 100)
        if not any(own.parts or own.members for own in self._each):
            alone = f1
        draws = np.random.default_rng(0).poisson(1, (_RESAMPLES, len(counts)))
        error = float(self._regressed(name, draws @ counts)[0].std())
        excess = _NORMAL_90**2 * max(error**2 - _USUAL_ERROR**2, 0)
        margin = np.sqrt(_shipped()[name]["margin"] ** 2 + excess)
        figures = f1, max(f1 - margin, 0), min(f1 + margin, 100), alone, error
        return Estimate(*np.round(figures, 2).tolist())

    def _regressed(self, name: str, totals: Floats) -> Floats:
        """A row for the adapted model, and one for the frozen model alone."""
        features, sides = self.features(totals), ("adapted", "alone")
        return 100 * np.array([Linear(_shipped()[name][s]).probabilities(features) for s in sides])

    def _corrections(self, name: str) -> Floats:
        """For types that the weights never saw: how far they err on the model's own labels."""
        if self._types <= _NAMES:
            return np.zeros(2)
        count = dict(zip(_COUNTS, self._on_labels, strict=True))
        sides = ("right", "entities"), ("alone_right", "alone")
        true = [200 * count[right] / max(count[found] + count["gold"], 1) for right, found in sides]
        return np.asarray(true - self._regressed(name, self._on_labels)[:, 0])

    @cached_property
    def _on_labels(self) -> Floats:
        assert self._labels is not None
        rows = Batch(self._labels[:_MOST_LABELLED_SENTENCES])
        return np.asarray(self._counted(self.model.held_out(), rows).sum(axis=0))

    @cached_property
    def _each(self) -> list[Model]:
        return [*self.model.by_language.values()] or [self.model]

    @cached_property
    def _reads_subwords(self) -> bool:
        members = self.tagger.by_language or self.tagger.members
        names = (
            None if self.tagger.by_language else matching_members(self.model.frozen, self.tagger)
        )
        return any(members[name].reads_subwords for name in names or members)

    @cached_property
    def _labels(self) -> pa.Table | None:
        return next((m.labels for m in (self.model, *self._each) if m.labels is not None), None)

    @cached_property
    def _types(self) -> frozenset[str]:
        """Those that count, by their usual names."""
        labels = [] if self._labels is None else self._labels["labels"].to_pylist()
        kinds = [usual_type(kind) for own in labels for kind in types_of(own)]
        names = [kind for kind in kinds if kind in _NAMES]
        return frozenset(names if len(names) >= _MOSTLY * len(kinds) else kinds) or _NAMES

    @cached_property
    def _for_reference(self) -> Chain:
        """The reference reads the same repaired text, and nothing weighs its answers."""

        def kept(part: Part) -> Part | None:
            return None if isinstance(part, Scorer) else part

        plain = {"frozen": (), "members": (), "voting": None, "decoder": _UNWEIGHED}
        return self.model.changed(kept).in_each_language(lambda own: replace(own, **plain))  # type: ignore[arg-type]

    def _counted(self, model: Model, batch: Batch) -> Floats:
        counts, remembered = np.zeros((len(batch), len(_COUNTS))), self.remembered
        remembered = Remembered() if remembered is None else remembered
        for rows, found, language, untagged in predictions(
            model, self.tagger, batch, None, remembered
        ):
            if not untagged:
                tagger = self.tagger.by_language.get(language or "", self.tagger)
                alone = model.for_language(language).unadapted
                ((_, own, _, _),) = predictions(alone, tagger, found.batch, None, remembered)
                counts[rows] = self._compared(found, own, language or tagger.language)
        return counts

    def _compared(self, found: Prediction, own: Prediction, language: str | None) -> Floats:
        batch, renames = found.batch, found.chain.renames

        def counted(spans: Spans, names: Mapping[str, str] = {}) -> Spans:
            kinds = {kind: usual_type(names.get(kind, kind)) for kind in set(spans.types.tolist())}
            return spans.renamed({k: u if u in self._types else OUTSIDE for k, u in kinds.items()})

        entities, spans = counted(found.entities), counted(found.spans)
        alone, reference = counted(own.entities, renames), [NO_SPANS]
        steps = found.steps["views"], _before_labels(found)
        unweighed, plain = (counted(best_of(_UNWEIGHED.passing(s), batch), renames) for s in steps)
        plain_spans, evidence = counted(steps[1], renames), found.evidence
        # The frozen model may have no scores: of the user's types, of a student's rows, or at all.
        if not (self._types <= _NAMES and evidence.draft is None and evidence.has_probabilities):
            unweighed, plain, plain_spans = entities, entities, spans
        for each in (
            predictions(self._for_reference, self.reference, batch) if self.reference else ()
        ):
            reference.append(_moved(counted(each.prediction.entities), each, batch))
        theirs = Spans.joined(reference)
        gold = counted(batch.marked()) if "labels" in batch.rows.column_names else NO_SPANS

        def sums(of: Spans, values: Floats | Bools | None = None) -> Floats:
            return np.bincount(batch.rows_of(of), values, len(batch)).astype(float)

        is_marked, is_name = (
            covered(*batch.token_ranges(each), len(batch.starts))
            for each in (found.entities, entities)
        )
        words, ids = batch.tokens.words.to_pylist(), batch.tokens.ids
        commonness = _commonness(words, language or guesses(batch.text)[0].language)[ids]
        is_word, is_title = (
            np.array([*map(test, words)])[ids] for test in (str.isalpha, str.istitle)
        )
        rows = batch.tokens.sentences_of(np.arange(len(ids)))
        by_token = is_name, is_name * commonness, is_name & is_title
        is_rated = np.array([each is not None for each in found.confidences], bool)
        columns = [
            *(sums(entities), sums(found.entities, is_rated), sums(spans, spans.scores)),
            *(sums(plain), sums(plain, plain_spans.scores_of(plain))),
            sums(plain_spans, plain_spans.scores),
            *(sums(unweighed), sums(plain, unweighed.holds(plain))),
            *(sums(alone), sums(alone, spans.scores_of(alone))),
            *(sums(theirs), *(sums(side, theirs.holds(side)) for side in (entities, alone))),
            *(np.bincount(rows, values, len(batch)) for values in by_token),
            batch.tokens.sums(is_word & (commonness < _RARE) & ~is_marked),
            *(sums(gold), *(sums(side, gold.holds(side)) for side in (entities, alone))),
        ]
        return np.column_stack(columns)


def _moved(spans: Spans, routed: Routed, batch: Batch) -> Spans:
    """From the characters of some rows as a batch of their own, to those of the whole batch."""
    own = routed.prediction.batch
    shifts = (batch.origins[routed.rows] - own.origins)[own.rows_of(spans)]
    return Spans.of(spans.starts + shifts, spans.ends + shifts, spans.types, spans.scores)


def _before_labels(found: Prediction) -> Spans:
    calibrated = {part.name for part in found.chain.scorers if part.is_calibrated}
    return found.steps[[*takewhile(lambda name: name not in calibrated, found.steps)][-1]]


def _commonness(words: list[str], language: str) -> Floats:
    """On Zipf's scale. In a language that has no list, each word is taken to be like a name."""
    from wordfreq import available_languages, get_frequency_dict

    if language not in available_languages():
        return np.full(len(words), (_RARE + _COMMON) / 2)
    known = get_frequency_dict(language)
    frequencies = np.array([known.get(word.casefold(), 1e-9) for word in words], float)
    return np.asarray(np.minimum(np.log10(frequencies) + 9, _COMMON))


@cache
def _shipped() -> Any:
    path = files("dat_spark.adaptation") / "weights" / "estimating.json"
    return json.loads(path.read_text(encoding="utf-8"))["sets"]
