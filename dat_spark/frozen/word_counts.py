"""How often a frozen model has seen each word in each case, estimated from its vocabulary."""

from collections.abc import Sequence

_MOST_RANKED, _TOP_COUNT, _RANK_OFFSET = 200_000, 150_000, 10
# Any word has a capital where it opens a sentence, in about this share of its uses.
_OPENING_SHARE = 0.15
# So many of the commonest words open sentences far more often, and have a capital only there.
_FUNCTION_WORDS = 100
# A vocabulary with fewer capitalised words is that of an uncased model.
_CASED_SHARE = 0.05


def counts_by_rank(words: Sequence[str]) -> dict[str, int]:
    """By Zipf's law, for words of which the commonest come first."""
    words = words[:_MOST_RANKED]
    if sum(map(str.istitle, words)) <= _CASED_SHARE * len(words):
        return {}
    counts = {word: _TOP_COUNT / rank for rank, word in enumerate(words, _RANK_OFFSET)}
    inner = {
        word: round(count - _OPENING_SHARE * counts.get(word.lower(), 0) * (not word.islower()))
        for word, count in counts.items()
    }
    common = set(words[:_FUNCTION_WORDS])
    openers = {w for w in words if w.lower() in common and counts[w] < counts[w.lower()]}
    return {word: count for word, count in inner.items() if count > 0 and word not in openers}
