"""The frozen model's answers under several models: how they score, and where they differ."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, islice
from operator import eq, ne
from typing import Self

from dat_spark._util.arrays import Ints
from dat_spark._util.progress import report
from dat_spark.adaptation.chain import UNADAPTED, Chain
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.parts.review.sheet import marked
from dat_spark.adaptation.preparing import prepared
from dat_spark.adaptation.sampling import results
from dat_spark.corpus.batch import Batch, needed_columns
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.spans import NO_SPANS
from dat_spark.corpus.text.labels import Span, SpanScores, bio_labels, unnamed
from dat_spark.errors import ConfigError, InputError
from dat_spark.evaluation.scores import (
    Gain,
    LabelMap,
    OperatingPoint,
    Score,
    Scorer,
    operating_points,
    paired_bootstrap,
)
from dat_spark.frozen.adapter import Adapter

# The name of the frozen model alone, among those of the models.
BASELINE = "no adaptation"

ByToken = list[list[str]]

_CONTEXT_WORDS = 4


@dataclass(frozen=True)
class Predictions:
    """Each model's translation, and the labels that it leads to. The first is `BASELINE`."""

    words: dict[str, ByToken]
    labels: dict[str, ByToken]
    # None if the text has no gold labels.
    scorer: Scorer | None = field(repr=False, compare=False)
    # Under the last model, of each sentence's spans of tokens.
    scores: list[SpanScores] = field(repr=False)
    # What was run, as it is `prepared`.
    tagger: Adapter = field(repr=False, compare=False)
    models: dict[str, Model] = field(repr=False, compare=False)

    @classmethod
    def of(
        cls, models: Mapping[str, Model], rows: Dataset, tagger: Adapter, label_map: LabelMap | None
    ) -> Self:
        """With a `label_map`, the rows must have gold labels, which `scorer` scores against."""
        if label_map and "labels" not in rows.schema.names:
            raise InputError("the corpus to score on has no labels; name them with --label-column")
        if BASELINE in models:
            raise ConfigError(f"{BASELINE!r} is always compared; give the model another name")
        tagger, fitting = prepared(tagger, [model.held_out() for model in models.values()], rows)
        given = ["labels"] * (label_map is not None)
        batch = Batch(table := rows.select(*needed_columns(rows.schema), *given).collect())
        if not len(batch):
            raise InputError("the corpus to score on is empty")
        if given and table["labels"].null_count:
            first = table["labels"].is_null().index(True).as_py()
            raise InputError(f"{batch.name(first)}: it has no labels to score against")
        each = results([unadapted(fitting), *fitting], rows, table, tagger)
        found = dict(zip([BASELINE, *models], each, strict=True))
        scorer = Scorer(_named(batch.column("labels"), tagger), label_map) if given else None
        if scorer:
            scorer.check(*(own.labels for own in each))
        return cls(
            {name: own.translation.to_pylist() for name, own in found.items()},
            {name: own.labels for name, own in found.items()},
            scorer,
            batch.by_row(each[-1].spans if tagger.output == "spans" else NO_SPANS),
            tagger,
            dict(zip(models, fitting, strict=True)),
        )

    @property
    def tokens(self) -> ByToken:
        return self.words[BASELINE]

    @cached_property
    def statistics(self) -> dict[str, Ints]:
        """`Scorer.statistics` for each model. Empty with no gold labels."""
        scorer = self.scorer
        return {name: scorer.statistics(own) for name, own in self.labels.items()} if scorer else {}

    def rewritten_share(self, name: str) -> float:
        old, new = (list(chain.from_iterable(self.words[each])) for each in (BASELINE, name))
        return sum(map(ne, old, new)) / max(len(old), 1)


def unadapted(models: Sequence[Model]) -> Chain:
    """What these models are compared with."""
    return models[0].unadapted if len(models) == 1 else UNADAPTED


