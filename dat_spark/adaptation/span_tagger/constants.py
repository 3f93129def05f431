"""The constants of the pooled method. Each model stores its own, so its answers never change."""

from dataclasses import dataclass, replace

from dat_spark.adaptation.stored_constants import StoredConstants


@dataclass(frozen=True, kw_only=True)
class Constants(StoredConstants):
    # A neighbour that the source has less often than this counts only by its form.
    known_count: int
    # Nothing is pooled for a word that the source has this often.
    frequent_count: int

    # The span tagger reports no span that is less probable.
    min_probability: float
    # The most that one word adds to a state's log odds.
    max_score: float
    # The value of the feature that carries a word's pooled log odds, for each unit of them.
    odds_scale: float
    # The span tagger's neighbours on each side, with pooled odds and without.
    window: int
    online_window: int

    # Text is familiar if it has this share of the source's rate of its commonest words.
    familiar_share: float
    # In other text, a span's odds must be this many times higher.
    unfamiliar_odds: float
    # Shares of `min_confidence` that a new term needs: if it is met once, and at the least.
    single_use_share: float
    min_share: float
    # How much likelier pooling must make a plain tag than the sentence alone does.
    tag_margin: float

    # The share of `min_confidence` that a capital needs: one too few loses a name, and one too
    # many seldom makes one.
    capital_share: float
    # For capitals, the span tagger's log odds count this many times the language model's.
    capital_weight: float
    # Past these log10 odds for or against a capital, the language model is not asked.
    decisive_odds: float
    # An unknown word that matches is likelier an acronym than a name.
    acronym_pattern: str

    # In tokens.
    longest_stand_in: int
    # The language model chooses among stand-ins with this share of the best reliability.
    reliability_share: float


# Models of format version 1 store none, and have these. Never change them.
VERSION_1 = Constants(
    known_count=3,
    frequent_count=10,
    min_probability=0.05,
    max_score=12.0,
    odds_scale=0.7,
    window=1,
    online_window=2,
    familiar_share=0.75,
    unfamiliar_odds=9.0,
    single_use_share=0.5,
    min_share=0.12,
    tag_margin=0.4,
    capital_share=0.4,
    capital_weight=2.5,
    decisive_odds=2.0,
    acronym_pattern=r"^[b-df-hj-np-tv-xz]+$|\pN",
    longest_stand_in=8,
    reliability_share=0.95,
)
# What new models get.
CURRENT = replace(VERSION_1, reliability_share=1.0)
