"""The weights of a name's features, for all corpora. benchmarks/plausibility.py fits them."""

# Which of a feature's weights holds. Models of sub-words and of words make different errors, and
# for the latter it matters whether much text has shown how words are written.
SUBWORDS, MUCH_TEXT, LITTLE_TEXT = range(3)
WEIGHTS = {
    "bias": (-0.63, -2.18, -0.93),
    "log_odds": (1.00, 0.49, 0.57),
    "other_types": (0.64, 1.92, 2.27),
    "other_edges": (0.58, 1.48, 1.28),
    "longer_spans": (-0.61, 0.53, 0.50),
    "in_repaired": (-0.03, 1.65, 1.29),
    "unanimous": (-0.15, 0.21, -0.10),
    "one_token": (-1.12, -1.04, -0.57),
    "long": (0.31, 0.00, -0.16),
    "capital_in_source": (0.84, 0.45, 1.02),
    "capital_in_source_alone": (0.91, 1.42, 0.41),
    "capital_in_source_unshown": (0.37, 0.55, 0.16),
    "common_first": (0.24, -0.09, -0.25),
    "common_last": (-0.35, -1.15, -0.44),
    "unknown": (-0.10, 0.22, -0.01),
    "unknown_alone_unshown": (0.11, -0.05, 0.57),
    "known_name": (0.38, 0.49, 0.04),
    "small_first": (-0.39, -1.00, -0.65),
    "small_last": (-0.22, -0.23, -0.10),
    "capitals": (0.25, -0.24, 0.22),
    "shows_case": (0.54, 0.60, 0.13),
    "capital_before": (-0.97, -0.87, -1.06),
    "capital_after": (-0.06, -0.57, -0.58),
    "mark_at_edge": (-1.19, -1.39, -1.20),
    "mark_inside": (-0.74, -1.76, -1.36),
    "digits": (-0.40, -1.40, -1.97),
    "hashtag": (0.67, 0.36, -0.36),
    "handle": (-0.51, -0.97, -0.96),
    "short": (-1.43, -0.99, -0.66),
    "inside_a_token": (-0.76, 0.05, -0.37),
    "log_pooled_uses": (0.46, 0.09, -0.16),
    "log_pooled_uses_of_common": (-0.07, 0.67, 0.30),
}
