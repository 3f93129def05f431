"""The phrases whose answers would change the most predictions for the better."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.adaptation.chain import Chain
from dat_spark.adaptation.parts.patterns import patterns_of
from dat_spark.adaptation.parts.review.part import Phrase, answers_of
from dat_spark.adaptation.parts.review.sheet import PATTERN_MARK, SHEET, marked
from dat_spark.adaptation.phrases import LONGEST, Phrases
from dat_spark.adaptation.sampling import Result, name_likeness, results, sample_of
from dat_spark.corpus.batch import Batch, needed_columns
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.text.labels import OUTSIDE, meant_by
from dat_spark.errors import InputError, warn
from dat_spark.frozen.adapter import Adapter

_EXAMPLES = 3
# A span this unlikely is still a reason to consider its phrase.
_LEAST_SCORE = 0.02
# However sure the model is, this share of what it marks is wrong, and of what it doubts is right.
_WRONG_SHARE, _MISSED_SHARE = 0.25, 0.1
# A phrase of the source's common words is in doubt only from this mean score, or `Please` would be
# asked for being marked once.
_DOUBTED_SCORE, _COMMON_PROBABILITY = 0.3, 2e-5
# A pattern is offered for this many phrases. One with more uses than this keeps its own question.
_FEWEST_SETTLED, _OWN_QUESTION_USES = 4, 10
_COUNTS = pa.schema([("row", pa.int64()), ("count", pa.int64())])

_CODE, _HANDLE = re.compile(r"([@#]|[A-Za-z]+[-_]?)\d{3,}"), re.compile(r"@\w+")


@dataclass
class _Uses:
    """Of one phrase: where it is, each type's scores added up, and what was chosen."""

    places: list[tuple[int, int, int]] = field(default_factory=list)
    scores: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    chosen: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of_all(cls, parts: list["_Uses"]) -> "_Uses":
        places = [place for part in parts for place in part.places]
        return cls(places, chosen=sum((part.chosen for part in parts), Counter[str]()))

    @property
    def suggested(self) -> str:
        best = self.chosen.most_common(1)
        return best[0][0] if best and 2 * self.chosen.total() >= len(self.places) else OUTSIDE

    def expected_errors(self, weights: dict[str, float], is_common: bool) -> float:
        """How many of its uses an answer is likely to put right."""
        kind = max(self.scores, key=lambda kind: self.scores[kind])
        share = min(self.scores[kind] / len(self.places), 1)
        if is_common and self.suggested == OUTSIDE and share < _DOUBTED_SCORE:
            return 0
        likely = _MISSED_SHARE + share * (1 - _WRONG_SHARE - _MISSED_SHARE)
        unmarked = len(self.places) - self.chosen[kind]
        errors = likely * unmarked + (1 - likely) * self.chosen.total()
        return errors * weights.get(kind, 0.5)


def best_questions(
    model: Chain,
    target: Dataset,
    tagger: Adapter,
    questions: int,
    sentences: int,
    types: Collection[str] = (),
) -> pa.Table:
    """A `SHEET`, from the answers on a sample. It has no phrase that is answered already."""
    sample, share = sample_of(target.select(*needed_columns(target.schema)), sentences)
    text, (found,) = Batch(sample), results([model], target, sample, tagger)
    if tagger.output == "tags":
        raise InputError("review asks about names, and this tagger gives plain tags")
    weights = _only(types, {*found.spans.types.tolist()}) if types else name_likeness(text, found)
    answered = set(map(tuple, answers_of(model)["phrase"].to_pylist()))
    uses = {phrase: own for phrase, own in _uses(text, found).items() if phrase not in answered}
    values = {}
    for phrase, own in uses.items():
        is_common = 10 ** model.frequencies([w.lower() for w in phrase]).min() > _COMMON_PROBABILITY
        values[phrase] = own.expected_errors(weights, is_common)
    for question, phrases in _pattern_questions(model, uses, values).items():
        values[question] = sum(map(values.__getitem__, phrases))
        uses[question] = _Uses.of_all([uses[phrase] for phrase in phrases])
        values |= {p: 0 for p in phrases if len(uses[p].places) < _OWN_QUESTION_USES}
    best = sorted(filter(values.get, uses), key=lambda p: (-values[p], p))[:questions]
    counts = _counted(target if share < 1 else target.distribute(sample), best)
    rows = [
        (phrase, count, uses[phrase].suggested, _examples(text.sentences, uses[phrase]), None)
        for phrase, count in zip(best, counts, strict=True)
    ]
    return pa.table([[row[part] for row in rows] for part in range(len(SHEET))], schema=SHEET)


