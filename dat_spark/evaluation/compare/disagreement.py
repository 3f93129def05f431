"""The words that two models translate differently."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import chain
from operator import eq

from dat_spark.corpus.text.labels import bio_labels
from dat_spark.evaluation.metrics.predictions import Predictions
from dat_spark.evaluation.metrics.scores import Labels, Scorer


@dataclass(frozen=True)
class Disagreement:
    """Pairs hold the first model's value, then the second's.

    `translations` are the commonest pair. `right` counts the tokens, among these `tokens`, that
    the frozen model then labels as the gold does.
    """

    word: str
    tokens: int
    translations: tuple[str, str]
    right: tuple[int, int] | None


def disagreements(predictions: Predictions, first: str, second: str) -> list[Disagreement]:
    """The most frequent first."""
    words = list(chain.from_iterable(predictions.tokens))
    ours, theirs = (list(chain.from_iterable(predictions.words[name])) for name in (first, second))
    places = defaultdict(list)
    for place, word in enumerate(words):
        if ours[place] != theirs[place]:
            places[word].append(place)
    hits = _hits(predictions, first, second)

    def right(side: int, where: list[int]) -> int:
        return sum(hits[side][place] for place in where)

    return [
        Disagreement(
            word,
            len(where),
            Counter((ours[place], theirs[place]) for place in where).most_common(1)[0][0],
            (right(0, where), right(1, where)) if hits else None,
        )
        for word, where in sorted(places.items(), key=lambda entry: (-len(entry[1]), entry[0]))
    ]


def _hits(predictions: Predictions, *names: str) -> list[list[bool]]:
    """For each model, whether each token is labelled as in the gold. Empty with no gold."""
    if not predictions.gold:
        return []
    scorer = Scorer(predictions.gold, predictions.label_map)

    def as_scored(sentences: Labels) -> list[str]:
        """The two sides may differ in their scheme, and in the names of their types."""
        each = map(bio_labels, scorer.spans(sentences), map(len, sentences))
        return list(chain.from_iterable(each))

    gold = as_scored(predictions.gold)
    return [list(map(eq, as_scored(predictions.labels[name]), gold)) for name in names]