def _named(gold: ByToken, tagger: Adapter) -> ByToken:
    """Numbered gold labels get the names that the model's configuration gives those numbers."""
    numbers = unnamed(chain.from_iterable(gold))
    names = (tagger.labels or []) if tagger.numbers_its_labels else []
    known = {str(number): name for number, name in enumerate(names)}
    if not numbers or not set(numbers) <= set(known):
        return gold
    report(f"The gold labels are numbers, and are read in the tagger's order: {', '.join(names)}")
    return [[known[label] for label in labels] for labels in gold]


@dataclass(frozen=True)
class Example:
    """A span that the frozen model gets right on one side only, in brackets in its context."""

    type: str
    original: str
    translation: str
    # What the other side found there, as in "Paris Hilton as LOC". It is empty for a miss.
    mistake: str


def _examples(
    tokens: Sequence[list[str]],
    translation: Sequence[list[str]],
    gold: Sequence[set[Span]],
    wrong: Sequence[set[Span]],
    right: Sequence[set[Span]],
) -> Iterator[Example]:
    """Of the gold spans that only `right` has, with each phrase once."""
    seen = set[tuple[str, ...]]()
    sides = zip(tokens, translation, gold, wrong, right, strict=True)
    for words, rewritten, wanted, mistaken, found in sides:
        for start, end, kind in sorted((wanted & found) - mistaken):
            if (phrase := tuple(words[start:end])) in seen:
                continue
            seen.add(phrase)
            mistakes = (
                f"{' '.join(words[other.start : other.end])} as {other.type}"
                for other in sorted(mistaken)
                if other.start < end and start < other.end
            )
            written, shown = (marked(own, start, end, _CONTEXT_WORDS) for own in (words, rewritten))
            yield Example(kind, written, shown, ", ".join(mistakes))


@dataclass(frozen=True)
class Evaluation:
    """`metric` is "f1" or "accuracy". Scores run from 0 to 100. With no model, both sides agree.

    `unscored` counts the predicted spans of the types that are not scored, after adaptation.
    """

    metric: str
    before: Score
    after: Score
    gain: Gain
    before_by_type: dict[str, Score]
    after_by_type: dict[str, Score]
    sentences: int
    rewritten_share: float
    fixed: list[Example]
    broken: list[Example]
    unscored: dict[str, int]
    # After adaptation, at each of several thresholds.
    operating_points: list[OperatingPoint] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        model: Model | None,
        gold: Dataset,
        tagger: Adapter,
        label_map: LabelMap,
        seed: int = 0,
        examples: int = 5,
    ) -> Self:
        found = Predictions.of({"model": model} if model else {}, gold, tagger, label_map)
        name = "model" if model else BASELINE
        tokens, translation = found.tokens, found.words[name]
        before, after = found.labels[BASELINE], found.labels[name]
        scorer, old, new = found.scorer, found.statistics[BASELINE], found.statistics[name]
        assert scorer is not None
        found_before, found_after = scorer.spans(before), scorer.spans(after)
        gained = partial(_examples, tokens, translation, scorer.gold)
        return cls(
            "f1" if scorer.has_spans else "accuracy",
            Score.of(*old.sum(axis=0).tolist()),
            Score.of(*new.sum(axis=0).tolist()),
            paired_bootstrap(old, new, seed=seed),
            scorer.by_type(before),
            scorer.by_type(after),
            len(tokens),
            found.rewritten_share(name),
            list(islice(gained(found_before, found_after), examples)),
            list(islice(gained(found_after, found_before), examples)),
            scorer.unscored(after),
            operating_points(found.scores, list(map(len, tokens)), scorer),
        )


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
    if (scorer := predictions.scorer) is None:
        return []

    def as_labels(spans: list[set[Span]]) -> list[str]:
        """The two sides may differ in their scheme, and in the names of their types."""
        return list(chain.from_iterable(map(bio_labels, spans, map(len, predictions.tokens))))

    gold = as_labels(scorer.gold)
    return [list(map(eq, as_labels(scorer.spans(predictions.labels[n])), gold)) for n in names]
