"""Targets against sources: the table of measures, with their references."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Floats
from dat_spark.adaptation.model import Model
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.divergence.groups import WHOLE
from dat_spark.divergence.measuring import Measured, Unit, measure
from dat_spark.divergence.profile import ORIGINAL, Instruments, count_all
from dat_spark.divergence.reference import Reference
from dat_spark.divergence.sources import Sources

MIN_GROUP_TOKENS = 200
MAX_HELD_SENTENCES = 100_000
"""A source up to this size is counted in this process. A larger one's reference is a sample's."""

MEASURE_ROWS = pa.schema(
    [
        *((name, pa.string()) for name in ("source", "target", "group", "measure")),
        *((name, pa.float64()) for name in ("value", "reference", "translated")),
        *((name, pa.int64()) for name in ("sentences", "tokens")),
        ("note", pa.string()),
    ]
)

_NOT_SCORED = "the stored profile was not scored with this source's language model"
_PLACE = ("document_id", "sentence_index")


@dataclass(frozen=True)
class Comparison:
    sources: Sources
    measured: Measured
    table: pa.Table
    """`MEASURE_ROWS`. `group` is null for a whole target, and `note` says why a value is null."""


class Comparer:
    """Reads its sources once, and then compares any number of targets with them."""

    def __init__(
        self,
        sources: Mapping[str, Dataset],
        perplexity: bool = True,
        model: Model | None = None,
        min_group_tokens: int = MIN_GROUP_TOKENS,
    ) -> None:
        corpora, held = {}, {}
        for name, corpus in sources.items():
            corpora[name], held[name] = _held(corpus)
        self.sources = Sources.of(corpora, perplexity)
        self.model, self.min_group_tokens = model, max(min_group_tokens, 1)
        self._references = {
            name: Reference(self.sources, sentences)
            for name, sentences in held.items()
            if len(sentences) > 1
        }

    def instruments(self, others: Sequence[Sources] = ()) -> Instruments:
        """What `count` must apply to a target, for these sources and for any others."""
        models = self.sources.models_by_id
        for sources in others:
            models |= sources.models_by_id
        return Instruments(models, {self.model.id: self.model.translate} if self.model else {})

    def compare(self, targets: Mapping[str, Dataset], group_by: str | None = None) -> Comparison:
        """Measure corpora, in one pass over each."""
        profiles = count_all(targets, group_by, self.instruments())
        return self.compare_profiles(profiles, grouped=group_by is not None)

    def compare_profiles(self, profiles: Mapping[str, Dataset], grouped: bool) -> Comparison:
        """Measure profiles, whole and, if `grouped`, by the groups that they were counted in."""
        measured = measure(self.sources, profiles, grouped)
        return Comparison(self.sources, measured, self._table(measured))

    def _table(self, measured: Measured) -> pa.Table:
        units = [unit for unit in measured.units if unit.translator == ORIGINAL]
        rows = np.array([measured.units[unit] for unit in units])
        sentences, tokens = measured.sentences[rows], measured.tokens[rows]
        after = np.array([self._translated_row(measured, unit) for unit in units])
        # A stored profile may have batches that were counted without this model.
        translated = (after >= 0) & (measured.sentences[after] == sentences)
        small = np.array([unit.group != WHOLE for unit in units]) & (tokens < self.min_group_tokens)
        same_in_each = {
            "target": pa.array([unit.target for unit in units]),
            "group": pa.array([unit.group or None for unit in units], pa.string()),
            "sentences": sentences,
            "tokens": tokens,
        }
        notes = pa.array([f"too small: under {self.min_group_tokens} tokens", _NOT_SCORED])

        def shown(values: Floats) -> pa.Array:
            return pa.array(values, mask=small | np.isnan(values))

        parts = []
        for index, source in enumerate(self.sources.names):
            reference = self._references.get(source)
            references = reference.values(tokens) if reference else {}
            for name, values in measured.values.items():
                value = values[rows, index]
                fine = ~small & ~np.isnan(value)
                columns = {
                    "source": pa.repeat(source, len(units)),
                    "measure": pa.repeat(name, len(units)),
                    "value": shown(value),
                    "reference": shown(references.get(name, np.full(len(units), np.nan))),
                    "translated": shown(np.where(translated, values[after, index], np.nan)),
                    "note": notes.take(pa.array(np.where(small, 0, 1), mask=fine)),
                }
                parts.append(pa.table(columns | same_in_each, schema=MEASURE_ROWS))
        return pa.concat_tables(parts).combine_chunks()

    def _translated_row(self, measured: Measured, unit: Unit) -> int:
        return measured.units.get(unit._replace(translator=self.model.id), -1) if self.model else -1


def _held(source: Dataset) -> tuple[Dataset, pa.Table]:
    """The source where it is best counted, and its sentences or a sample of them, in order."""
    place = [name for name in _PLACE if name in source.schema.names]
    source = source.select("tokens", *place)
    sentences = source.head(MAX_HELD_SENTENCES + 1)
    if len(sentences) <= MAX_HELD_SENTENCES:
        source = LocalDataset.of(sentences)
    else:
        sentences = source.sample(MAX_HELD_SENTENCES)
        if place:
            sentences = sentences.sort_by([(name, "ascending") for name in place])
    return source, sentences.filter(pc.list_value_length(pc.field("tokens")) > 0)
