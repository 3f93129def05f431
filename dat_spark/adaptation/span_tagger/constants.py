"""The constants of the pooled method. Each model stores its own, so its answers never change."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Constants:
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
