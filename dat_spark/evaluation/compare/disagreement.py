"""The words that two models translate differently."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import chain

from dat_spark.evaluation.metrics.predictions import Predictions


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
    words, ours, theirs, our_labels, their_labels, gold = (
        list(chain.from_iterable(sentences))
        for sentences in (
            predictions.tokens,
            *(
                column[name]
                for column in (predictions.words, predictions.labels)
                for name in (first, second)
            ),
            predictions.gold or [],
        )
    )
    places = defaultdict(list)
    for place, word in enumerate(words):
        if ours[place] != theirs[place]:
            places[word].append(place)

    def right(labels: list[str], where: list[int]) -> int:
        return sum(labels[place] == gold[place] for place in where)

    return [
        Disagreement(
            word,
            len(where),
            Counter((ours[place], theirs[place]) for place in where).most_common(1)[0][0],
            (right(our_labels, where), right(their_labels, where)) if gold else None,
        )
        for word, where in sorted(places.items(), key=lambda entry: (-len(entry[1]), entry[0]))
    ]
