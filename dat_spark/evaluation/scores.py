"""Score predicted labels against gold ones, and test whether two scores differ."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from dat_spark._util.arrays import Floats, Ints
from dat_spark.corpus.text.labels import (
    OUTSIDE,
    Span,
    SpanScores,
    bio_labels,
    count_labels,
    disjoint,
    entity_spans,
    marks_spans,
    parse_label,
    unnamed,
    usual_type,
)
from dat_spark.errors import ConfigError, InputError, warn

# As a mapping, or as entries such as "PERSON=PER", of which one string may hold several.
Renames = Mapping[str, str] | Sequence[str] | str | None
Types = Sequence[str] | str | None

_TYPES_SHOWN = 20
_FINE_PLACES = ("GPE", "FAC")

Labels = Sequence[Sequence[str]]

THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True)
class LabelMap:
    """For the gold and the tagger alike, in any letter case. `renames` has lower-case keys."""

    renames: Mapping[str, str] = field(default_factory=dict)
    types: tuple[str, ...] = ()

    @classmethod
    def of(cls, renames: Renames = None, types: Types = None) -> Self:
        if isinstance(renames, Mapping):
            pairs = [(str(old), new) for old, new in renames.items()]
        else:
            pairs = [(old, new) for old, _, new in (e.partition("=") for e in _entries(renames))]
        found: dict[str, str] = {}
        for old, new in ((old.strip(), new.strip()) for old, new in pairs):
            if not old or not new:
                raise ConfigError(f"--label-map takes entries such as PERSON=PER, not {old!r}")
            if found.setdefault(old.lower(), new) != new:
                raise ConfigError(f"--label-map gives {old} two names")
        return cls(found, tuple(_entries(types)))

    def renamed(self, name: str) -> str:
        """Of a type, or of a whole label such as `LABEL_1`."""
        return self.renames.get(name.lower(), name)

    def meant(self, kind: str, gold: Collection[str], given: Collection[str]) -> str:
        """The gold's one name for a type among those `given`, or else the type itself.

        Nothing is guessed about a kind of name that the user has mapped, or where both sides tell
        a GPE from other places.
        """
        usual = usual_type(kind)
        alike = [name for name in gold if usual_type(name) == usual]
        if len(alike) != 1 or usual in map(usual_type, self.renames):
            return kind
        return kind if alike[0] in given and alike[0].upper() in _FINE_PLACES else alike[0]

    def labels(self, sentences: Sequence[Sequence[str]]) -> Sequence[Sequence[str]]:
        """With whole labels renamed. A bare label is a type too, and waits for its span."""
        whole = {
            old: new
            for old, new in self.renames.items()
            if unnamed([old]) or old == "0" or not parse_label(old).is_bare
        }
        if not whole:
            return sentences
        return [[whole.get(label.lower(), label) for label in labels] for labels in sentences]

    def scored_types(self, gold: Collection[str]) -> dict[str, str]:
        """The gold's spelling of each, by its lower case."""
        spellings = {kind.lower(): kind for kind in sorted(gold, reverse=True) if kind != OUTSIDE}
        if missing := [kind for kind in self.types if kind.lower() not in spellings]:
            raise ConfigError(f"--types names {missing[0]}, but the gold has {_listed(gold)}")
        wanted = {kind.lower() for kind in self.types} or spellings
        return {key: kind for key, kind in spellings.items() if key in wanted}


def _check_types(gold: Collection[str], predicted: Counter[str], scored: Collection[str]) -> None:
    """Refuse a score that would only measure how the two sets are named."""
    theirs, ours = ({kind.lower() for kind in kinds} for kinds in (gold, predicted))
    remedy = "give the names that mean the same with --label-map, as in PROTEIN=GENE"
    if numbers := unnamed(gold) or unnamed(predicted):
        remedy = (
            f"labels such as {numbers[0]} are numbers with no known meaning: name the gold's with "
            "--label-names, or either side's with --label-map, as in LABEL_1=B-PER"
        )
    if theirs and ours and not theirs & ours:
        raise InputError(
            f"the gold and the tagger share no type: the gold has {_listed(gold)}, and the tagger "
            f"gives {_listed(predicted)}; {remedy}"
        )
    missed = [kind for kind in scored if kind.lower() not in ours]
    others = [kind for kind, _ in predicted.most_common() if kind.lower() not in theirs]
    if numbers:
        warn(f"this is the accuracy of plain tags; {remedy}")
    elif missed and others:
        warn(
            f"the tagger never gives {_listed(missed)}, and the gold never has {_listed(others)}; "
            f"{remedy}"
        )


