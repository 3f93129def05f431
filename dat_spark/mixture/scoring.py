"""The scores of mixtures on targets: counted in one map and reduce, or read from a user's table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Floats, Ints
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.corpus.reading.readers.sheets import named_rows
from dat_spark.errors import ConfigError, InputError
from dat_spark.io.location import PathLike
from dat_spark.mixture.parser.mixer import Analyses, Mixer, sums_by_sentence
from dat_spark.mixture.parser.source import ANNOTATIONS, check_treebank
from dat_spark.mixture.weights import parse_weights, place_of

METRICS = ("las", "uas", "tagging")

# Counts a run of sentences, given its analyses, as [count, sentence].
Count = Callable[[pa.Table, Analyses], Ints]

_SUMS = pa.schema(dict.fromkeys(["part", "place", "sum"], pa.int64()))
# Tokens times mixtures, so that the analyses of many mixtures fit in memory.
_ANALYSES_AT_ONCE = 2_000_000
_TASKS_A_CORE = 4
_SCORE_COLUMNS = ("score", "las", "accuracy", "f1")
_MIXTURE_COLUMNS = ("mixture", "source")


def score_mixtures(
    engine: Dataset, mixer: Mixer, mixtures: Floats, targets: Mapping[str, pa.Table]
) -> dict[str, Floats]:
    """Each of `METRICS` as [target, mixture], in percent of all tokens."""
    for name, treebank in targets.items():
        check_treebank(name, treebank)
    parts = [np.full(len(treebank), part) for part, treebank in enumerate(targets.values())]
    sentences = in_tasks(engine, targets.values(), parts)
    correct = sum_by_part(sentences, len(parts), mixer, mixtures, partial(correct_tokens, mixer))
    tokens = np.array([[len(pc.list_flatten(each["tokens"]))] for each in targets.values()])
    return dict(zip(METRICS, np.hsplit(100 * correct / tokens, len(METRICS)), strict=True))


def in_tasks(engine: Dataset, treebanks: Iterable[pa.Table], parts: Sequence[Ints]) -> Dataset:
    """The treebanks with each sentence's `part`, spread over the engine's cores."""
    gold = [treebank.select(["tokens", *ANNOTATIONS]) for treebank in treebanks]
    rows = pa.concat_tables(gold, promote_options="permissive")
    rows = rows.append_column("part", [np.concatenate(parts)])
    # Shuffled, so that no task gets all the long sentences of one treebank.
    shuffled = rows.take(np.random.default_rng(0).permutation(len(rows)))
    return engine.distribute(shuffled, _TASKS_A_CORE * engine.parallelism)


def sum_by_part(
    sentences: Dataset, parts: int, mixer: Mixer, mixtures: Floats, count: Count
) -> Ints:
    """The counts as [part, count]. The column `part` of the sentences is below `parts`."""
    step = partial(_sum_batch, sentences.share((mixer, mixtures, count)))
    rows = sentences.map(step, _SUMS).sum_by("part", "place").collect()
    part, place, total = (rows[name].to_numpy() for name in _SUMS.names)
    sums = np.zeros((parts, place.max(initial=0) + 1), np.int64)
    sums[part, place] = total
    return sums


def correct_tokens(mixer: Mixer, gold: pa.Table, found: Analyses) -> Ints:
    """For each of `METRICS`, then for each mixture, as [count, sentence]."""
    tags, relations = (Encoded.of(gold[column]) for column in ("labels", "relations"))
    gold_tags = Vocabulary(pa.array(mixer.tags)).ids_of(tags.words)[tags.ids]
    gold_relations = Vocabulary(pa.array(mixer.relations)).ids_of(relations.words)[relations.ids]
    attached = found.heads == pc.list_flatten(gold["heads"]).to_numpy()
    hits = [attached & (found.relations == gold_relations), attached, found.tags == gold_tags]
    return np.vstack([sums_by_sentence(hit, tags.offsets) for hit in hits])


def _sum_batch(shared: Shared[tuple[Mixer, Floats, Count]], batch: pa.Table) -> pa.Table:
    mixer, mixtures, count = shared()
    runs = Encoded.of(batch["tokens"]).offsets[1:] * len(mixtures) // _ANALYSES_AT_ONCE
    tables = []
    for run in np.unique(runs):
        sentences = batch.filter(runs == run).sort_by("part")
        counts = count(sentences, mixer.analyse(sentences["tokens"], mixtures))
        parts, starts = np.unique(sentences["part"].to_numpy(), return_index=True)
        sums = np.add.reduceat(counts, starts, axis=1)
        places, columns = np.indices(sums.shape).reshape(2, -1)
        tables.append(pa.table([parts[columns], places, sums.ravel()], schema=_SUMS))
    return pa.concat_tables(tables)


@dataclass(frozen=True)
class Scores:
    """Row i says that the mixture `weights[i]` scored `values[i]` on `targets[target_of[i]]`."""

    sources: Sequence[str]
    targets: Sequence[str]
    target_of: Ints
    weights: Floats
    values: Floats
    is_ours: bool = False
    """Whether they have the columns of `mixture score`, and so are of the built-in parser."""

    @property
    def full_marks(self) -> float:
        """Scores are either fractions or percentages."""
        return 1.0 if self.values.max(initial=0) <= 1 else 100.0

    @classmethod
    def read(
        cls,
        given: PathLike | pa.Table,
        sources: Sequence[str],
        targets: Sequence[str],
        column: str | None = None,
        encoding: str = "utf-8",
    ) -> Self:
        """A table, CSV or xlsx file with `target`, a score and, for several sources, `mixture`.

        Targets that have no score are left out.
        """
        rows: Iterable[tuple[int, Mapping[str, Any]]]
        if hasattr(given, "columns"):
            name, table = "the scores", pa.table(given)
            lowered = table.rename_columns([header.lower() for header in table.column_names])
            rows = enumerate(lowered.to_pylist(), 1)
        else:
            name, rows = str(given), named_rows(given, ["target"], encoding, min_columns=2)
        places, weights, values = [], [], []
        for line, row in rows:
            try:
                places.append(place_of(_cell(row, ["target"]), targets, "target"))
                alone = len(sources) == 1 and not row.keys() & _MIXTURE_COLUMNS
                mixture = sources[0] if alone else _cell(row, _MIXTURE_COLUMNS)
                weights.append(parse_weights(mixture, sources))
                values.append(_score(_cell(row, [column] if column else _SCORE_COLUMNS)))
            except ConfigError as error:
                raise InputError.at(name, line, str(error)) from error
        if not values:
            raise InputError.at(name, None, "it has no scores")
        scored, target_of = np.unique(places, return_inverse=True)
        names, is_ours = [targets[i] for i in scored], row.keys() == {"target", "mixture", *METRICS}
        return cls(sources, names, target_of, np.array(weights), np.array(values), is_ours)


def _cell(row: Mapping[str, Any], names: Sequence[str]) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking a name for a formula."""
    for name in names:
        if name.lower() in row:
            text = str(row[name.lower()])
            return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text
    raise ConfigError(f"no column is named {' or '.join(names)}; there are: {', '.join(row)}")


def _score(text: str) -> float:
    # No score reaches a thousand, so a comma can only be a decimal mark.
    try:
        score = float(text.removesuffix("%").replace(",", "."))
    except ValueError:
        score = -1
    if not 0 <= score <= 100:
        raise ConfigError(f"{text!r} is not a score from 0 to 1, or from 0 to 100")
    return score
