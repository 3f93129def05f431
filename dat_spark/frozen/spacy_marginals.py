"""The probability of each span under spaCy's entity recogniser, which itself gives only the best.

The recogniser reads from left to right, and its state is no more than the next token and the start
of the open entity. So all likely states can be scored at once, and summed exactly with no beam.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from dat_spark._util.arrays import Bools, Floats, Ints, offsets_of
from dat_spark.corpus.text.labels import Span, SpanScores, bio_labels
from dat_spark.frozen.marginals import softmax
from dat_spark.frozen.protocol import MIN_PROBABILITY, Answer

# The next token, the open entity's first token, and the token before the next.
_STATE_TOKENS = 3
_NO_TOKEN = -1


class Paths(NamedTuple):
    """`probabilities` hold if no entity is open at the start, and so does `is_greedy`."""

    starts: Ints
    ends: Ints
    types: Ints
    probabilities: Floats
    is_greedy: Bools

    def where(self, wanted: Bools) -> "Paths":
        return Paths._make(column[wanted] for column in self)


def has_marginals(recogniser: Any) -> bool:
    model = recogniser.model
    return bool(
        model.name == "parser_model"
        and model.attrs["has_upper"]
        and model.ops.device_type == "cpu"
        and model.get_ref("lower").get_dim("nF") == _STATE_TOKENS
    )


def recognised(recogniser: Any, documents: list[Any], temperature: float) -> list[Answer]:
    """The labels are those that the recogniser would set."""
    offsets = offsets_of(np.array(list(map(len, documents)), np.int64))
    by_length = _paths(recogniser, documents, temperature)
    paths = Paths._make(map(np.concatenate, zip(*by_length, strict=True)))
    order = np.argsort(paths.starts, kind="stable")
    owners = np.searchsorted(offsets, paths.starts[order], side="right") - 1
    names, firsts = _moves_of(recogniser.moves, recogniser.moves.n_moves)[0], offsets.tolist()
    scores: list[SpanScores] = [{} for _ in documents]
    best: list[list[Span]] = [[] for _ in documents]
    # The probability that an entity is open at each token, and where the greedy one has closed.
    is_open, closed = [0.0] * firsts[-1], 0
    for owner, start, end, kind, probability, is_greedy in zip(
        owners.tolist(), *(column[order].tolist() for column in paths), strict=True
    ):
        span = Span(start - firsts[owner], end - firsts[owner], names[kind])
        probability *= 1 - is_open[start]
        for place in range(start + 1, end):
            is_open[place] += probability
        is_chosen = is_greedy and start >= closed
        if is_chosen:
            best[owner].append(span)
            closed = end
        if is_chosen or probability >= MIN_PROBABILITY:
            scores[owner][span] = probability
    return list(map(Answer, map(bio_labels, best, map(len, documents)), scores))


@lru_cache(maxsize=8)
def _moves_of(moves: Any, count: int) -> tuple[list[str], Ints, int]:
    """The types, each one's numbers for B, I, L and U, and O's. A new label changes the count."""
    numbers = {moves.get_class_name(number): number for number in range(count)}
    types = [name[2:] for name in numbers if name.startswith("B-")]
    return (
        types,
        np.array([[numbers[f"{m}-{kind}"] for kind in types] for m in "BILU"]),
        numbers["O"],
    )


def _paths(recogniser: Any, documents: list[Any], temperature: float) -> Iterator[Paths]:
    """The likely entities of one token, then those of two, and so on."""
    steps, moves = recogniser.model.predict(documents), recogniser.moves
    _, (begin, inside, last, unit), outside = _moves_of(moves, moves.n_moves)
    unseen = list(recogniser.model.attrs["unseen_classes"])

    def scores_of(*tokens: Ints) -> Floats:
        hidden, _ = steps.state2vec(np.column_stack(tokens).astype(np.int32), False)
        scores: Floats = steps.vec2scores.predict(hidden)
        scores[:, unseen] = scores.min()
        return scores / temperature

    flags = np.concatenate(
        [document.to_array(["IS_SPACE", "SENT_START"]) for document in documents]
    )
    # No entity goes on past the end of a sentence.
    places = np.arange(len(flags))
    is_space = flags[:, 0] == 1
    is_last = np.roll(flags[:, 1] == 1, -1)
    is_last[np.cumsum(list(map(len, documents))) - 1] = True
    nothing = np.full(len(places), _NO_TOKEN)
    scores = scores_of(places, nothing, nothing)[:, np.concatenate([unit, begin, [outside]])]
    scores[is_space, :-1] = scores[is_last, len(unit) : -1] = -np.inf
    probabilities = softmax(scores)
    is_greedy = scores == scores.max(axis=1, keepdims=True)
    starts, columns = np.nonzero(((probabilities >= MIN_PROBABILITY) | is_greedy)[:, :-1])
    paths = Paths(
        starts,
        starts + 1,
        columns % len(unit),
        probabilities[starts, columns],
        is_greedy[starts, columns],
    )
    yield paths.where(columns < len(unit))

    paths = paths.where(columns >= len(unit))
    while len(paths.starts):
        scores = scores_of(paths.ends, paths.starts, paths.ends - 1)
        rows = np.arange(len(scores))
        scores = np.column_stack([scores[rows, move[paths.types]] for move in (last, inside)])
        scores[is_last[paths.ends], 1] = -np.inf
        closed, extended = (
            paths._replace(
                ends=paths.ends + 1,
                probabilities=paths.probabilities * chance,
                is_greedy=paths.is_greedy & (scores.argmax(axis=1) == column),
            )
            for column, chance in enumerate(softmax(scores).T)
        )
        yield closed.where((closed.probabilities >= MIN_PROBABILITY) | closed.is_greedy)
        paths = extended.where((extended.probabilities >= MIN_PROBABILITY) | extended.is_greedy)
    # The step model is in a cycle, and would hold 16 kB a token until Python found that.
    steps.clear_memory()
