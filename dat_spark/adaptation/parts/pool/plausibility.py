"""Weigh each name by its scores, its rivals, its pooled uses, and how its words are written.

It knows no word, and so holds in any language. It leaves alone the types that are not names, such
as dates, a script with no capitals, and a frozen model that only votes.
"""

from dataclasses import dataclass

import numpy as np

from dat_spark._util.arrays import Floats, places_of
from dat_spark.adaptation.casing import LOWER, OPENING, UNCASED, UPPER, CasedText
from dat_spark.adaptation.linear import Features, Linear, log_odds
from dat_spark.adaptation.part import Evidence
from dat_spark.adaptation.parts.repair.case_model import CaseModel
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.words import Word

# The source gives a common word a capital less often than the first, and a name more often than
# the second.
_COMMON_SHARE, _NAME_SHARE = 0.1, 0.8
# A sentence with capitals on more of its words than this shows nothing by them.
_HEADLINE_SHARE = 0.6


@dataclass(frozen=True)
class Plausibility:
    source: CaseModel
    # The types that are names.
    types: list[str]
    linear: Linear

    def features(self, evidence: Evidence, spans: Spans, pooled_uses: Floats) -> Features:
        """Stored weights name these, so a feature's meaning never changes."""
        batch, text = evidence.batch, evidence.batch.tokens
        cased, (firsts, stops) = CasedText.of(text), batch.token_ranges(spans)
        counts = self.source.counts(text)[text.ids]
        capital = 1 - self.source.case_shares(text)[text.ids, LOWER]
        is_word, is_small = cased.cases != UNCASED, cased.cases == LOWER
        is_capital, is_common = is_word & ~is_small, is_word & (capital < _COMMON_SHARE)
        is_unknown, like_a_name = is_word & (counts == 0), is_capital & ~is_common
        is_mark, is_inner = ~text.has(Word.LETTER, Word.DIGIT), cased.positions != OPENING

        tokens, owners = places_of(firsts, stops)
        by_token = [
            is_word,
            capital * is_word,
            is_unknown,
            text.has(Word.DIGIT),
            text.has(Word.SEPARATOR),
        ]
        by_token.append(is_word & (counts > 2) & (capital > _NAME_SHARE))
        words, capitals, unknown, digits, separators, known_names = (
            np.bincount(owners, values[tokens], len(spans)) for values in by_token
        )
        divisor, lasts, is_alone = np.maximum(words, 1), stops - 1, stops - firsts == 1
        mean_capital, uses = capitals / divisor - 0.5 * (words > 0), np.log1p(pooled_uses)
        has_case = (text.sums(is_capital & is_inner) > 0) & (
            cased.share(is_capital) < _HEADLINE_SHARE
        )
        has_case = has_case[text.sentences_of(firsts)]
        shows_case = has_case & is_inner[firsts]

        pairs = spans.overlaps(spans)
        rivals = spans.scores[pairs.theirs] * (pairs.mine != pairs.theirs)
        return {
            "bias": np.ones(len(spans)),
            "log_odds": log_odds(spans.scores),
            "other_types": np.minimum(pairs.totals(rivals * pairs.has_same_range), 1),
            "other_edges": np.minimum(pairs.totals(rivals * pairs.has_same_type), 1),
            "longer_spans": np.minimum(pairs.totals(rivals * pairs.is_around), 1),
            "in_repaired": evidence.answers[-1].spans.scores_of(spans),
            "unanimous": evidence.unanimous.holds(spans),
            "one_token": is_alone,
            "long": words > 3,
            "capital_in_source": mean_capital,
            "capital_in_source_alone": mean_capital * is_alone,
            "capital_in_source_unshown": mean_capital * ~shows_case,
            "common_first": (is_common & is_capital)[firsts] & ~is_alone,
            "common_last": is_common[lasts] & ~is_alone,
            "unknown": unknown / divisor,
            "unknown_alone_unshown": is_alone & is_unknown[firsts] & ~shows_case,
            "known_name": known_names / divisor,
            "small_first": (is_small & ~is_common)[firsts] & has_case,
            "small_last": is_small[lasts] & has_case,
            "capitals": is_alone & (cased.cases[firsts] == UPPER),
            "shows_case": shows_case & is_capital[firsts],
            "capital_before": text.neighbours(like_a_name, -1)[firsts],
            "capital_after": text.neighbours(like_a_name, 1)[lasts],
            "mark_at_edge": is_mark[firsts] | is_mark[lasts],
            "mark_inside": separators > 0,
            "digits": digits > 0,
            "hashtag": text.has(Word.HASHTAG)[firsts],
            "handle": text.has(Word.HANDLE)[firsts],
            "short": is_alone & is_word[firsts] & (text.by_token(len)[firsts] < 3),
            "inside_a_token": (spans.starts != batch.starts[firsts])
            | (spans.ends != batch.ends[lasts]),
            "log_pooled_uses": uses,
            "log_pooled_uses_of_common": uses * (mean_capital < 0) * is_capital[firsts],
        }
