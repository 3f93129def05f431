"""Targets against sources: the table of measures, with their references."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import stdtrit

from dat_spark._util.arrays import Floats, Ints
from dat_spark.adaptation.lessons import in_style, style_of
from dat_spark.adaptation.model import Model
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.encoded import Vocabulary
from dat_spark.corpus.schema import OFFSETS
from dat_spark.divergence.catalogue import ESTIMATES, MEASURES
from dat_spark.divergence.measuring import Measured, Unit, measure
from dat_spark.divergence.profile import (
    ORIGINAL,
    WHOLE,
    Instruments,
    Sources,
    count,
    count_all,
    counted_columns,
)
from dat_spark.workflows.runtime.corpora import Corpus, as_dataset

MIN_GROUP_TOKENS = 200
MAX_HELD_SENTENCES = 100_000
"""A source up to this size is counted in this process. A larger one's reference is a sample's."""
MAX_TAGGED_SENTENCES = 5_000
"""The frozen model is run on so much of a source, in runs spread over it."""

MEASURE_ROWS = pa.schema(
    [
        *((name, pa.string()) for name in ("source", "target", "group", "measure")),
        *((name, pa.float64()) for name in ("value", "reference", "translated")),
        *((name, pa.int64()) for name in ("sentences", "tokens")),
        ("note", pa.string()),
    ]
)

_RUN_SENTENCES = 100
_PLACE = ("document_id", "sentence_index")
_MAX_PIECES = 15
# A spread takes more pieces to estimate than a median does.
_MIN_SPREAD_PIECES, _MAX_SPREAD_PIECES = 12, 60


class Reference:
    """The source's first half plays the source, and its second half plays the target.

    Most measures depend on the target's size. So the second half is cut into pieces: runs of
    sentences about as large as the target. The reference is their median.
    """

    def __init__(
        self, sentences: pa.Table, perplexity: bool, words: Vocabulary | None = None
    ) -> None:
        """`sentences` are two or more, and none is empty. `words` are the sources', in order."""
        middle = len(sentences) // 2
        first = {"half": LocalDataset.of(sentences[:middle])}
        self._source = Sources.of(first, perplexity, words)
        if "entities" in sentences.column_names:
            self._source = self._source.with_entities([sentences[:middle]])
        self._target = sentences[middle:].select(counted_columns(sentences.schema))
        self._lengths = pc.list_value_length(self._target["tokens"]).to_numpy()

    def values(self, sizes: Ints) -> dict[str, Floats]:
        """Each measure, for targets of these sizes in tokens."""
        steps, step_of = _steps(sizes, self._lengths.sum())
        return {
            name: np.array([np.median(each) if len(each) else np.nan for each in pieces])[step_of]
            for name, pieces in self._measured(steps, _MAX_PIECES).items()
        }

    def margins(self, name: str, sizes: Ints, rates: Floats) -> Floats:
        """How far a measure strays to one side, at these sizes, no more often than these rates."""
        steps, step_of = _steps(sizes, max(self._lengths.sum() // _MIN_SPREAD_PIECES, 1))
        pieces = self._measured(steps, _MAX_SPREAD_PIECES)[name]
        spreads = np.array([values.std(ddof=1) if len(values) > 1 else 0 for values in pieces])
        degrees = np.array([max(len(values) - 1, 1) for values in pieces])
        # By the quantiles of Student's t.
        at_step = -stdtrit(degrees[step_of], rates) * spreads[step_of]
        # A target may be larger than any piece, and chance shrinks with the root of the size.
        return np.asarray(at_step * np.sqrt(steps[step_of] / sizes))

    def _measured(self, steps: Iterable[int], most: int) -> dict[str, list[Floats]]:
        """For each measure and each size, the values of those pieces that have one."""
        instruments = Instruments(self._source.models_by_id)
        profiles = {
            str(step): count(self._pieces(step, most), "piece", lambda: instruments)
            for step in steps
        }
        measured = measure(self._source, profiles, grouped=True)
        pieces = [
            [row for unit, row in measured.units.items() if unit.target == step and unit.group]
            for step in profiles
        ]
        return {
            name: [values[rows][~np.isnan(values[rows])] for rows in pieces]
            for name, values in measured.values.items()
        }

    def _pieces(self, tokens: int, most: int) -> Dataset:
        """Runs of about this many tokens, spread evenly over the second half."""
        pieces = (np.cumsum(self._lengths) - self._lengths) // tokens
        full = np.unique(pieces[pieces < self._lengths.sum() // tokens])
        chosen = full[np.linspace(0, len(full) - 1, most).astype(int)]
        numbered = self._target.append_column("piece", [pieces])
        return LocalDataset.of(numbered.filter(np.isin(pieces, chosen)))


def _steps(sizes: Ints, largest: int) -> tuple[Ints, Ints]:
    """Sizes rounded to a power of the root of 2, so that a million groups need a few dozen.

    Returns the distinct ones, and each size's place among them.
    """
    rounded = np.rint(2 ** (np.rint(2 * np.log2(np.maximum(sizes, 1))) / 2)).astype(np.int64)
    return np.unique(np.minimum(rounded, largest), return_inverse=True)


@dataclass(frozen=True)
class Comparison:
    sources: Sources
    measured: Measured
    table: pa.Table
    """`MEASURE_ROWS`. `group` is null for a whole target, and `note` says why a value is null."""
    references: Mapping[tuple[str, bool], Reference]
    """By source, and by whether they are for the measures that need a tagger."""

    def nearest(self, target: str) -> list[str]:
        """The sources, with that first whose word frequencies are most like the target's."""
        is_whole = (pc.field("target") == target) & pc.field("group").is_null()
        rows = self.table.filter(is_whole & (pc.field("measure") == "jensen_shannon"))
        return list(rows.sort_by("value")["source"].to_pylist() or self.sources.names)

    def margins(self, source: str, measure: str, sizes: Ints, rates: Floats) -> Floats:
        """`Reference.margins`, or 0 for a source that is too small to tell."""
        reference = self.references.get((source, MEASURES[measure].needs_tagger))
        if reference is None or measure in ESTIMATES:
            return np.zeros(len(sizes))
        return reference.margins(measure, sizes, rates)


class Comparer:
    """Reads its sources once, and then compares any number of targets with them.

    A corpus is what the jobs take: paths, an Arrow, pandas or Spark table, or lists of words.

    Example:
        >>> comparer = Comparer({"pets": [["Dogs", "bark"]]}, perplexity=False)
        >>> rows = comparer.compare({"farm": [["Dogs", "herd"]]}).table.to_pylist()
        >>> {row["measure"]: row["value"] for row in rows}["target_tokens_unknown"]
        0.5
    """

    def __init__(
        self,
        sources: Mapping[str, Corpus],
        perplexity: bool = True,
        model: Model | None = None,
        min_group_tokens: int = MIN_GROUP_TOKENS,
        tag: Callable[[Dataset], Dataset] | None = None,
    ) -> None:
        """With `tag`, which adds `entities`, the outputs of targets that have them are measured."""
        self._style = model.tokenisation if model else None
        sources, corpora, held = self._read(sources), {}, {}
        for name, corpus in sources.items():
            corpora[name], held[name] = _held(corpus, keeps_text=tag is not None)
        self.sources = Sources.of(corpora, perplexity)
        self._style = self._style or style_of(next(iter(corpora.values())))
        self.model, self.min_group_tokens = model, max(min_group_tokens, 1)
        self._references = dict[tuple[str, bool], Reference]()
        # A sample of each source, as `tag` gave it.
        self.tagged = dict[str, pa.Table]()
        for name, sentences in held.items():
            if len(sentences) > 1:
                self._references[name, False] = Reference(sentences, perplexity, self.sources.words)
            if tag is not None:
                self.tagged[name] = rows = tag(sources[name].distribute(_runs(sentences))).collect()
                if len(rows) > 1:
                    self._references[name, True] = Reference(rows, perplexity=False)
        self.sources = self.sources.with_entities(self.tagged.values())

    def instruments(self, others: Sequence[Sources] = ()) -> Instruments:
        """What `count` must apply to a target, for these sources and for any others."""
        models = self.sources.models_by_id
        for sources in others:
            models |= sources.models_by_id
        return Instruments(models, {self.model.id: self.model.translate} if self.model else {})

    def compare(self, targets: Mapping[str, Corpus], group_by: str | None = None) -> Comparison:
        """Measure corpora, in one pass over each."""
        profiles = count_all(self._read(targets), group_by, self.instruments())
        return self.compare_profiles(profiles, grouped=group_by is not None)

    def compare_profiles(self, profiles: Mapping[str, Dataset], grouped: bool) -> Comparison:
        """Measure profiles, whole and, if `grouped`, by the groups that they were counted in."""
        measured = measure(self.sources, profiles, grouped)
        return Comparison(self.sources, measured, self._table(measured), self._references)

    def _read(self, corpora: Mapping[str, Corpus]) -> dict[str, Dataset]:
        """Raw text is tokenised like the model's source, or else like the first source."""
        read = {
            name: given if isinstance(given, Dataset) else in_style(as_dataset(given), self._style)
            for name, given in corpora.items()
        }
        # One corpus on Spark takes them all there.
        spark = next((rows for rows in read.values() if not isinstance(rows, LocalDataset)), None)
        for name, rows in read.items():
            if spark and isinstance(rows, LocalDataset):
                read[name] = spark.distribute(rows.collect())
        return read

    def _table(self, measured: Measured) -> pa.Table:
        units = [unit for unit in measured.units if unit.translator == ORIGINAL]
        rows = np.array([measured.units[unit] for unit in units])
        sentences, tokens = measured.sentences[rows], measured.tokens[rows]
        translator = self.model.id if self.model else "no model"
        after = np.array([measured.units.get(Unit(*unit[:2], translator), -1) for unit in units])
        # A stored profile may have batches that were counted without this model.
        translated = (after >= 0) & (measured.sentences[after] == sentences)
        small = np.array([unit.group != WHOLE for unit in units]) & (tokens < self.min_group_tokens)
        same_in_each = {
            "target": pa.array([unit.target for unit in units]),
            "group": pa.array([unit.group or None for unit in units], pa.string()),
            "sentences": sentences,
            "tokens": tokens,
        }
        too_small = f"too small: under {self.min_group_tokens} tokens"

        def shown(values: Floats) -> pa.Array:
            return pa.array(values, mask=small | np.isnan(values))

        parts = []
        for index, source in enumerate(self.sources.names):
            references = self._reference_values(source, tokens)
            for name, values in measured.values.items():
                value = values[rows, index]
                notes = pa.array([too_small, MEASURES[name].why_missing])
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

    def _reference_values(self, source: str, sizes: Ints) -> dict[str, Floats]:
        return {
            name: values
            for (owner, is_tagged), reference in self._references.items()
            if owner == source
            for name, values in reference.values(sizes).items()
            if MEASURES[name].needs_tagger == is_tagged
        }


def _runs(sentences: pa.Table) -> pa.Table:
    runs = np.arange(len(sentences)) // _RUN_SENTENCES
    chosen = np.linspace(0, runs[-1], MAX_TAGGED_SENTENCES // _RUN_SENTENCES).round()
    return sentences.filter(np.isin(runs, chosen))


def _held(source: Dataset, keeps_text: bool) -> tuple[Dataset, pa.Table]:
    """The source where it is best counted, and its sentences or a sample of them, in order."""
    place = [name for name in _PLACE if name in source.schema.names]
    read_by_tag = [*(field.name for field in OFFSETS), "url", "host", "language"]
    text = [name for name in read_by_tag if keeps_text and name in source.schema.names]
    source = source.select("tokens", *place, *text)
    sentences = source.head(MAX_HELD_SENTENCES + 1)
    if len(sentences) <= MAX_HELD_SENTENCES:
        source = LocalDataset.of(sentences)
    else:
        sentences = source.sample(MAX_HELD_SENTENCES)
        if place:
            sentences = sentences.sort_by([(name, "ascending") for name in place])
    return source, sentences.filter(pc.list_value_length(pc.field("tokens")) > 0)
