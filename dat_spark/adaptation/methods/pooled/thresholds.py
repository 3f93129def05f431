"""The probability that a span needs in order to be rewritten."""

from dataclasses import dataclass

import numpy as np

from dat_spark._util.arrays import Bools, Floats, Ints
from dat_spark.adaptation.span_tagger.constants import Constants
from dat_spark.adaptation.span_tagger.examples import Examples
from dat_spark.adaptation.span_tagger.forms import OUTLINE

NEVER = np.inf

# The probabilities that two names' words differ in outline, at which form variety is 0 and 1.
_VARIETY = 0.5, 0.75


def log_odds(probabilities: Floats) -> Floats:
    """In base 10, and finite."""
    probabilities = np.clip(probabilities, 1e-9, 1 - 1e-9)
    return np.asarray(np.log10(probabilities / (1 - probabilities)))


def form_variety_of(examples: Examples) -> float:
    """From 0 to 1. Where the source's names take many forms, a new domain will bring yet others."""
    if not examples.has_spans or not len(examples.starts):
        return 0.0
    words = np.unique(examples.text.ids[examples.members[0]])
    shares = np.unique(examples.forms[words, OUTLINE], return_counts=True)[1] / len(words)
    return float(np.interp(1 - shares @ shares, _VARIETY, (0, 1)))


@dataclass(frozen=True)
class ThresholdRule:
    """`known_share` is the share of the target's names that the source has too."""

    constants: Constants
    min_confidence: float
    form_variety: float
    known_share: float = 0.0

    @property
    def for_capitals(self) -> float:
        return self.constants.capital_share * self.min_confidence

    def thresholds(self, is_familiar: Bools, is_new: Bools, counts: Ints | int = 1) -> Floats:
        """The span tagger underrates new words, above all frequent ones, in familiar text."""
        usual, constants = self.min_confidence, self.constants
        # A guess raises F1 only if its probability is above half that F1, which known names raise.
        floor = max(constants.min_share, self.known_share)
        lowest = usual * np.maximum(floor, constants.single_use_share / np.sqrt(counts))
        new = usual * (lowest / usual) ** self.form_variety
        odds = constants.unfamiliar_odds
        unfamiliar = odds * usual / (1 + (odds - 1) * usual)
        return np.where(is_familiar, np.where(is_new, new, usual), unfamiliar)
