"""How a frozen model fares on a corpus, with no labels or with a few."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.progress import quietly, report
from dat_spark.adaptation.chain import UNADAPTED
from dat_spark.adaptation.learning import learn_model
from dat_spark.adaptation.lessons import Lessons, renames_in
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.parts.repair import findings
from dat_spark.adaptation.parts.repair.learning import fit as with_repair
from dat_spark.adaptation.phrases import LONGEST, Phrases
from dat_spark.adaptation.sampling import Result, changed_share, results, sample_of
from dat_spark.adaptation.settings import Settings
from dat_spark.corpus.batch import Batch, needed_columns
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.schema import WORDS, with_columns
from dat_spark.corpus.text.labels import OUTSIDE, Span, types_of
from dat_spark.errors import ConfigError
from dat_spark.evaluation.assess.draw import Draw, corrected
from dat_spark.evaluation.assess.estimates import Estimates, Outcome, Population
from dat_spark.evaluation.assess.verdict import Verdict
from dat_spark.evaluation.estimating import Estimate, Estimator
from dat_spark.evaluation.predictions import unadapted
from dat_spark.evaluation.scores import LabelMap
from dat_spark.frozen.adapter import Adapter

_MOST_GROUPS, _EXAMPLES, _ESTIMATED_SENTENCES = 30, 10, 500
# That repair is never stored, so it may know every word.
_UNFILTERED = Settings.of(method="repair", min_documents=1)

# A sentence as runs of words, each with its type or with none.
Parts = tuple[tuple[str, str], ...]
# A sentence with the frozen model's entities, and with those after adaptation.
ChangedSentence = tuple[Parts, Parts]


@dataclass(frozen=True)
class Diagnostics:
    """What can be seen without labels. All but the first two are shares, from 0 to 1.

    `faults` are of sentences. `unknown_words` are words that the source lacks or, with no model,
    that no well-written sentence has twice. `changed_by_repair` are entities that the adaptation
    adds or takes away; with no model, one that is learned from the sample. `inconsistent_names` are
    uses of a repeated name that get another answer than its usual one.
    """

    sentences: int
    entities: int
    faults: dict[str, float]
    unknown_words: float
    changed_by_repair: float
    inconsistent_names: float

    @classmethod
    def of(cls, counts: pa.Table) -> Self:
        def total(name: str) -> int:
            return int(pc.sum(counts[name]).as_py() or 0)

        return cls(
            len(counts),
            total("marked"),
            findings.shares_of(counts),
            total("unknown_words") / max(total("words"), 1),
            total("changed") / max(total("entities"), 1),
            total("unlike_the_usual") / max(total("repeated_names"), 1),
        )


@dataclass(frozen=True)
class UnsteadyName:
    """How often the model gave each type, or O, to the same words."""

    phrase: str
    types: dict[str, int]


@dataclass(frozen=True)
class Assessment:
    """`to_label` has the sentences most worth labelling, with a model's answers as `labels`."""

    overall: Diagnostics
    by_group: dict[str, Diagnostics]
    # Of the corpus, which the frozen model read.
    sampled_share: float
    changed_sentences: list[ChangedSentence]
    unsteady_names: list[UnsteadyName]
    changed_by_model: float | None
    to_label: pa.Table
    estimates: Estimates | None
    draw: Draw | None = field(default=None, repr=False, compare=False)
    # Where there is no gold. With no model, its `f1` is that of one learned from the sample.
    estimated_f1: Estimate | None = None
    verdict: Verdict | None = None

    @property
    def found(self) -> str:
        return findings.described(self.overall.faults)

    @classmethod
    def of(
        cls,
        rows: Dataset,
        tagger: Adapter,
        model: Model | None,
        gold: list[pa.Table],
        *,
        label_map: LabelMap,
        group_by: str | None,
        sentences: int,
        to_label: int,
        seed: int,
        draw: Draw | None = None,
        more: bool = False,
        examples: Sequence[str] = (),
    ) -> Self:
        """`gold` has a table for each file. With `more`, `to_label` has none of its sentences."""
        if group_by is not None and group_by not in rows.schema.names:
            names = ", ".join(rows.schema.names)
            raise ConfigError(f"--group-by {group_by}: the corpus has only these columns: {names}")
        columns = dict.fromkeys([*needed_columns(rows.schema), *filter(None, [group_by])])
        sample, share = sample_of(rows.select(*columns), sentences)
        text, models = Batch(sample), [model.held_out()] if model else []
        with quietly():  # A repair that is learned from the sample gives a second view of it.
            lessons = Lessons(settings=_UNFILTERED, target=rows.distribute(sample), tagger=tagger)
            repair = with_repair(UNADAPTED, lessons)
        report(f"Running the frozen model on {len(sample):,} sentences, as written and repaired")
        run = partial(results, [unadapted(models), repair, *models], rows, tagger=tagger)
        label_map, each = _with_learned_names(label_map, model, gold), run(sample)
        population = Population(text, each, share)
        found, renamed = population.outcomes, [_renamed(each[n], label_map) for n in (0, -1)]

        before, after = (Outcome.of_each(text, side) for side in renamed)
        views, changed = _across_systems(text.sentences, before, after, _EXAMPLES)
        uses, unsteady = _across_uses(text, found[0], _EXAMPLES)
        counts = with_columns(
            findings.faults_by(model, repair, text),
            marked=pa.array([len(outcome.chosen) for outcome in found[0]]),
            **{name: table[name] for table in (views, uses) for name in table.column_names},
        )
        draw = draw or population.drawn(seed, examples)
        done = corrected(gold, draw, label_map) if gold else None
        estimates = None if done is None else population.estimates(done, draw, label_map, run)
        # Only a model that has learned from labels has doubts about the user's own types.
        if done and more and model and model.labels is not None:
            draw = population.drawn_by_doubt(draw, done.units, seed, examples)
        drawn = population.to_label(draw, to_label, done.units.tolist() if done and more else ())
        labels = pa.array([found[-1 if draw.earlier else 0][row].labels for row in drawn], WORDS)
        return cls(
            Diagnostics.of(counts),
            {} if group_by is None else _by_group(counts, sample[group_by]),
            share,
            changed,
            unsteady,
            None if model is None else changed_share(*renamed),
            with_columns(sample.take(drawn), labels=labels),
            estimates,
            draw,
            None if gold else _estimated(model, lessons, sample, each[-1]),
        )


