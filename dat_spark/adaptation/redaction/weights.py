"""The weights of a word's features, for all corpora. benchmarks/redaction.py fits them.

Each pair is for a frozen model that reads words, and for one that reads sub-words.
"""

# On the corpora that the weights were fitted on, these hide about 3% of the other words.
THRESHOLDS = (0.11, 0.06)
WEIGHTS = {
    "bias": (-6.34, -6.26),
    "final": (4.37, 3.35),
    "best": (0.44, 3.16),
    "best_low": (-0.51, 1.16),
    "beside_capital": (-0.03, 0.95),
    "known_capital": (0.66, 1.0),
    "other_type": (0.0, 1.19),
    "beside": (1.12, 0.58),
    "capital": (0.68, 0.72),
    "repaired_capital": (0.33, -0.88),
    "rare": (0.35, -0.01),
    "mostly_capital": (0.44, 0.22),
    "unknown": (0.36, 0.19),
    "handle": (-0.18, -0.4),
    "unit": (-0.85, -1.39),
    "digits": (-1.68, -0.84),
}
