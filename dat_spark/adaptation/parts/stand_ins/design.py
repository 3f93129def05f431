"""What a model of stand-ins is for, its constants, and the probability that a rewrite needs."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from dat_spark._util.arrays import Bools, Floats, Ints
from dat_spark.corpus.encoded import Encoded

NEVER = np.inf


@dataclass(frozen=True, kw_only=True)
class Constants:
    """Each model stores its own, so that tuning one changes no saved model."""

    # A neighbour that the source has less often than this counts only by its form.
    known_count: int = 3
    # Nothing is pooled for a word that the source has this often.
    frequent_count: int = 10

    # The span tagger reports no span that is less probable.
    min_probability: float = 0.05
    # The most that one word adds to a state's log odds.
    max_score: float = 12.0
    # The value of the feature that carries a word's pooled log odds, for each unit of them.
    odds_scale: float = 0.7
    # The span tagger's neighbours on each side, with pooled odds and without.
    window: int = 1
    online_window: int = 2

    # Text is familiar if it has this share of the source's rate of its commonest words.
    familiar_share: float = 0.75
    # In other text, a span's odds must be this many times higher.
    unfamiliar_odds: float = 9.0
    # Shares of `min_confidence` that a new term needs: if it is met once, and at the least.
    single_use_share: float = 0.5
    min_share: float = 0.12
    # How much likelier pooling must make a plain tag than the sentence alone does.
    tag_margin: float = 0.4

    # In tokens.
    longest_stand_in: int = 8
    # The language model chooses among stand-ins with this share of the best reliability.
    reliability_share: float = 1.0


CURRENT = Constants()


@dataclass(frozen=True, kw_only=True)
class Design:
    """All that is settled from the source and the settings, before anything is fitted."""

    # What the span tagger finds: spans of names, or plain tags.
    finds: Literal["names", "tags"]
    labels: list[str]
    is_online: bool
    # Whether the span tagger, and the frozen model after it, is given the text in lower case.
    folds_case: bool
    # A word is common if the source has it this often. Such words are this share of its tokens.
    common_count: int
    common_share: float
    # From 0 to 1. Where the source's names take many forms, a new domain will bring yet others.
    form_variety: float
    min_confidence: float
    constants: Constants

    def shown(self, text: Encoded) -> Encoded:
        if not self.folds_case:
            return text
        words = text.lower.dictionary_encode()
        return Encoded(words.dictionary, words.indices.to_numpy()[text.ids], text.offsets)

    def surroundings(self, text: Encoded, source_counts: Ints) -> tuple[Ints, Ints]:
        """For each sentence: how many tokens are common, and how many neighbours a token has."""
        return text.sums((source_counts >= self.common_count)[text.ids]), text.lengths - 1

    def is_familiar(self, common: Ints, neighbours: Ints) -> Bools:
        """Text reads like the source if it has nearly as many of the source's common words."""
        return common > self.constants.familiar_share * self.common_share * neighbours

    def thresholds(
        self, is_familiar: Bools, is_new: Bools, counts: Ints | int = 1, known_share: float = 0.0
    ) -> Floats:
        """The span tagger underrates new words, above all frequent ones, in familiar text.

        `known_share` is the share of the target's names that the source has too.
        """
        usual, constants = self.min_confidence, self.constants
        # A guess raises F1 only if its probability is above half that F1, which known names raise.
        floor = max(constants.min_share, known_share)
        lowest = usual * np.maximum(floor, constants.single_use_share / np.sqrt(counts))
        new = usual * (lowest / usual) ** self.form_variety
        odds = constants.unfamiliar_odds
        unfamiliar = odds * usual / (1 + (odds - 1) * usual)
        return np.where(is_familiar, np.where(is_new, new, usual), unfamiliar)
