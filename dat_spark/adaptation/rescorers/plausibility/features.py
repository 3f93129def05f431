"""What speaks for a span's being a name, in any language. Stored weights name these features."""

from collections.abc import Collection

import numpy as np
import pyarrow.compute as pc
from scipy.special import logit

from dat_spark._util.arrays import Bools, Floats, offsets_of
from dat_spark.adaptation.methods.repair.case_model import CaseModel
from dat_spark.adaptation.methods.repair.cases import (
    LOWER,
    OPENING,
    UNCASED,
    UPPER,
    CasedText,
    matching,
)
from dat_spark.adaptation.prediction.evidence import Evidence
from dat_spark.corpus.text.documents import edges_of
from dat_spark.corpus.text.labels import Span, SpanIndex, SpanScores
from dat_spark.corpus.text.units import HANDLE, HASHTAG

_LEAST = 0.02


def features_of(
    evidence: Evidence, scores: SpanScores, source: CaseModel, pooled_uses: Floats
) -> dict[str, Floats | Bools]:
    """A value for each span, by the feature's name."""
    documents, spans = evidence.documents, list(scores)
    batch, (firsts, stops) = documents.encoded, documents.token_ranges(spans)
    cased, lasts, lengths = CasedText.of(batch), stops - 1, stops - firsts

    def has(pattern: str) -> Bools:
        return np.asarray(matching(batch.words, pattern)[batch.ids])

    def total(values: Floats | Bools) -> Floats:
        passed = offsets_of(np.rint(values * 1024).astype(np.int64))
        return np.asarray((passed[stops] - passed[firsts]) / 1024)

    def in_view(number: int) -> Floats:
        found = evidence.views[number].scores
        return np.array([found.get(span, 0.0) for span in spans])

    counts = source.counts(cased.lower)[batch.ids]
    capital = source.capital_shares(cased.lower)[batch.ids]
    is_word, is_small = cased.cases != UNCASED, cased.cases == LOWER
    is_capital, is_mark = is_word & ~is_small, ~has(r"[\pL\pN]")
    is_common, words = is_word & (capital < 0.1), np.maximum(total(is_word), 1)
    has_case = (cased.share(is_capital & (cased.positions != OPENING)) > 0) & (
        cased.share(is_capital) < 0.6
    )
    shows_case = has_case[batch.sentences_of(firsts)] & (cased.positions[firsts] != OPENING)
    starts, ends = edges_of(spans)
    is_alone, odds = lengths == 1, log_odds(np.array(list(scores.values())))
    same_range, same_type, longer = _rivals(scores).T
    mean_capital = total(capital * is_word) / words - 0.5 * (total(is_word) > 0)
    like_a_name = (is_capital & ~is_common).astype(np.int64)
    is_short = pc.utf8_length(batch.words).to_numpy()[batch.ids] < 3
    uses = np.log1p(pooled_uses)
    return {
        "bias": np.ones(len(spans)),
        "log_odds": odds,
        "other_types": same_range,
        "other_edges": same_type,
        "longer_spans": longer,
        "in_repaired": in_view(-1),
        "unanimous": _among(spans, set(evidence.unanimous)),
        "one_token": is_alone,
        "long": total(is_word) > 3,
        "capital_in_source": mean_capital,
        "capital_in_source_alone": mean_capital * is_alone,
        "capital_in_source_unshown": mean_capital * ~shows_case,
        "common_first": is_common[firsts] & ~is_alone & is_capital[firsts],
        "common_last": is_common[lasts] & ~is_alone,
        "unknown": total(is_word & (counts == 0)) / words,
        "unknown_alone_unshown": is_alone & is_word[firsts] & (counts[firsts] == 0) & ~shows_case,
        "known_name": total(is_word & (counts > 2) & (capital > 0.8)) / words,
        "small_first": is_small[firsts] & has_case[batch.sentences_of(firsts)] & ~is_common[firsts],
        "small_last": is_small[lasts] & has_case[batch.sentences_of(firsts)],
        "capitals": is_alone & (cased.cases[firsts] == UPPER),
        "shows_case": shows_case & is_capital[firsts],
        "capital_before": batch.neighbours(like_a_name, -1, 0)[firsts] > 0,
        "capital_after": batch.neighbours(like_a_name, 1, 0)[lasts] > 0,
        "mark_at_edge": is_mark[firsts] | is_mark[lasts],
        "mark_inside": total(has(r"^[,:;|/()!?\x{22}]")) > 0,
        "digits": total(has(r"\d")) > 0,
        "hashtag": has(HASHTAG)[firsts],
        "handle": has(HANDLE)[firsts],
        "short": is_alone & is_word[firsts] & is_short[firsts],
        "inside_a_token": (starts != documents.starts[firsts]) | (ends != documents.ends[lasts]),
        "log_pooled_uses": uses,
        "log_pooled_uses_of_common": uses * (mean_capital < 0) * is_capital[firsts],
    }


def log_odds(scores: Floats) -> Floats:
    return np.asarray(logit(np.clip(scores, _LEAST, 1 - _LEAST)))


def _among(spans: list[Span], others: Collection[Span]) -> Bools:
    return np.array([span in others for span in spans], bool)


def _rivals(scores: SpanScores) -> Floats:
    """The summed scores of each span's other types, of its other edges, and of longer spans."""
    index, sums = SpanIndex(scores), np.zeros((len(scores), 3))
    for row, span in enumerate(scores):
        types = edges = longer = 0.0
        for other in index.overlapping(span.start, span.end):
            if other[:2] == span[:2]:
                types += scores[other] * (other != span)
            else:
                edges += scores[other] * (other.type == span.type)
                longer += scores[other] * (other.start <= span.start and span.end <= other.end)
        sums[row] = types, edges, longer
    return np.minimum(sums, 1)
