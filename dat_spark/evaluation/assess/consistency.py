"""Where a frozen model contradicts itself: across views of a sentence, and across sentences."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dat_spark.adaptation.phrases import Phrases
from dat_spark.adaptation.prediction.sampled import Outcome
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.labels import OUTSIDE, Span

_LONGEST = 8


@dataclass(frozen=True)
class ChangedSentence:
    """Each side is the sentence with its entities in brackets."""

    original: str
    repaired: str


@dataclass(frozen=True)
class UnsteadyName:
    """How often the model gave each type, or O, to the same words."""

    phrase: str
    types: dict[str, int]


def across_views(
    tokens: list[list[str]], before: Sequence[Outcome], repaired: Sequence[Outcome], examples: int
) -> tuple[pa.Table, list[ChangedSentence]]:
    """For each sentence, its `entities` in either view, and those `in_one_view` only."""
    sides = [
        (set(old.chosen), set(new.last_view_spans if new.last_view != words else old.chosen))
        for words, old, new in zip(tokens, before, repaired, strict=True)
    ]
    differing = [len(old ^ new) for old, new in sides]
    worst = sorted(
        np.flatnonzero(differing), key=lambda row: -(differing[row] ** 2) / (len(tokens[row]) + 10)
    )
    changed = (
        ChangedSentence(*(_bracketed(tokens[row], spans) for spans in sides[row]))
        for row in worst[: 3 * examples]
    )
    counts = {"entities": [len(old | new) for old, new in sides], "in_one_view": differing}
    return pa.table(counts), list(dict.fromkeys(changed))[:examples]


def across_uses(
    sentences: Documents, before: Sequence[Outcome], examples: int
) -> tuple[pa.Table, list[UnsteadyName]]:
    """For each sentence, its `repeated_names` and those `unlike_the_usual` answer for that name.

    A name is what the model marks at least once, and its uses are the same words in the same case.
    """
    tokens = sentences.tokens
    marked = (
        "\0".join(words[a:b])
        for words, outcome in zip(tokens, before, strict=True)
        for a, b, _ in outcome.chosen
    )
    phrases = sorted(set(marked))
    finder = Phrases(pa.array(phrases, pa.string()), _LONGEST, "\0")
    uses = defaultdict(list)
    for row, start, end, phrase in np.column_stack(
        finder.find(sentences.encoded, sentences.encoded.words)
    ).tolist():
        around = [span for span in before[row].chosen if span.start <= start and end <= span.end]
        if not around or around[0][:2] == (start, end):
            uses[phrase].append((row, around[0].type if around else OUTSIDE))
    counts, names = np.zeros((2, len(tokens)), np.int64), []
    for phrase, answers in uses.items():
        types = Counter(kind for _, kind in answers).most_common()
        # A common word that was marked once by mistake is no name.
        if len(answers) > 1 and (
            types[0][0] != OUTSIDE or types[0][1] <= 4 * (len(answers) - types[0][1])
        ):
            for row, kind in answers:
                counts[:, row] += 1, kind != types[0][0]
            names.append(
                (types[0][1] - len(answers), phrases[phrase].replace("\0", " "), dict(types))
            )
    worst = [
        UnsteadyName(name, types) for unlike, name, types in sorted(names)[:examples] if unlike
    ]
    return pa.table({"repeated_names": counts[0], "unlike_the_usual": counts[1]}), worst


def _bracketed(words: list[str], spans: set[Span]) -> str:
    shown = list(words)
    for start, end, kind in spans:
        shown[start] = f"[{shown[start]}"
        shown[end - 1] += f"]{kind}"
    return " ".join(shown)
