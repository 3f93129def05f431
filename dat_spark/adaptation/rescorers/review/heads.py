"""If `cells` is refused and `endothelial cells` confirmed, then `tumour cells` is likely a name.

So where the frozen model marks such a word alone, it is offered with the word before it too.
"""

from collections.abc import Mapping

import pyarrow as pa

from dat_spark.corpus.text.labels import OUTSIDE, Span, SpanScores

# Stored models rely on these, so changing one needs a new format version.
# The source's commonest words, which are mostly function words, modify no head.
_COMMON_WORDS = 100
# The share of the head's score that it has with its modifier.
_EXTENDED_SHARE = 0.6


class Heads:
    def __init__(self, answers: Mapping[tuple[str, ...], str], unigrams: pa.Table) -> None:
        self._heads = {
            (phrase[-1], kind)
            for phrase, kind in answers.items()
            if kind != OUTSIDE and answers.get(phrase[-1:]) == OUTSIDE
        }
        order = [("log_probability", "descending"), ("word", "ascending")]
        common = unigrams.sort_by(order)["word"][:_COMMON_WORDS].to_pylist() if self._heads else []
        self._common = {word.lower() for word in common}

    def extended(self, words: list[str], scores: SpanScores) -> SpanScores:
        """The scores, with a span for each head that stands alone and the word before it."""
        longer = {
            Span(start - 1, end, kind): _EXTENDED_SHARE * score
            for (start, end, kind), score in scores.items()
            if 0 < start == end - 1
            and (words[start], kind) in self._heads
            and words[start - 1].isalnum()
            and words[start - 1].lower() not in self._common
        }
        return scores | {span: max(score, scores.get(span, 0)) for span, score in longer.items()}
