"""The constants that decide a model's answers. Each model stores its own, so they never change."""

from dataclasses import dataclass

from dat_spark.adaptation.stored_constants import StoredConstants


@dataclass(frozen=True, kw_only=True)
class Constants(StoredConstants):
    # The format version whose rules clean the tokens and restore their case.
    revision: int = 2

    # How many uses each estimate of a word's case is worth to the next, more specific one.
    letters_count: float
    neighbour_count: float
    pair_count: float
    # What a use in the target's well-written sentences is worth, against one in the source.
    target_weight: float

    # The probability that a capital needs in order to be added, and to be taken away. A second,
    # surer view replaces the original where that is known to be useless.
    capital_probability: float
    sure_capital_probability: float
    small_probability: float
    # The original's weight, against 1 for the repaired view.
    original_weight: float
    # The original is useless where case is this likely to have been lost throughout the sentence.
    lost_probability: float

    # How many of the pooled uses the frozen model's answer on the sentence at hand is worth, and
    # the least share of the score that this answer keeps.
    own_count: float
    own_share: float
    # A span adds to the expected F1 if its probability is above about half that F1.
    threshold: float
    # What a rival's score counts towards that, as `Decoding` explains.
    rival_share: float


CURRENT = Constants(
    revision=3,
    letters_count=0.7,
    neighbour_count=6.0,
    pair_count=2.0,
    target_weight=2.0,
    capital_probability=0.3,
    sure_capital_probability=0.7,
    small_probability=0.3,
    original_weight=1.0,
    lost_probability=0.9,
    own_count=1.0,
    own_share=0.1,
    threshold=0.41,
    rival_share=0.25,
)
