"""A logistic regression over named features, and the fitted weights that ship in `weights/`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from dat_spark._util.arrays import Floats

# Each feature has a value for every candidate.
Features = Mapping[str, Any]

# A score says no more than this about its odds, however sure it is.
_LEAST_PROBABILITY = 0.02


@dataclass(frozen=True)
class Linear:
    """A model stores its own copy, so fitting the shipped weights again changes no saved model."""

    weights: dict[str, float]
    # The probability from which a candidate is taken, where these weights come with one.
    threshold: float = 0.5

    @classmethod
    def shipped(cls, file: str, name: str) -> Self:
        """Each file says how its sets were fitted."""
        text = (files(__package__) / "weights" / f"{file}.json").read_text(encoding="utf-8")
        return cls(**json.loads(text)["sets"][name])

    def probabilities(self, features: Features) -> Floats:
        matrix = np.array([features[name] for name in self.weights], float)
        return np.asarray(expit(np.array(list(self.weights.values())) @ matrix))


def log_odds(probabilities: Floats) -> Floats:
    return np.asarray(logit(probabilities.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)))
