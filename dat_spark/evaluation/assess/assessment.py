"""How a frozen model fares on a corpus, with no labels or with a few."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.progress import quietly, report
from dat_spark.adaptation.methods.repair import findings
from dat_spark.adaptation.methods.repair.learning import learn_target, source_tables
from dat_spark.adaptation.methods.repair.own_source import own_source
from dat_spark.adaptation.methods.repair.repairs import Repairer
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.chunks import sample_of
from dat_spark.adaptation.prediction.constants import CURRENT
from dat_spark.adaptation.prediction.sampled import Outcome, changed_share, outcomes
from dat_spark.adaptation.rescorers.labelled.stored import renames_in
from dat_spark.adaptation.settings import Settings
from dat_spark.adaptation.views import View
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.schema import WORDS, with_columns
from dat_spark.corpus.text.documents import Documents, needed_columns
from dat_spark.corpus.text.labels import OUTSIDE, types_of
from dat_spark.errors import ConfigError
from dat_spark.evaluation.assess.consistency import (
    ChangedSentence,
    UnsteadyName,
    across_systems,
    across_uses,
)
from dat_spark.evaluation.assess.corrections import corrected
from dat_spark.evaluation.assess.labelling import Estimates, Population
from dat_spark.evaluation.assess.stored_draw import StoredDraw
from dat_spark.evaluation.assess.verdict import Verdict
from dat_spark.evaluation.metrics.label_map import LabelMap
from dat_spark.frozen.adapter import Adapter

_MOST_GROUPS, _EXAMPLES = 30, 10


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
class Assessment:
    """`to_label` has the sentences most worth labelling, with the frozen model's own `labels`."""

    overall: Diagnostics
    by_group: dict[str, Diagnostics]
    # Of the corpus, which the frozen model read.
    sampled_share: float
    changed_sentences: list[ChangedSentence]
    unsteady_names: list[UnsteadyName]
    changed_by_model: float | None
    to_label: pa.Table
    estimates: Estimates | None
    draw: StoredDraw | None = field(default=None, repr=False, compare=False)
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
        draw: StoredDraw | None = None,
        more: bool = False,
    ) -> Self:
        """`gold` has a table for each file. With `more`, `to_label` has none of its sentences."""
        if group_by is not None and group_by not in rows.schema.names:
            names = ", ".join(rows.schema.names)
            raise ConfigError(f"--group-by {group_by}: the corpus has only these columns: {names}")
        columns = dict.fromkeys([*needed_columns(rows.schema), *filter(None, [group_by])])
        sample, share = sample_of(rows.select(*columns), sentences)
        text, repair = Documents(sample), repair_model(sample, rows, tagger)
        report(f"Running the frozen model on {len(sample):,} sentences, as written and repaired")
        run = partial(
            outcomes,
            [None, repair, *filter(None, [model and model.held_out()])],
            rows,
            tagger=tagger,
        )
        label_map = _with_learned_names(label_map, model, gold)
        found = run(sample)
        renamed = [
            [_renamed(outcome, label_map) for outcome in side] for side in (found[0], found[-1])
        ]

        views, changed = across_systems(text.tokens, renamed[0], renamed[1], _EXAMPLES)
        uses, unsteady = across_uses(text, found[0], _EXAMPLES)
        counts = with_columns(
            _faults(text, repair, model),
            marked=pa.array([len(outcome.chosen) for outcome in found[0]]),
            **{name: table[name] for table in (views, uses) for name in table.column_names},
        )
        population = Population(text.tokens, found, share)
        draw = draw or population.drawn(seed)
        done = corrected(gold, draw, label_map) if gold else None
        drawn = population.to_label(draw, to_label, done.units.tolist() if done and more else ())
        labels = pa.array([found[0][row].labels for row in drawn], WORDS)
        return cls(
            Diagnostics.of(counts),
            {} if group_by is None else _by_group(counts, sample[group_by]),
            share,
            changed,
            unsteady,
            None if model is None else changed_share(*renamed),
            with_columns(sample.take(drawn), labels=labels),
            None if done is None else population.estimates(done, draw, label_map, run),
            draw,
        )


def repair_model(sample: pa.Table, engine: Dataset, tagger: Adapter) -> Model:
    """Learned from the sample alone, for a second view of each sentence."""
    tokens = sample.select(["tokens"])
    with quietly():
        source = LocalDataset.of(own_source(engine.distribute(tokens), tagger).collect())
        tables = learn_target(
            source_tables(source, None, tagger.word_counts), LocalDataset.of(tokens)
        )
    return Model(
        "repair",
        Settings.of(method="repair"),
        tables | {"prediction": CURRENT.to_table()},
        None,
        {},
    )


def _with_learned_names(label_map: LabelMap, model: Model | None, gold: list[pa.Table]) -> LabelMap:
    """The frozen model alone is scored under the names that the model's labels gave its types."""
    if model is None or model.label_design is None:
        return label_map
    labelled = (file["labels"] for file in gold if "labels" in file.column_names)
    given = {
        kind.lower() for own in labelled for kind in types_of(pc.list_flatten(own).to_pylist())
    }
    learned = {old: new for old, new in model.label_design.renames.items() if old not in given}
    return replace(label_map, renames={**learned, **renames_in(model.tables), **label_map.renames})


def _renamed(outcome: Outcome, label_map: LabelMap) -> Outcome:
    """Another name for the same type is no change."""
    chosen = {s._replace(type=label_map.renamed(s.type)): p for s, p in outcome.chosen.items()}
    return outcome._replace(chosen={s: p for s, p in chosen.items() if s.type != OUTSIDE})


def _faults(text: Documents, repair: Model, model: Model | None) -> pa.Table:
    """A model that has a source judges the writing better than the sample alone can."""
    if model is not None and model.rewriter_type.changes_tokens:
        return findings.faults_of(Repairer(model.tables), View.of(text.encoded, text.spaces))
    faults = findings.faults_of(
        Repairer(repair.tables), View.of(text.encoded, text.spaces), known_count=2
    )
    if model is None:
        return faults
    words, known = text.encoded.words, pc.utf8_lower(model.language_model.vocabulary.words)
    is_unknown = pc.and_not(pc.utf8_is_alpha(words), pc.is_in(pc.utf8_lower(words), known))
    unknown = text.encoded.sums(np.array(is_unknown, bool)[text.encoded.ids])
    return with_columns(faults, unknown_words=pa.array(unknown))


def _by_group(counts: pa.Table, column: pa.ChunkedArray) -> dict[str, Diagnostics]:
    """The largest groups, largest first."""
    names = np.array(
        ["(none)" if value is None else str(value) for value in column.to_pylist()], object
    )
    largest = Counter(names).most_common(_MOST_GROUPS)
    return {name: Diagnostics.of(counts.filter(names == name)) for name, _ in largest}
