"""Pull each use of a name towards the answers on all its uses, and weigh it by how it is written.

The weighing knows no word, and so holds in any language. It leaves alone the types that are not
names, such as dates, a script with no capitals, and a frozen model of tokens that only votes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dat_spark._util.arrays import Bools, Floats, Ints, hash_strings, places_of
from dat_spark._util.hash_table import Keys, mix, padded
from dat_spark.adaptation.casing import LOWER, OPENING, UNCASED, UPPER, CasedText
from dat_spark.adaptation.linear import Features, Linear, log_odds
from dat_spark.adaptation.part import Evidence, Scorer
from dat_spark.adaptation.parts.repair.case_model import CaseModel
from dat_spark.adaptation.phrases import Names, name_keys
from dat_spark.adaptation.reading import VOTE_SHARE
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.labels import OUTSIDE
from dat_spark.corpus.text.words import Word

# The source gives a common word a capital less often than the first, and a name more often than
# the second.
_COMMON_SHARE, _NAME_SHARE = 0.1, 0.8
# A sentence with capitals on more of its words than this shows nothing by them.
_HEADLINE_SHARE = 0.6

# The expected uses of a name as each type or as O, in whole `STEP`s so that they add exactly.
# `Will` is pooled apart from `will`.
POOL = pa.schema(
    {"key": pa.int64(), "capital": pa.bool_(), "type": pa.string(), "count": pa.int64()}
)
STEP = 2.0**-10


@dataclass(frozen=True)
class Plausibility:
    source: CaseModel
    # The types that are names.
    types: list[str]
    linear: Linear

    @property
    def weighs_votes(self) -> bool:
        """Whether it is for a frozen model that gives only the spans that it has chosen."""
        return "votes" in self.linear.weights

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
        return (_votes(evidence, spans) if self.weighs_votes else {}) | {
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


def _votes(evidence: Evidence, spans: Spans) -> dict[str, Any]:
    """In which of the views that have a say the frozen model chose each span."""
    rows = evidence.batch.rows_of(spans)
    weights = np.array([answer.view.weights[rows] for answer in evidence.answers])
    votes = weights * [answer.chosen.holds(spans) for answer in evidence.answers]
    share = votes.sum(axis=0) / np.maximum(weights.sum(axis=0), 1)
    return {
        "votes": share,
        "doubt": (share - evidence.average.scores_of(spans)) / (1 - VOTE_SHARE),
        "vote_as_written": votes[0],
        "vote_as_repaired": votes[-1],
        "read_twice": weights.sum(axis=0) > 1,
        "read_as_written": weights[0],
    }


class Uses(NamedTuple):
    """Of names in a batch. Their `ranges` have no type."""

    ranges: Spans
    names: Ints
    has_capital: Bools

    @classmethod
    def of(cls, names: Names, batch: Batch, capitals: Bools, spans: Spans, keys: Ints) -> Self:
        """Those on our tokens, and those of the spans, whose edges may lie inside a token."""
        (firsts, stops, found), rows = names.uses(batch.tokens), names.keys.rows_of(keys)
        known = spans[rows < len(names.keys)]
        tokens = batch.token_ranges(known)[0]
        has_capital, inner = capitals[tokens], np.flatnonzero(known.starts != batch.starts[tokens])
        has_capital[inner] = [batch.text[start].isupper() for start in known.starts[inner]]
        on_tokens = batch.starts[firsts], batch.ends[stops - 1], found, capitals[firsts]
        of_spans = known.starts, known.ends, rows[rows < len(names.keys)], has_capital
        uses = np.concatenate([on_tokens, of_spans], axis=1, dtype=np.int64)
        starts, ends, found, flags = uses[
            :, np.unique(uses[0] << 32 | uses[1], return_index=True)[1]
        ]
        return cls(
            Spans(starts, ends, np.full(len(ends), ""), np.zeros(len(ends))), found, flags > 0
        )

    def alone(self, spans: Spans) -> Floats:
        """For each, the probability that its characters are no part of a longer name."""
        pairs = self.ranges.overlaps(spans)
        return np.maximum(1 - pairs.totals(spans.scores[pairs.theirs] * pairs.is_around), 0)


class _Index(NamedTuple):
    """A form is 2 * a name's number, + 1 with a capital. Its types start at row `firsts[form]`."""

    names: Names
    uses: Floats
    firsts: Ints
    types: NDArray[np.str_]
    counts: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Pool(Scorer):
    name = "pool"

    pool: pa.Table
    plausibility: Plausibility | None = None
    # How many of the pooled uses the frozen model's answer on the sentence at hand is worth, and
    # the least share of the score that this answer keeps.
    own_count: float = 1.0
    own_share: float = 0.1

    @property
    def is_calibrated(self) -> bool:  # type: ignore[override]
        return self.plausibility is not None and self.plausibility.weighs_votes

    def rescore(self, evidence: Evidence, spans: Spans) -> Spans:
        if not evidence.total_weights.any():
            return spans
        spans = self.voted(evidence, spans)
        if self.plausibility is None or not (evidence.has_probabilities or self.is_calibrated):
            return spans
        if not (is_name := spans.is_of(self.plausibility.types)).any():
            return spans
        names, scores = spans[is_name], spans.scores.copy()
        features = self.plausibility.features(evidence, names, self.uses_of(evidence.batch, names))
        scores[is_name] = self.plausibility.linear.probabilities(features)
        return spans.scored(scores)

    def voted(self, evidence: Evidence, spans: Spans) -> Spans:
        batch, index = evidence.batch, self._index
        uses = Uses.of(index.names, batch, evidence.capitals, spans, name_keys(batch, spans))
        forms = 2 * uses.names + uses.has_capital
        is_read = evidence.total_weights[batch.rows_of(uses.ranges)] > 0
        entries, owners = places_of(index.firsts[forms], index.firsts[forms + is_read])
        if not len(entries):
            return spans
        totals = index.uses[forms[owners]]
        weights = np.minimum(totals / (totals + self.own_count), 1 - self.own_share)
        shares = uses.alone(spans)[owners] * index.counts[entries] / totals
        voted = Spans(
            uses.ranges.starts[owners], uses.ranges.ends[owners], index.types[entries], shares
        )
        scores = (1 - weights) * spans.scores_of(voted) + weights * shares
        return spans.updated(Spans.of(voted.starts, voted.ends, voted.types, scores))

    def uses_of(self, batch: Batch, spans: Spans) -> Floats:
        """How often each span's text is of its type. One that is not pooled has the use at hand."""
        keys, counts = self._by_type
        rows = keys.rows_of(mix(name_keys(batch, spans), hash_strings(spans.types.tolist())))
        return np.where(rows < len(keys), counts[rows], spans.scores)

    def types(self, given: set[str]) -> set[str]:
        return given | {*self.pool["type"].unique().to_pylist()}

    def for_another_tagger(self) -> None:
        return None

    @cached_property
    def _index(self) -> _Index:
        keys, numbers = np.unique(self.pool["key"], return_inverse=True)
        forms = 2 * numbers + np.array(self.pool["capital"], np.int64)
        counts, types = (
            self.pool["count"].to_numpy() * STEP,
            np.array(self.pool["type"].to_pylist(), str),
        )
        named = np.flatnonzero(types != OUTSIDE)
        named = named[np.argsort(forms[named], kind="stable")]
        firsts = np.searchsorted(forms[named], np.arange(2 * len(keys) + 1))
        totals = np.bincount(forms, counts, 2 * len(keys)).astype(float)
        return _Index(Names(keys), totals, firsts, types[named], counts[named])

    @cached_property
    def _by_type(self) -> tuple[Keys, Floats]:
        pairs = mix(np.array(self.pool["key"]), hash_strings(self.pool["type"]))
        keys, numbers = np.unique(pairs, return_inverse=True)
        return Keys(keys), padded(STEP * np.bincount(numbers, self.pool["count"]))
