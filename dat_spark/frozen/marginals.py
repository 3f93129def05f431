"""From each token's probabilities of labels to the probabilities of whole spans.

A token classifier judges each token alone, so it can give a sequence that its own scheme forbids.
Here sequences are weighed as in a linear-chain CRF whose transitions discourage those.
"""

from collections.abc import Sequence

import numpy as np

from dat_spark._util.arrays import Bools, Floats, Ints, offsets_of
from dat_spark._util.jit import jit
from dat_spark.corpus.labels import Span, has_positions, parse_label
from dat_spark.frozen.protocol import MIN_PROBABILITY, Answer, SpanScores

# Not 0: a model trained on IOB1 opens most of its spans with I.
_FORBIDDEN_WEIGHT = 0.05
_FLOOR = 1e-12
# A set this small with an O is one of entity types, not of plain tags.
_MOST_BARE_TYPES = 20


class LabelSet:
    """The labels of a token classifier, in the order of its outputs."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        labels = [parse_label(name) for name in names]
        is_outside = np.array([label.position == "O" for label in labels])
        self.marks_spans = has_positions(names) or bool(
            is_outside.any() and len(names) <= _MOST_BARE_TYPES
        )
        self._type_names = sorted({label.type for label in labels if label.position != "O"})
        self._types = np.array(
            [-1 if own.position == "O" else self._type_names.index(own.type) for own in labels]
        )
        positions = np.array([label.position for label in labels])
        can_go_on, can_follow = np.isin(positions, ["B", "I"]), np.isin(positions, ["I", "E"])
        self._continues = np.outer(can_go_on, can_follow) & (self._types[:, None] == self._types)
        # A label must follow another, or be followed, only where its type has a B, or an E.
        must_follow = can_follow & np.isin(self._types, self._types[positions == "B"])
        must_go_on = can_go_on & np.isin(self._types, self._types[positions == "E"])
        self._opening = np.where(must_follow, _FORBIDDEN_WEIGHT, 1.0)
        self._closing = np.where(must_go_on, _FORBIDDEN_WEIGHT, 1.0)

    def answers(self, probabilities: Floats, lengths: Sequence[int]) -> list[Answer]:
        """`probabilities` has a row for each token of sentences of these lengths."""
        offsets = offsets_of(np.array(lengths, np.int64))
        labels = np.array(self.names, object)[probabilities.argmax(axis=1)].tolist()
        scores: list[SpanScores] = [{} for _ in lengths]
        if self.marks_spans:
            spans, values = _span_marginals(
                np.maximum(probabilities.astype(np.float64), _FLOOR),
                offsets,
                self._types,
                self._continues,
                self._opening,
                self._closing,
            )
        else:
            places, tags = np.nonzero(probabilities >= MIN_PROBABILITY)
            spans, values = np.column_stack([places, places + 1, tags]), probabilities[places, tags]
        names = self._type_names if self.marks_spans else self.names
        owners = np.searchsorted(offsets, spans[:, 0], side="right") - 1
        spans[:, :2] -= offsets[owners, None]
        for owner, (start, end, kind), value in zip(
            owners.tolist(), spans.tolist(), values.tolist(), strict=True
        ):
            scores[owner][Span(start, end, names[kind])] = min(value, 1.0)
        return [Answer(labels[offsets[i] : offsets[i + 1]], own) for i, own in enumerate(scores)]


@jit
def _span_marginals(
    emitted: Floats, offsets: Ints, types: Ints, continues: Bools, opening: Floats, closing: Floats
) -> tuple[Ints, Floats]:
    """Rows of start, end and type, and the probability of each, by the forward-backward method."""
    within = continues.astype(np.float64)
    between = np.outer(closing, opening) * (1 - within)
    spans, values = [(0, 0, 0)][:0], [0.0][:0]
    for sentence in range(len(offsets) - 1):
        first, rows = offsets[sentence], emitted[offsets[sentence] : offsets[sentence + 1]]
        # The weight of all that precedes, or follows, a span that starts, or ends, at a token.
        starting, ending, scales = np.empty_like(rows), np.empty_like(rows), np.empty(len(rows))
        forward = np.zeros(len(types))
        for place in range(len(rows)):
            starting[place] = _times(forward, between) if place else opening
            forward = (starting[place] + _times(forward, within)) * rows[place]
            scales[place] = forward.sum()
            forward /= scales[place]
        total, backward = (forward * closing).sum(), np.zeros(len(types))
        reachable = np.empty_like(rows)
        for place in range(len(rows) - 1, -1, -1):
            is_last = place == len(rows) - 1
            ending[place] = closing / total if is_last else _times(backward, between.T)
            reachable[place] = ending[place] + _times(backward, within.T)
            backward = reachable[place] * rows[place] / scales[place]

        for start in range(len(rows)):
            inside = starting[start] * (types >= 0)
            for last in range(start, len(rows)):
                inside = inside * rows[last] / scales[last]
                if (inside * reachable[last]).sum() < MIN_PROBABILITY:
                    break
                by_type = np.bincount(types + 1, inside * ending[last])[1:]
                for kind in np.flatnonzero(by_type >= MIN_PROBABILITY):
                    spans.append((first + start, first + last + 1, kind))
                    values.append(by_type[kind])
                inside = _times(inside, within)
    return np.array(spans, np.int64).reshape(-1, 3), np.array(values)


@jit
def _times(vector: Floats, matrix: Floats) -> Floats:
    product = np.zeros(matrix.shape[1])
    for row in range(len(vector)):
        for column in range(len(product)):
            product[column] += vector[row] * matrix[row, column]
    return product