def _entries(given: Sequence[str] | str | None) -> list[str]:
    parts = [given] if isinstance(given, str) else given or []
    return [entry.strip() for part in parts for entry in part.split(",") if entry.strip()]


def _listed(kinds: Iterable[str]) -> str:
    names = sorted(kind or "spans with no type" for kind in kinds)
    return ", ".join(names[:_TYPES_SHOWN]) + " and more" * (len(names) > _TYPES_SHOWN)


@dataclass(frozen=True)
class Score:
    """From 0 to 100. Over plain tags of all types, all three are the accuracy."""

    precision: float
    recall: float
    f1: float
    support: int

    @classmethod
    def of(cls, correct: int, predicted: int, gold: int) -> "Score":
        precision, recall = 100 * correct / max(predicted, 1), 100 * correct / max(gold, 1)
        return cls(precision, recall, 200 * correct / max(predicted + gold, 1), gold)


class Scorer:
    """Scores predictions against one set of gold labels.

    With a `label_map`, only the types that the gold annotates are scored. With none, all are.
    """

    def __init__(self, gold: Labels, label_map: LabelMap | None = None) -> None:
        self._map, self._lengths = label_map or LabelMap(), [len(labels) for labels in gold]
        self.has_spans = marks_spans(count_labels(self._map.labels(gold)))
        self._gold_types = set(self._type_counts(gold))
        self._scored = label_map.scored_types(self._gold_types) if label_map else {}
        self.gold = self.spans(gold)

    def spans(self, sentences: Labels) -> list[set[Span]]:
        """Those that are scored. With plain tags, each token is a span."""
        found = self._all_spans(sentences)
        if not self._scored or not (self.has_spans or self._map.types):
            return found
        names = self._gold_names({span.type for spans in found for span in spans})
        return [{s._replace(type=names[s.type]) for s in own if s.type in names} for own in found]

    def _gold_names(self, given: Collection[str]) -> dict[str, str]:
        """Of the given types that are scored. Usual names meet, such as PERSON and PER."""
        names = {kind: self._map.meant(kind, self._gold_types, given) for kind in given}
        return {
            kind: self._scored[key]
            for kind in given
            if (key := names[kind].lower()) in self._scored
        }

    def check(self, *predicted: Labels) -> None:
        """Raise or warn if the tagger seems to name its types otherwise than the gold."""
        counts = sum(map(self._type_counts, predicted), Counter[str]())
        counts = Counter(
            {self._map.meant(k, self._gold_types, counts): n for k, n in counts.items()}
        )
        _check_types(self._gold_types, counts, self._scored.values() if self.has_spans else ())

    def unscored(self, predicted: Labels) -> dict[str, int]:
        """How many spans were predicted of each type that is not scored."""
        counts = self._type_counts(predicted) if self._scored and self.has_spans else Counter()
        scored = self._gold_names(counts)
        return {kind: n for kind, n in counts.most_common() if kind not in scored}

    def _type_counts(self, sentences: Labels) -> Counter[str]:
        return Counter(span.type for spans in self._all_spans(sentences) for span in spans)

    def _all_spans(self, sentences: Labels) -> list[set[Span]]:
        if [len(labels) for labels in sentences] != self._lengths:
            raise InputError("the predicted labels are not as many as the gold ones")
        sentences, renamed = self._map.labels(sentences), self._map.renamed
        if not self.has_spans:
            return [
                {Span(i, i + 1, renamed(tag)) for i, tag in enumerate(tags)} for tags in sentences
            ]
        return [
            {
                s._replace(type=kind)
                for s in entity_spans(labels)
                if (kind := renamed(s.type)) != OUTSIDE
            }
            for labels in sentences
        ]

    def statistics(self, predicted: Labels) -> Ints:
        """For each sentence: how many spans are correct, predicted and gold."""
        pairs = zip(self.spans(predicted), self.gold, strict=True)
        rows = [(len(found & gold), len(found), len(gold)) for found, gold in pairs]
        return np.array(rows, np.int64).reshape(-1, 3)

    def score(self, predicted: Labels) -> float:
        return float(f1_of(self.statistics(predicted).sum(axis=0)))

    def by_type(self, predicted: Labels) -> dict[str, Score]:
        correct, found, gold = Counter[str](), Counter[str](), Counter[str]()
        for given, right in zip(self.spans(predicted), self.gold, strict=True):
            for counter, spans in ((correct, given & right), (found, given), (gold, right)):
                counter.update(span.type for span in spans)
        return {
            kind: Score.of(correct[kind], found[kind], gold[kind]) for kind in sorted(found | gold)
        }


