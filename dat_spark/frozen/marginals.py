"""From each token's probabilities of labels to the probabilities of whole spans.

A token classifier judges each token alone, so it can give a sequence that its own scheme forbids.
Here sequences are weighed as in a linear-chain CRF whose transitions discourage those.
"""

from collections.abc import Sequence

import numpy as np

from dat_spark._util.arrays import Floats, Ints, offsets_of
from dat_spark._util.jit import jit
from dat_spark.corpus.text.labels import Span, SpanScores, has_positions, parse_label
from dat_spark.frozen.protocol import MIN_PROBABILITY, Answer

# Not 0: a model trained on IOB1 opens most of its spans with I.
_FORBIDDEN_WEIGHT = 0.05
_FLOOR = 1e-12
# A set this small with an O is one of entity types, not of plain tags.
_MOST_BARE_TYPES = 20


class LabelSet:
    """The labels of a token classifier, in the order of its outputs."""

    def __init__(self, names: Sequence[str], forbidden_weight: float = _FORBIDDEN_WEIGHT) -> None:
        self.names = list(names)
        labels = [parse_label(name) for name in names]
        is_outside = np.array([label.position == "O" for label in labels])
        self.marks_spans = has_positions(names) or bool(
            is_outside.any() and len(names) <= _MOST_BARE_TYPES
        )
        self.types = sorted({label.type for label in labels if label.position != "O"})
        self._types = np.array(
            [-1 if label.position == "O" else self.types.index(label.type) for label in labels]
        )
        positions = np.array([label.position for label in labels])
        can_go_on, can_follow = np.isin(positions, ["B", "I"]), np.isin(positions, ["I", "E"])
        is_same_type = self._types[:, None] == self._types
        # 1 where the second label goes on with the span of the first.
        self._within = (np.outer(can_go_on, can_follow) & is_same_type).astype(np.float64)
        # A label must follow another, or be followed, only where its type has a B, or an E.
        must_follow = can_follow & np.isin(self._types, self._types[positions == "B"])
        must_go_on = can_go_on & np.isin(self._types, self._types[positions == "E"])
        self._opening = np.where(must_follow, forbidden_weight, 1.0)
        self._closing = np.where(must_go_on, forbidden_weight, 1.0)

    def answers(self, probabilities: Floats, lengths: Sequence[int]) -> list[Answer]:
        """`probabilities` has a row for each token of sentences of these lengths."""
        offsets = offsets_of(np.array(lengths, np.int64))
        labels = np.array(self.names, object)[probabilities.argmax(axis=1)].tolist()
        scores: list[SpanScores] = [{} for _ in lengths]
        if self.marks_spans:
            spans, values = self.span_marginals(probabilities, offsets)
        else:
            places, tags = np.nonzero(probabilities >= MIN_PROBABILITY)
            spans, values = np.column_stack([places, places + 1, tags]), probabilities[places, tags]
        names = self.types if self.marks_spans else self.names
        owners = np.searchsorted(offsets, spans[:, 0], side="right") - 1
        spans[:, :2] -= offsets[owners, None]
        for owner, (start, end, kind), value in zip(
            owners.tolist(), spans.tolist(), values.tolist(), strict=True
        ):
            scores[owner][Span(start, end, names[kind])] = min(value, 1.0)
        return [Answer(labels[offsets[i] : offsets[i + 1]], own) for i, own in enumerate(scores)]

    def span_marginals(self, probabilities: Floats, offsets: Ints) -> tuple[Ints, Floats]:
        """Rows of start, end and type, and the probability of each, for all sentences at once."""
        emitted = np.maximum(probabilities.astype(np.float64), _FLOOR)
        starting, ending, remaining, scaled, forward = self._forward_backward(emitted, offsets)
        ends_sentence = np.zeros(len(emitted), bool)
        ends_sentence[offsets[1:][np.diff(offsets) > 0] - 1] = True
        of_type = self._types[:, None] == np.arange(len(self.types))
        # Most tokens are surely outside, and so start no span that is likely enough to keep.
        starts = lasts = np.flatnonzero(
            np.einsum("tl,tl,l->t", forward, remaining, self._types >= 0) >= MIN_PROBABILITY
        )
        inside = starting[starts] * (self._types >= 0)
        spans, values = [np.empty((0, 3), np.int64)], [np.empty(0)]
        while len(starts):
            inside = inside * scaled[lasts]
            by_type = (inside * ending[lasts]) @ of_type
            rows, types = np.nonzero(by_type >= MIN_PROBABILITY)
            spans.append(np.column_stack([starts[rows], lasts[rows] + 1, types]))
            values.append(by_type[rows, types])
            longer = (inside * (remaining[lasts] - ending[lasts])).sum(axis=1)
            goes_on = (longer >= MIN_PROBABILITY) & ~ends_sentence[lasts]
            starts, lasts = starts[goes_on], lasts[goes_on] + 1
            inside = inside[goes_on] @ self._within
        return np.concatenate(spans), np.concatenate(values)

    def token_marginals(self, probabilities: Floats, offsets: Ints) -> tuple[Floats, Floats]:
        """Each label's probability at each token, given the scheme, and each token's part of the
        log of the summed weight of all sequences. The first label is O, and no probability is 0.
        """
        _, _, remaining, scaled, forward = self._forward_backward(probabilities, offsets)
        log_totals = np.log(probabilities[:, 0] / scaled[:, 0])
        lasts = offsets[1:][np.diff(offsets) > 0] - 1
        log_totals[lasts] -= np.log(remaining[lasts, 0])
        return forward * remaining, log_totals

    def _forward_backward(self, emitted: Floats, offsets: Ints) -> Floats:
        between = np.outer(self._closing, self._opening) * (1 - self._within)
        weights = self._opening, self._closing, between, self._within
        return _forward_backward(np.ascontiguousarray(emitted, np.float64), offsets, *weights)


@jit
def _forward_backward(
    emitted: Floats,
    offsets: Ints,
    opening: Floats,
    closing: Floats,
    between: Floats,
    within: Floats,
) -> Floats:
    """Five matrices of tokens by labels: the weight of what precedes if a span starts there, of
    what follows if it ends there, of what follows at all, of the label itself, and of all up to it.
    """
    found, labels = np.zeros((5, len(emitted), len(opening))), len(opening)
    starting, ending, remaining, scaled, forward = found[0], found[1], found[2], found[3], found[4]
    for sentence in range(len(offsets) - 1):
        first, last = offsets[sentence], offsets[sentence + 1] - 1
        for token in range(first, last + 1):
            total = 0.0
            for label in range(labels):
                started, continued = opening[label] * (token == first), 0.0
                for earlier in range(labels * (token > first)):
                    started += forward[token - 1, earlier] * between[earlier, label]
                    continued += forward[token - 1, earlier] * within[earlier, label]
                starting[token, label] = started
                forward[token, label] = (started + continued) * emitted[token, label]
                total += forward[token, label]
            for label in range(labels):
                scaled[token, label] = emitted[token, label] / total
                forward[token, label] /= total
        if last >= first:
            ending[last] = remaining[last] = closing / (forward[last] * closing).sum()
        for token in range(last - 1, first - 1, -1):
            for label in range(labels):
                ended = continued = 0.0
                for later in range(labels):
                    following = remaining[token + 1, later] * scaled[token + 1, later]
                    ended += following * between[label, later]
                    continued += following * within[label, later]
                ending[token, label], remaining[token, label] = ended, ended + continued
    return found


def softmax(scores: Floats) -> Floats:
    """Of each row. It spares every job that tags the import of SciPy."""
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