def _estimated(
    model: Model | None, lessons: Lessons, sample: pa.Table, found: Result
) -> Estimate | None:
    """A frozen model that only votes gives no estimate, and is not asked again."""
    assert lessons.tagger is not None
    assert lessons.target is not None
    if (found.spans.scores == 1).all() or lessons.tagger.output == "tags":
        return None
    rows = sample_of(lessons.target.distribute(sample), _ESTIMATED_SENTENCES)[0]
    with quietly():
        model = model or learn_model(replace(lessons, target=lessons.target.distribute(rows)))
    return Estimator(model.held_out(), lessons.tagger).estimate(rows)


def _with_learned_names(label_map: LabelMap, model: Model | None, gold: list[pa.Table]) -> LabelMap:
    """The frozen model alone is scored under the names that the model's labels gave its types."""
    if model is None or model.labels is None:
        return label_map
    labelled = (file["labels"] for file in gold if "labels" in file.column_names)
    given = {
        kind.lower() for own in labelled for kind in types_of(pc.list_flatten(own).to_pylist())
    }
    learned = {old.lower(): new for old, new in model.renames.items() if old.lower() not in given}
    return replace(
        label_map, renames={**learned, **renames_in(model.label_map), **label_map.renames}
    )


def _renamed(found: Result, label_map: LabelMap) -> Result:
    """Another name for the same type is no change."""
    names = {kind: label_map.renamed(kind) for kind in found.entities.types.tolist()}
    return found._replace(entities=found.entities.renamed(names))


def _by_group(counts: pa.Table, column: pa.ChunkedArray) -> dict[str, Diagnostics]:
    """The largest groups, largest first."""
    names = np.array(
        ["(none)" if value is None else str(value) for value in column.to_pylist()], object
    )
    largest = Counter(names).most_common(_MOST_GROUPS)
    return {name: Diagnostics.of(counts.filter(names == name)) for name, _ in largest}


def _across_systems(
    tokens: list[list[str]], before: Sequence[Outcome], after: Sequence[Outcome], examples: int
) -> tuple[pa.Table, list[ChangedSentence]]:
    """For each sentence, its `entities` with or without adaptation, and those `changed` by it."""
    sides = [(set(old.chosen), set(new.chosen)) for old, new in zip(before, after, strict=True)]
    differing = [len(old ^ new) for old, new in sides]
    # Many changes in a short sentence make the best example.
    worst = sorted(
        np.flatnonzero(differing), key=lambda row: -(differing[row] ** 2) / (len(tokens[row]) + 10)
    )
    shown = [(tokens[row], *sides[row]) for row in worst[: 3 * examples]]
    changed = ((_parts(words, old), _parts(words, new)) for words, old, new in shown)
    counts = {"entities": [len(old | new) for old, new in sides], "changed": differing}
    return pa.table(counts), list(dict.fromkeys(changed))[:examples]


def _across_uses(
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
        parts.append((" ".join(words[place:start]), ""))
        parts.append((" ".join(words[max(start, place) : end]), kind))
        place = end
    return tuple(part for part in parts if part[0])
