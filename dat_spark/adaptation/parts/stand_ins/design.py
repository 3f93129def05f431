"""What kind of text a model of stand-ins is for, and the probability that a rewrite then needs."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from dat_spark._util.arrays import Bools, Floats, Ints, offsets_of
from dat_spark.adaptation.span_tagger.constants import Constants
from dat_spark.adaptation.span_tagger.examples import Examples
from dat_spark.adaptation.span_tagger.forms import OUTLINE
from dat_spark.corpus.encoded import Encoded

NEVER = np.inf

# The probabilities that two names' words differ in outline, at which form variety is 0 and 1.
_VARIETY = 0.5, 0.75
_COMMON_WORDS = 100


@dataclass(frozen=True)
class SourceSimilarity:
    """Does text read like the source? It does if it has nearly as many of its commonest words."""

    common_count: int
    common_share: float

    @classmethod
    def of(cls, text: Encoded, source_counts: Ints) -> Self:
        common_count = int(np.sort(source_counts)[-_COMMON_WORDS:][0])
        return cls(common_count, float((source_counts >= common_count)[text.ids].mean()))

    def measure(self, text: Encoded, source_counts: Ints) -> tuple[Ints, Ints]:
        """For each sentence: how many tokens are common, and how many neighbours a token has."""
        common_before = offsets_of((source_counts >= self.common_count)[text.ids])
        return np.diff(common_before[text.offsets]), np.diff(text.offsets) - 1

    def is_familiar(self, common: Ints, neighbours: Ints, share: float) -> Bools:
        return common > share * self.common_share * neighbours


@dataclass(frozen=True)
class Design:
    # What the span tagger finds: spans of names, or plain tags.
    finds: Literal["names", "tags"]
    labels: list[str]
    is_online: bool
    # Whether the span tagger, and the frozen model after it, is given the text in lower case.
    folds_case: bool
    similarity: SourceSimilarity
    form_variety: float

    def shown(self, text: Encoded) -> Encoded:
        if not self.folds_case:
            return text
        words = text.lower.dictionary_encode()
        return Encoded(words.dictionary, words.indices.to_numpy()[text.ids], text.offsets)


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
