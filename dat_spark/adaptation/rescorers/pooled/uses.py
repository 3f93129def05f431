"""The uses of phrases in a batch. A phrase is its characters in lower case, with no spaces.

So `#NewYork` and `New York` are one phrase, and a text needs no spaces between its words.
"""

from collections.abc import Collection
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Floats, Ints
from dat_spark._util.jit import jit
from dat_spark.adaptation.phrases import Phrases
from dat_spark.adaptation.views import View
from dat_spark.corpus.text.documents import Documents, edges_of
from dat_spark.corpus.text.labels import Span, SpanScores

# The expected uses of a phrase as each type or as O, in whole `UNIT`s so that they add exactly.
POOL = pa.schema(
    [("phrase", pa.string()), ("capital", pa.bool_()), ("type", pa.string()), ("count", pa.int64())]
)
UNIT = 2.0**-10
LONGEST = 8

# The mark of a hashtag, the sign that scans have for a hyphen at a line's end, and the soft hyphen.
_IGNORED = "#\xac\xad"


class Uses(NamedTuple):
    """Use i is the characters `starts[i]:ends[i]`, and is of the phrase numbered `phrases[i]`."""

    starts: Ints
    ends: Ints
    phrases: Ints
    has_capital: Ints

    def where(self, is_kept: Bools) -> "Uses":
        return Uses(*(column[is_kept] for column in self))

    def alone(self, scores: SpanScores) -> Floats:
        """For each, the probability that its characters are no part of a longer name."""
        ordered = sorted(scores)
        values = np.fromiter(map(scores.__getitem__, ordered), float, len(ordered))
        starts, ends = edges_of(ordered)
        reaches = np.maximum.accumulate(ends)
        return np.maximum(1 - _longer(self.starts, self.ends, starts, ends, reaches, values), 0)


class PhraseFinder:
    def __init__(self, phrases: pa.Array) -> None:
        self._phrases = Phrases(phrases, LONGEST, "")

    def uses(self, documents: Documents, capitals: Bools, scores: SpanScores) -> Uses:
        """Those that lie on our tokens, and those that the frozen model has cut otherwise."""
        text = documents.encoded
        rows, firsts, stops, phrases = self._phrases.find(text, _folded(text.words))
        firsts, stops = firsts + text.offsets[rows], stops + text.offsets[rows]
        on_tokens = documents.starts[firsts], documents.ends[stops - 1], phrases, capitals[firsts]

        cut, others = _off_tokens(documents, scores), []
        known = self._phrases.rows_of(phrases_of(documents, cut)).tolist() if cut else []
        tokens = documents.token_ranges(cut)[0].tolist()
        for (start, end, _), phrase, token in zip(cut, known, tokens, strict=True):
            if phrase >= 0:
                is_first = start == documents.starts[token]
                has_capital = capitals[token] if is_first else documents.text[start].isupper()
                others.append((start, end, phrase, int(has_capital)))
        added = np.array(list(dict.fromkeys(others)), np.int64).reshape(-1, 4).T
        return Uses(*np.hstack([np.array(on_tokens, np.int64), added]))


def phrases_of(documents: Documents, spans: Collection[Span]) -> pa.Array:
    texts = ["".join(documents.text[start:end].split()) for start, end, _ in spans]
    return _folded(pa.array(texts, pa.string()))


def capitals_of(view: View) -> Bools:
    """The tokens with a capital, as written or in the view. `Will` is pooled apart from `will`."""
    batch = view.original
    capitals = _opens_with_capital(batch.words)[batch.ids]
    capitals[view.starts[_opens_with_capital(view.tokens)]] = True
    return np.asarray(capitals)


def _opens_with_capital(words: pa.Array) -> Bools:
    return np.array(pc.utf8_is_upper(pc.utf8_slice_codeunits(words, 0, 1)), bool)


def _folded(words: pa.Array) -> pa.Array:
    return reduce(
        lambda left, mark: pc.replace_substring(left, mark, ""), _IGNORED, pc.utf8_lower(words)
    )


def _off_tokens(documents: Documents, spans: Collection[Span]) -> list[Span]:
    """Those with an edge inside a token, or with the end of a sentence inside them."""
    (starts, ends), (firsts, stops) = edges_of(spans), documents.token_ranges(spans)
    is_off = (documents.starts[firsts] != starts) | (documents.ends[stops - 1] != ends)
    is_off |= documents.encoded.sentences_of(firsts) != documents.encoded.sentences_of(stops - 1)
    return [span for span, off in zip(spans, is_off.tolist(), strict=True) if off]


@jit
def _longer(
    use_starts: Ints, use_ends: Ints, starts: Ints, ends: Ints, reaches: Ints, scores: Floats
) -> Floats:
    """For each use, the summed scores of the longer spans around it. The spans are in order."""
    sums = np.zeros(len(use_starts))
    for use in range(len(sums)):
        start, end = use_starts[use], use_ends[use]
        for span in range(np.searchsorted(reaches, end), np.searchsorted(starts, start + 1)):
            if end <= ends[span] and ends[span] - starts[span] > end - start:
                sums[use] += scores[span]
    return sums
