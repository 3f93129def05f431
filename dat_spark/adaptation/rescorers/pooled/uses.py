"""The uses of phrases in a batch. A phrase is its characters in lower case, with no spaces.

So `#NewYork` and `New York` are one phrase, and a text needs no spaces between its words.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools
from dat_spark.adaptation.phrases import Phrases
from dat_spark.adaptation.views import View
from dat_spark.corpus.text.documents import Documents, edges_of
from dat_spark.corpus.text.labels import Span, SpanIndex, SpanScores

# The expected uses of a phrase as each type or as O, in whole `UNIT`s so that they add exactly.
POOL = pa.schema(
    [("phrase", pa.string()), ("capital", pa.bool_()), ("type", pa.string()), ("count", pa.int64())]
)
UNIT = 2.0**-10
LONGEST = 8

_IGNORED = r"[#\x{ac}\x{ad}]"


class Use(NamedTuple):
    """`alone` is the probability that these characters are no part of a longer name."""

    start: int
    end: int
    phrase: int
    has_capital: bool
    alone: float


class PhraseFinder:
    def __init__(self, phrases: pa.Array) -> None:
        self._phrases = Phrases(phrases, LONGEST, "")

    def uses(self, documents: Documents, capitals: Bools, scores: SpanScores) -> list[Use]:
        """Those that lie on our tokens, and those that the frozen model has cut otherwise."""
        text = documents.encoded
        rows, firsts, stops, phrases = self._phrases.find(text, _folded(text.words))
        firsts, stops = firsts + text.offsets[rows], stops + text.offsets[rows]
        columns = documents.starts[firsts], documents.ends[stops - 1], phrases, capitals[firsts]
        found = list(zip(*(column.tolist() for column in columns), strict=True))

        cut = _off_tokens(documents, scores)
        known = self._phrases.rows_of(phrases_of(documents, cut)).tolist()
        for span, phrase, token in zip(
            cut, known, documents.token_ranges(cut)[0].tolist(), strict=True
        ):
            if phrase >= 0:
                is_first = span.start == documents.starts[token]
                has_capital = (
                    bool(capitals[token]) if is_first else documents.text[span.start].isupper()
                )
                found.append((span.start, span.end, phrase, has_capital))
        index = SpanIndex(scores)
        return [
            Use(start, end, phrase, capital, _alone(index, scores, start, end))
            for start, end, phrase, capital in dict.fromkeys(found)
        ]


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
    return pc.replace_substring_regex(pc.utf8_lower(words), _IGNORED, "")


def _off_tokens(documents: Documents, spans: Collection[Span]) -> list[Span]:
    """Those with an edge inside a token, or with the end of a sentence inside them."""
    (starts, ends), (firsts, stops) = edges_of(spans), documents.token_ranges(spans)
    is_off = (documents.starts[firsts] != starts) | (documents.ends[stops - 1] != ends)
    is_off |= documents.encoded.sentences_of(firsts) != documents.encoded.sentences_of(stops - 1)
    return [span for span, off in zip(spans, is_off.tolist(), strict=True) if off]


def _alone(index: SpanIndex, scores: SpanScores, start: int, end: int) -> float:
    around = (s for s in index.overlapping(start, end) if s.start <= start and end <= s.end)
    return max(1 - sum(scores[s] for s in around if s.end - s.start > end - start), 0)