def _only(types: Collection[str], seen: set[str]) -> dict[str, float]:
    """Weigh the user's types 1, and the others 0. PERSON means PER, where no type has that name."""
    wanted = set[str]()
    for name in types:
        same = {kind for kind in seen if kind.lower() == name.lower()}
        meant = same or {kind for kind in seen if meant_by(kind, [name])}
        if seen and not meant:
            warn(f"--types names {name}, and the sample has only {', '.join(sorted(seen))}")
        wanted |= meant
    return {kind: float(kind in wanted) for kind in seen}


def _pattern_questions(
    model: Chain, uses: dict[Phrase, _Uses], values: dict[Phrase, float]
) -> dict[Phrase, list[Phrase]]:
    """The phrases that each would settle."""
    groups, stated = defaultdict(list), set(patterns_of(model)["pattern"].to_pylist())
    for phrase, counts in uses.items():
        if values[phrase] and (pattern := _pattern_for(phrase, counts.suggested)):
            groups[pattern].append(phrase)
    return {
        (PATTERN_MARK, pattern): phrases
        for pattern, phrases in groups.items()
        if len(phrases) >= _FEWEST_SETTLED and pattern not in stated
    }


def _pattern_for(phrase: Phrase, suggested: str) -> str | None:
    """The pattern that a handle or a code shares with others of its kind.

    A handle that is taken for a name may be a person's or a company's, so it has none.
    """
    if len(phrase) > 1:
        return None
    if code := _CODE.fullmatch(phrase[0]):
        return rf"\b{code[1]}\d+" if code[1][0].isalpha() else rf"{code[1]}\d+"
    is_plain_handle = suggested == OUTSIDE and _HANDLE.fullmatch(phrase[0])
    return rf"\B{_HANDLE.pattern}" if is_plain_handle else None


def _uses(text: Batch, found: Result) -> dict[Phrase, _Uses]:
    """A use inside a longer entity is left out, since an answer would not change it."""
    scores, chosen, tokens = text.by_row(found.spans), text.by_row(found.entities), text.tokens
    likely = {
        tuple(words[span.start : span.end])
        for words, own in zip(text.sentences, scores, strict=True)
        for span, score in own.items()
        if score >= _LEAST_SCORE and span.end - span.start <= LONGEST
    }
    phrases = [p for p in likely if any(map(str.isalpha, "".join(p))) or _pattern_for(p, OUTSIDE)]
    firsts, stops, numbers = Phrases.exactly(phrases).find(tokens)
    rows, uses = tokens.sentences_of(firsts), defaultdict[Phrase, _Uses](_Uses)
    starts, ends = firsts - tokens.offsets[rows], stops - tokens.offsets[rows]
    for row, start, end, number in np.column_stack([rows, starts, ends, numbers]).tolist():
        if any(a <= start and end <= b and b - a > end - start for a, b, _ in chosen[row]):
            continue
        counts = uses[phrases[number]]
        counts.places.append((row, start, end))
        for span, score in scores[row].items():
            if span[:2] == (start, end):
                counts.scores[span.type] += min(score, 1)
                counts.chosen[span.type] += span in chosen[row]
    return {phrase: counts for phrase, counts in uses.items() if counts.scores}


def _counted(target: Dataset, phrases: list[Phrase]) -> list[int]:
    step = partial(_count, target.share(phrases))
    table = target.select("tokens").map(step, _COUNTS).sum_by("row").collect()
    counts = np.bincount(table["row"].to_numpy(), table["count"].to_numpy(), len(phrases))
    return list(map(int, counts))


def _count(phrases: Shared[list[Phrase]], batch: pa.Table) -> pa.Table:
    text = Encoded.of(batch["tokens"])
    counts = Counter(Phrases.exactly(phrases()).find(text).phrases.tolist())
    for row, (mark, *pattern) in enumerate(phrases()):
        if mark == PATTERN_MARK:
            is_match = pc.match_substring_regex(text.words, f"^(?:{pattern[0]})$")
            counts[row] = int(np.array(is_match, bool)[text.ids].sum())
    return pa.table([list(counts), list(counts.values())], schema=_COUNTS)


def _examples(tokens: list[list[str]], uses: _Uses) -> list[str]:
    spread = sorted(uses.places)[:: max(1, len(uses.places) // _EXAMPLES)]
    examples = (marked(tokens[number], start, end) for number, start, end in spread)
    return list(dict.fromkeys(examples))[:_EXAMPLES]
