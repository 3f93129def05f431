"""An estimate of F1 with no new labels: a regression on what a model says of its own answers.

A model is often wrong where it doubts its entities, nearly chose many others, or leaves rare words
unmarked. A frozen model alone can't see what it misses, but its adaptation can, and a second frozen
model sees still more. None sees that the user has another idea of a name, so intervals are wide.

Each sentence gives a row of `COUNTS`, and the features of any part of a sample are ratios of sums.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools, Floats
from dat_spark.adaptation.chain import Chain, predict
from dat_spark.adaptation.linear import Features, Linear
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.preparing import prepared
from dat_spark.adaptation.reading import Remembered
from dat_spark.adaptation.routing import predictions
from dat_spark.corpus.batch import Batch, needed_columns
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.spans import NO_SPANS
from dat_spark.corpus.text.labels import USUAL_NAMES, types_of, usual_type
from dat_spark.evaluation.estimate_counts import (
    COUNTS,
    counts_of,
    entities_of,
    without_scorers,
)
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.description import matching_members

# The usual names stand for all of a model's labels if they are this share of them.
_MOSTLY = 0.6
_FEWEST_ENTITIES, _MOST_LABELLED_SENTENCES = 10, 300
# The margins hold for samples of about this standard error, and widen for less certain ones.
_USUAL_ERROR, _RESAMPLES, _NORMAL_90 = 2.0, 50, 1.645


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
        """A row of `COUNTS` for each sentence. The sample's own labels are not read."""
        columns = [*needed_columns(sample.schema), *{"language"} & {*sample.column_names}]
        return self._counted(self.model, Batch(sample.select(columns)))

    def weights_name(self, totals: Floats) -> str | None:
        """Which regression fits what there is to go by."""
        count = dict(zip(COUNTS, totals, strict=True))
        is_of_use = self.reference is not None and self._types <= USUAL_NAMES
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
        count = dict(zip(COUNTS, np.atleast_2d(totals).T, strict=True))

        def f1(both: str, first: str, second: str) -> Floats:
            return np.asarray(2 * count[both] / np.maximum(count[first] + count[second], 1))

        expected = f1("plain_scores", "plain", "plain_all_scores")
        ones = np.ones(len(expected))
        return {
            "bias": ones,
            "expected": expected,
            "borne_out": expected * f1("borne_out", "plain", "unweighed"),
            "alone_expected": f1("alone_scores", "alone", "all_scores"),
            "agreement": f1("shared", "entities", "reference"),
            "alone_agreement": f1("alone_shared", "alone", "reference"),
            "capitals": count["capitals"] / np.maximum(count["name_words"], 1),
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
        if self._types <= USUAL_NAMES:
            return np.zeros(2)
        count = dict(zip(COUNTS, self._on_labels, strict=True))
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
        names = [kind for kind in kinds if kind in USUAL_NAMES]
        return frozenset(names if len(names) >= _MOSTLY * len(kinds) else kinds) or USUAL_NAMES

    @cached_property
    def _for_reference(self) -> Chain:
        return without_scorers(self.model)

    def _counted(self, model: Model, batch: Batch) -> Floats:
        counts, remembered = np.zeros((len(batch), len(COUNTS))), self.remembered
        remembered = Remembered() if remembered is None else remembered
        for rows, found, language, untagged in predictions(
            model, self.tagger, batch, None, remembered
        ):
            if not untagged:
                tagger = self.tagger.by_language.get(language or "", self.tagger)
                alone = model.for_language(language).unadapted
                own = predict(alone, found.batch, tagger, remembered)
                reference = NO_SPANS
                if self.reference:
                    reference = entities_of(self._for_reference, self.reference, found.batch)
                code = language or tagger.language
                counts[rows] = counts_of(found, own.entities, reference, self._types, code)
        return counts


@cache
def _shipped() -> Any:
    path = files("dat_spark.adaptation") / "weights" / "estimating.json"
    return json.loads(path.read_text(encoding="utf-8"))["sets"]
