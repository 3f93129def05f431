"""No name begins or ends with punctuation, a link or an emoji, though a model may say so."""

from collections.abc import Sequence

from dat_spark.adaptation.prediction.decoding import ViewScores
from dat_spark.adaptation.sentences import Sentences
from dat_spark.corpus.text.labels import Span
from dat_spark.frozen.protocol import SpanScores

# As in "Acme Inc." and "Acme (UK)". An amount may have its sign.
_MAY_END, _MAY_START = frozenset(".)%"), frozenset("$£€¥@")


def trimmed(
    sentences: Sentences, views: Sequence[Sequence[ViewScores]], scores: list[SpanScores]
) -> list[SpanScores]:
    """A `Rescorer`."""
    return list(map(_trimmed, sentences.tokens, views, scores))


def _trimmed(words: list[str], views: Sequence[ViewScores], scores: SpanScores) -> SpanScores:
    if not scores:
        return scores
    view = views[-1].view
    kept = {at for run in map(range, view.starts, view.stops) for at in run}

    def is_word(place: int) -> bool:
        return place in kept and any(map(str.isalnum, words[place]))

    result: SpanScores = {}
    for (start, end, kind), score in scores.items():
        if inside := list(filter(is_word, range(start, end))):
            first, stop = inside[0], inside[-1] + 1
            first -= first > start and words[first - 1] in _MAY_START
            stop += stop < end and words[stop] in _MAY_END
            result[Span(first, stop, kind)] = result.get(Span(first, stop, kind), 0) + score
    return result
