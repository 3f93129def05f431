"""A handle, link, address or hashtag is a unit of its own, which swallows no word beside it."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from dat_spark._util.arrays import covered, offsets_of
from dat_spark.adaptation.part import Evidence, Scorer
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.labels import Span
from dat_spark.corpus.text.words import UNITS, Word

_WORD, _UNIT, _CLUTTER = range(3)


@dataclass(frozen=True, eq=False, repr=False)
class Units(Scorer):
    """Cuts spans where they run into a unit, or into what the repaired view leaves out."""

    name = "units"

    # The share of its score that a word keeps if the name may have begun with the handle before it.
    share_after_a_unit: float = 0.5

    def rescore(self, evidence: Evidence, spans: Spans) -> Spans:
        batch, view = evidence.batch, evidence.rewriting.last
        firsts, stops = batch.token_ranges(spans)
        if not (stops - firsts > 1).any():
            return spans
        # A token that the view drops is clutter. `#xe9` in the escape `&#xe9;` is no hashtag.
        kinds = np.where(covered(view.starts, view.stops, len(batch.starts)), _WORD, _CLUTTER)
        whole = view.starts[view.stops - view.starts == 1]
        kinds[whole] = _UNIT * batch.tokens.has(*UNITS)[whole]
        others = offsets_of(kinds > _WORD)
        if not (is_cut := (others[stops] > others[firsts]) & (stops - firsts > 1)).any():
            return spans
        is_word, parts = batch.tokens.has(Word.LETTER, Word.DIGIT), []
        in_last = evidence.answers[-1].spans
        ranges = firsts[is_cut].tolist(), stops[is_cut].tolist()
        for ((start, end, kind), score), first, stop in zip(
            spans[is_cut].items(), *ranges, strict=True
        ):
            tokens = [token for token in range(first, stop) if kinds[token] != _CLUTTER]
            # Each unit is a piece by itself, and so is each run of words.
            runs = groupby(tokens, lambda token: token if kinds[token] == _UNIT else -1)
            for piece in filter(None, ([t for t in run if is_word[t]] for _, run in runs)):
                part = Span(
                    max(batch.starts[piece[0]], start), min(batch.ends[piece[-1]], end), kind
                )
                own, before = score, kinds[first : piece[0]].tolist()
                if kinds[piece[0]] == _WORD and _UNIT in before:
                    own *= self.share_after_a_unit
                elif _CLUTTER in before:
                    # `Sorry` in `@347555 Sorry` is a name only if it looks like one by itself.
                    own = min(score, in_last.score_of(part))
                parts.append((*part, own))
        spans = Spans.joined([spans[~is_cut], Spans.listed(parts, np.add)], np.add)
        return spans.scored(np.minimum(spans.scores, 1))[spans.scores > 0]