def f1_of(totals: Ints) -> Floats:
    """The F1 of summed `Scorer.statistics`, along the last axis."""
    return np.asarray(200 * totals[..., 0] / np.maximum(totals[..., 1] + totals[..., 2], 1))


@dataclass(frozen=True)
class Gain:
    """A difference in score, its 95% interval, and the two-sided p-value of no difference."""

    value: float
    low: float
    high: float
    p_value: float

    def __str__(self) -> str:
        return f"{self.value:+.1f} ({self.low:+.1f} to {self.high:+.1f})"


def paired_bootstrap(before: Ints, after: Ints, samples: int = 1000, seed: int = 0) -> Gain:
    """Compare two systems by their `Scorer.statistics` on the same sentences."""
    # Sentences with equal statistics are alike to the draw, so its cost does not grow with them.
    rows, counts = np.unique(np.hstack([before, after]), axis=0, return_counts=True)
    draws = np.random.default_rng(seed).multinomial(len(before), counts / len(before), samples)
    totals = draws @ rows
    gains = f1_of(totals[:, 3:]) - f1_of(totals[:, :3])
    low, high = np.percentile(gains, [2.5, 97.5])
    against = min(int((gains <= 0).sum()), int((gains >= 0).sum()))
    value = f1_of(after.sum(axis=0)) - f1_of(before.sum(axis=0))
    return Gain(float(value), float(low), float(high), min(1.0, 2 * (against + 1) / (samples + 1)))


@dataclass(frozen=True)
class OperatingPoint:
    """From 0 to 100. A gold name has `leaked` if a token of it is in no entity of a scored type."""

    threshold: float
    precision: float
    recall: float
    leaked: float


def _precision_and_recall(counts: Ints) -> tuple[float, float]:
    score = Score.of(*counts.sum(axis=0).tolist())
    return score.precision, score.recall


def operating_points(
    scores: Sequence[SpanScores],
    lengths: Sequence[int],
    scorer: Scorer,
    measured: Callable[[Ints], tuple[float, float]] = _precision_and_recall,
) -> list[OperatingPoint]:
    """`scores` are of each sentence's spans of tokens.

    `measured` gives precision and recall from each sentence's correct, predicted and gold spans.
    """
    # Of equals the longer is better, as when entities are chosen.
    best = [disjoint(sorted(row, key=lambda s: (-row[s], s.start - s.end, s))) for row in scores]
    points = []
    for threshold in THRESHOLDS if scorer.has_spans else ():
        labels = [
            bio_labels([span for span in spans if row[span] >= threshold], length)
            for spans, row, length in zip(best, scores, lengths, strict=True)
        ]
        counts, covered = scorer.statistics(labels), []
        for found, gold in zip(scorer.spans(labels), scorer.gold, strict=True):
            hidden = {token for span in found for token in range(span.start, span.end)}
            covered.append(sum(hidden.issuperset(range(s.start, s.end)) for s in gold))
        _, hidden_share = measured(np.column_stack([covered, counts[:, 1:]]))
        points.append(OperatingPoint(threshold, *measured(counts), 100 - hidden_share))
    return points
