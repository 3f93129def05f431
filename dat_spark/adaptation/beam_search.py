"""Beam search for the source sentence S that maximises P(T|S) P(S)."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dat_spark._util.arrays import Floats, Ints, offsets_of
from dat_spark._util.hash_table import ABSENT, find
from dat_spark._util.jit import jit, jit_leaf
from dat_spark.lm.model import END, START, LanguageModel, Lookup, advance

KEEP = -1


class Choices(NamedTuple):
    """Lists of candidates: list r is `bounds[r]:bounds[r + 1]`, by falling `ceilings`.

    `scores` are log10 P(target word | candidate), `ceilings` add the most that the language model
    can give, and `origins` are the candidates' places as the caller gave them.
    """

    bounds: Ints
    words: Ints
    scores: Floats
    ceilings: Floats
    origins: Ints


class BeamSearch:
    def __init__(self, language_model: LanguageModel, beam: int) -> None:
        self.language_model, self._beam = language_model, beam

    def choices(self, lists: Ints, words: Ints, scores: Floats, count: int) -> Choices:
        """Candidate i, a word id of the language model, is in list `lists[i]` of `count`."""
        ceilings = scores + self._best_scores[words]
        order = np.lexsort((-ceilings, lists))
        bounds = offsets_of(np.bincount(lists, minlength=count))
        return Choices(bounds, words[order].astype(np.int64), scores[order], ceilings[order], order)

    def decode(self, choices: Choices, lists: Ints, words: Ints, offsets: Ints) -> Ints:
        """For each token, the candidate chosen from its list, or `KEEP`.

        A token whose list is `KEEP` is scored as its own id in `words`. No list in use is empty.
        """
        lookup = self.language_model.lookup
        lists, words = lists.astype(np.int32, copy=False), words.astype(np.int32, copy=False)
        return _decode(lookup, choices, lists, words, offsets, self._beam)

    @cached_property
    def _best_scores(self) -> Floats:
        model = self.language_model
        best: Floats = model.unigrams["log_probability"].to_numpy().copy()
        for table, last in ((model.bigrams, "second"), (model.trigrams, "third")):
            np.maximum.at(best, table[last].to_numpy(), table["log_probability"].to_numpy())
        return best


# A hypothesis is a row of these: its last word, the slot of its last bigram, the hypothesis that
# it extends, and the candidate with which it does so.
_WORD, _HISTORY, _PARENT, _CHOICE = range(4)


@jit
def _decode(
    model: Lookup, choices: Choices, lists: Ints, words: Ints, offsets: Ints, beam: int
) -> Ints:
    chosen = np.full(len(words), KEEP, np.int64)
    longest = np.diff(offsets).max() if len(offsets) > 1 else 0
    states, scores = np.empty((longest + 2, beam, 4), np.int64), np.empty((2, beam))
    for sentence in range(len(offsets) - 1):
        first, end = offsets[sentence], offsets[sentence + 1]
        start = first
        while start < end:
            if lists[start] == KEEP:
                start += 1
                continue
            # Two fixed words leave one hypothesis, so each stretch between such is searched alone.
            previous = words[start - 1] if start > first else START
            earlier = words[start - 2] if start > first + 1 else START
            states[0, 0, _WORD], scores[0, 0] = previous, 0.0
            states[0, 0, _HISTORY] = find(model.bigram_keys, earlier, previous)
            size, depth, fixed = 1, 0, 0
            while fixed < 2 and start + depth <= end:
                token = start + depth
                row, word = (lists[token], words[token]) if token < end else (KEEP, END)
                fixed = fixed + 1 if row == KEEP else 0
                size = _extend(model, choices, row, word, states, scores, depth, size)
                depth += 1
            best = np.argmax(scores[depth & 1, :size])
            for step in range(depth, 0, -1):
                if states[step, best, _CHOICE] != KEEP:
                    chosen[start + step - 1] = choices.origins[states[step, best, _CHOICE]]
                best = states[step, best, _PARENT]
            start += depth
    return chosen


@jit_leaf
def _extend(
    model: Lookup,
    choices: Choices,
    row: int,
    word: int,
    states: Ints,
    scores: Floats,
    depth: int,
    size: int,
) -> int:
    """Fill the next beam with the best extensions of beam `depth`, and return their count."""
    old, new, beam = depth & 1, ~depth & 1, scores.shape[1]
    best_before = -np.inf
    for parent in range(size):
        best_before = max(best_before, scores[old, parent])
    count, worst, floor = 0, 0, -np.inf
    low, high = (KEEP, 0) if row == KEEP else (choices.bounds[row], choices.bounds[row + 1])
    for choice in range(low, high):
        channel, ceiling = 0.0, 0.0
        if choice != KEEP:
            word, channel = choices.words[choice], choices.scores[choice]
            ceiling = choices.ceilings[choice]
        if best_before + ceiling <= floor:
            break
        unseen = KEEP
        for parent in range(size):
            if scores[old, parent] + ceiling <= floor:
                continue
            previous = states[depth, parent, _WORD]
            score, history = advance(model, states[depth, parent, _HISTORY], previous, word)
            score += scores[old, parent] + channel
            if score <= floor:
                continue
            # Hypotheses that the model can't tell apart from here on share one place.
            place = unseen if history == ABSENT else KEEP
            if history != ABSENT and size > 1:
                for other in range(count):
                    if states[depth + 1, other, _HISTORY] == history:
                        place = other
            if place == KEEP:
                place = count if count < beam else worst
                count = min(count + 1, beam)
            elif score <= scores[new, place]:
                continue
            if history == ABSENT or place == unseen:
                unseen = place if history == ABSENT else KEEP
            scores[new, place] = score
            states[depth + 1, place, _WORD], states[depth + 1, place, _HISTORY] = word, history
            states[depth + 1, place, _PARENT], states[depth + 1, place, _CHOICE] = parent, choice
            if count == beam:
                floor = np.inf
                for other in range(beam):
                    if scores[new, other] < floor:
                        worst, floor = other, scores[new, other]
    return count
