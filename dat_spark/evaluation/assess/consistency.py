"""Where a frozen model contradicts itself: across views of a sentence, and across sentences."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from dat_spark.adaptation.phrases import LONGEST, Phrases
from dat_spark.adaptation.sampling import Result
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.text.labels import OUTSIDE, Span, SpanScores

# A sentence as runs of words, each with its type or with none.
Parts = tuple[tuple[str, str], ...]


class Outcome(NamedTuple):
    """Of one model on one sentence. `chosen` are the entities, among all the spans in `scores`."""

    labels: list[str]
    chosen: SpanScores
    scores: SpanScores

    @classmethod
    def of_each(cls, batch: Batch, found: Result) -> list[Self]:
        return list(map(cls, found.labels, batch.by_row(found.entities), batch.by_row(found.spans)))


@dataclass(frozen=True)
class ChangedSentence:
    """Each side is the sentence with its entities in brackets."""

    original: str
    repaired: str
    sides: tuple[Parts, ...] = ()

    @classmethod
    def of(cls, words: list[str], before: set[Span], after: set[Span]) -> Self:
        old, new = _parts(words, before), _parts(words, after)
        return cls(_bracketed(old), _bracketed(new), (old, new))


@dataclass(frozen=True)
class UnsteadyName:
    """How often the model gave each type, or O, to the same words."""

    phrase: str
    types: dict[str, int]


def across_systems(
    tokens: list[list[str]], before: Sequence[Outcome], after: Sequence[Outcome], examples: int
) -> tuple[pa.Table, list[ChangedSentence]]:
    """For each sentence, its `entities` with or without adaptation, and those `changed` by it."""
    sides = [(set(old.chosen), set(new.chosen)) for old, new in zip(before, after, strict=True)]
    differing = [len(old ^ new) for old, new in sides]
    # Many changes in a short sentence make the best example.
    worst = sorted(
        np.flatnonzero(differing), key=lambda row: -(differing[row] ** 2) / (len(tokens[row]) + 10)
    )
    changed = (ChangedSentence.of(tokens[row], *sides[row]) for row in worst[: 3 * examples])
    counts = {"entities": [len(old | new) for old, new in sides], "changed": differing}
    return pa.table(counts), list(dict.fromkeys(changed))[:examples]


def across_uses(
    batch: Batch, before: Sequence[Outcome], examples: int
) -> tuple[pa.Table, list[UnsteadyName]]:
    """For each sentence, its `repeated_names` and those `unlike_the_usual` answer for that name.

    A name is what the model marks at least once, and its uses are the same words in the same case.
    """
    tokens = batch.sentences
    marked = zip(tokens, before, strict=True)
    phrases = sorted({(*words[a:b],) for words, own in marked for a, b, _ in own.chosen})
    phrases = [phrase for phrase in phrases if len(phrase) <= LONGEST]
    firsts, stops, found = Phrases.exactly(phrases).find(batch.tokens)
    rows, uses = batch.tokens.sentences_of(firsts), defaultdict(list)
    edges = (places - batch.tokens.offsets[rows] for places in (firsts, stops))
    for row, start, end, phrase in np.column_stack([rows, *edges, found]).tolist():
        around = [span for span in before[row].chosen if span.start <= start and end <= span.end]
        if not around or around[0][:2] == (start, end):
            uses[phrase].append((row, around[0].type if around else OUTSIDE))
    repeated, unlike = np.zeros((2, len(tokens)), np.int64)
    names = []
    for phrase, answers in uses.items():
        types = Counter(kind for _, kind in answers).most_common()
        usual, usual_count = types[0]
        others = len(answers) - usual_count
        # A common word that was marked once by mistake is no name.
        if len(answers) == 1 or (usual == OUTSIDE and usual_count > 4 * others):
            continue
        for row, kind in answers:
            repeated[row] += 1
            unlike[row] += kind != usual
        if others:
            names.append((-others, " ".join(phrases[phrase]), dict(types)))
    worst = [UnsteadyName(name, given) for _, name, given in sorted(names)[:examples]]
    return pa.table({"repeated_names": repeated, "unlike_the_usual": unlike}), worst


def _parts(words: list[str], spans: set[Span]) -> Parts:
    parts, place = [], 0
    for start, end, kind in [*sorted(spans), Span(len(words), len(words), "")]:
        parts += [
            (" ".join(words[place:start]), ""),
            (" ".join(words[max(start, place) : end]), kind),
        ]
        place = end
    return tuple(part for part in parts if part[0])


def _bracketed(parts: Parts) -> str:
    return " ".join(f"[{text}]{kind}" if kind else text for text, kind in parts)
