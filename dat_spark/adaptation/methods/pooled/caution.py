"""How sure the reader must be of a span before it is rewritten."""

from dataclasses import dataclass

import numpy as np

from dat_spark._util.arrays import Bools, Floats, Ints
from dat_spark.adaptation.methods.pooled.examples import Examples
from dat_spark.adaptation.methods.pooled.forms import OUTLINE

NEVER = np.inf

# The share of `min_confidence` that a capital needs: one too few loses a name, and one too many
# seldom makes one.
CAPITALS = 0.4

# In text that does not read like the source, the reader's odds must be this much higher.
_STRANGE_ODDS = 9
# Shares of `min_confidence`: for a term that is met once, and for any term.
_ONCE, _BOLDEST = 0.5, 0.12
# Boldness sets in, and is whole, at these chances that two names' words differ in outline.
_VARIETY = 0.5, 0.75


def _raised(chances: float, factor: float) -> Floats:
    """Chances whose odds are higher by this factor."""
    return np.asarray(factor * chances / (1 + (factor - 1) * chances))


def log_odds(chances: Floats) -> Floats:
    """In base 10, and finite."""
    chances = np.clip(chances, 1e-9, 1 - 1e-9)
    return np.asarray(np.log10(chances / (1 - chances)))


def boldness_of(examples: Examples) -> float:
    """From 0 to 1. Where the source's names take many forms, a new domain will bring yet others."""
    if not examples.has_spans or not len(examples.starts):
        return 0.0
    words = np.unique(examples.text.ids[examples.members[0]])
    shares = np.unique(examples.forms[words, OUTLINE], return_counts=True)[1] / len(words)
    return float(np.interp(1 - shares @ shares, _VARIETY, (0, 1)))


@dataclass(frozen=True)
class Caution:
    """`known_share` is the share of the target's names that the source has too."""

    min_confidence: float
    boldness: float
    known_share: float = 0.0

    def thresholds(self, is_familiar: Bools, is_new: Bools, counts: Ints | int = 1) -> Floats:
        """The reader underrates terms: new words, above all frequent ones, in familiar text."""
        usual = self.min_confidence
        # A guess raises F1 only if its chance is above half of that F1, which known names keep up.
        bold = usual * np.maximum(max(_BOLDEST, self.known_share), _ONCE / np.sqrt(counts))
        term = usual * (bold / usual) ** self.boldness
        return np.where(is_familiar, np.where(is_new, term, usual), _raised(usual, _STRANGE_ODDS))
