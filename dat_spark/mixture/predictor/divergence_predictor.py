"""Predict any model's score on unlabelled text, by a regression on divergences."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy.special import stdtrit

from dat_spark._util.arrays import Bools, Floats, Ints
from dat_spark.corpus.options import Style
from dat_spark.divergence.catalogue import MEASURES
from dat_spark.divergence.measuring import Measured, Unit
from dat_spark.divergence.profile import Sources
from dat_spark.errors import InputError
from dat_spark.io.location import PathLike
from dat_spark.io.stored import Format, Stored
from dat_spark.mixture.predictor.evidence import Evidence
from dat_spark.mixture.predictor.regression import (
    SETTINGS,
    Divergences,
    Features,
    Losses,
    Regression,
    Teachers,
    TuningMetric,
    best_settings,
    measure_of,
)
from dat_spark.mixture.scoring import Scores
from dat_spark.mixture.weights import distinct

FORMAT = Format("predictor", 2)
MIN_TARGETS = 4
CONFIDENCE = 0.9

_PLAIN_FIELDS = ("intercept", "full_marks", "margin", "most_unknown", "tokenisation", "facts")


class Chosen(NamedTuple):
    """For each of some texts."""

    weights: Floats
    scores: Floats
    margins: Floats
    """Half the width of the interval."""


@dataclass(frozen=True)
class Predictor:
    sources: Sources
    features: Features
    intercept: float
    coefficients: Mapping[str, Floats]
    candidates: Floats
    """The mixtures that were scored, as [mixture, source]. The choice is among them."""
    full_marks: float
    margin: float
    """Half the width of the interval."""
    most_unknown: float
    """The highest share of unknown words that a scored target had against its nearest source."""
    tokenisation: Style | None
    facts: dict[str, Any]

    @classmethod
    def fit(
        cls,
        scores: Scores,
        sources: Sources,
        measured: Measured,
        teachers: Teachers | None = None,
        metric: TuningMetric = "all",
        settings: int = SETTINGS,
        tokenisation: Style | None = None,
    ) -> Self:
        """`measured` has each scored target against the sources, which are those of `scores`."""
        teachers = teachers or {}
        require_enough_targets(len(scores.targets))
        rows = [measured.units[Unit(target)] for target in scores.targets]
        divergences = {name: values[rows] for name, values in measured.values.items()}
        self_trained = np.array([bool(teachers.get(name)) for name in sources.names])
        features = Features.of(self_trained, divergences)
        regression = Regression(scores, features, divergences, teachers)
        best = best_settings(regression, metric, settings)
        intercept, coefficients = regression.fit(best)

        each = zip(*map(regression.held_out, best), strict=True)
        losses = Losses.of(regression.scenarios, [np.mean(own, axis=0) for own in each])
        of_mean = Losses.of(regression.scenarios, regression.held_out(()))
        error = scores.full_marks * losses.squared_error**0.5
        facts = {
            "targets": list(scores.targets),
            "scores": len(scores.values),
            "best_features": sorted(best[0]),
            "held_out_error": error,
            "error_of_the_mean": scores.full_marks * of_mean.squared_error**0.5,
            "oracle_loss": scores.full_marks * losses.oracle_loss,
        }
        taken = filter(None, map(measure_of, coefficients))
        return cls(
            sources.select(sources.names, any(MEASURES[m].needs_language_model for m in taken)),
            features,
            intercept,
            coefficients,
            distinct(scores.weights),
            scores.full_marks,
            error * margin_per_error(len(scores.targets)),
            float(divergences["target_tokens_unknown"].min(axis=1).max()),
            tokenisation,
            facts,
        )

    def predict(self, divergences: Divergences, mixtures: Floats) -> Floats:
        """Scores as [target, mixture]. They are not clipped, so that their order holds."""
        shape = (len(next(iter(divergences.values()))), len(mixtures))
        total = np.full(shape, self.intercept)
        for name, coefficients in self.coefficients.items():
            of_targets = self.features.of_targets(name, divergences) * coefficients
            total += of_targets @ self.features.of_mixtures(name, mixtures).T
        return np.asarray(total * self.full_marks)

    @property
    def self_trained(self) -> Bools:
        return self.features.self_trained

    def choose(self, evidence: Evidence, tokens: Ints, candidates: Floats | None) -> Chosen:
        """The best of `candidates` for each text, by default of the mixtures that were scored."""
        candidates = self.candidates if candidates is None else candidates
        predicted = self.predict(evidence.divergences, candidates)
        best = candidates[predicted.argmax(axis=1)]
        return Chosen(best, predicted.max(axis=1), np.full(len(tokens), self.margin))

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        sources, tables = self.sources.to_stored()
        details = {
            "sources": sources,
            "self_trained": self.features.self_trained.tolist(),
            "floors": as_lists(self.features.floors),
            "coefficients": as_lists(self.coefficients),
            **{name: getattr(self, name) for name in _PLAIN_FIELDS},
        }
        weights = {f"weight_{source}": column for source, column in enumerate(self.candidates.T)}
        FORMAT.save(path, details, tables | {"candidates": pa.table(weights)}, overwrite)

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        details = stored.details
        return cls(
            sources=Sources.from_stored(details["sources"], stored.tables),
            features=Features(np.array(details["self_trained"]), as_arrays(details["floors"])),
            coefficients=as_arrays(details["coefficients"]),
            candidates=np.column_stack(stored.tables["candidates"].columns),
            **{name: details[name] for name in _PLAIN_FIELDS},
        )


def margin_per_error(targets: int) -> float:
    """Half of Student's interval for one more target, over the error on held-out targets."""
    return float(stdtrit(targets - 2, (1 + CONFIDENCE) / 2) * (1 + 1 / targets) ** 0.5)


def require_enough_targets(targets: int) -> None:
    if targets < MIN_TARGETS:
        raise InputError(
            f"a predictor needs scores on at least {MIN_TARGETS} target domains, and these are on "
            f"{targets}"
        )


def as_lists(arrays: Mapping[str, Floats]) -> dict[str, Any]:
    """For a manifest, which is JSON."""
    return {name: array.tolist() for name, array in arrays.items()}


def as_arrays(lists: Mapping[str, Any]) -> dict[str, Floats]:
    return {name: np.array(values) for name, values in lists.items()}
