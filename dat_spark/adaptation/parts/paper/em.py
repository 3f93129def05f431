"""Expectation maximisation of P(target word | source word) over aligned snippets.

Two snippets can align only if they have the same frame: the same context and pivots, with a hole
for each other word. Target snippets whose frame the source lacks are dropped before any shuffle,
and equal ones are counted. The frames' work is laid end to end and cut into equal shards, so a
common frame spreads over several. That is exact, since each target snippet is normalised over its
own candidates. An iteration maps the shards to expected counts, adds them, and saves a checkpoint.
The driver holds the source's snippets, its trigram counts and the table, and never the target.
"""

import hashlib
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats, Ints, column_matrix, offsets_of, sorted_distinct
from dat_spark._util.jit import jit, jit_leaf
from dat_spark._util.progress import report
from dat_spark.adaptation.part import WORD_PAIRS
from dat_spark.adaptation.parts.paper.alignment import Alignment
from dat_spark.adaptation.parts.paper.snippets import HOLE, SourceGroups
from dat_spark.corpus.dataset import Shared, Step
from dat_spark.corpus.encoded import Vocabulary
from dat_spark.errors import ModelError
from dat_spark.io.stored import Format, Stored

_PAIRS = pa.schema([("pair", pa.int64())])
# The log-likelihood adds up like the counts, under a cell number of its own.
_COUNTS = pa.schema([("cell", pa.int64()), ("count", pa.float64())])
# Up to here the driver adds the shards' counts itself, which spares a shuffle.
_FEW_SHARDS = 8

# A checkpoint has the expected counts of the last finished iteration.
FORMAT = Format("EM checkpoint", 1)


class Cells(NamedTuple):
    """The word pairs that can align: target t has the sorted `sources[bounds[t]:bounds[t + 1]]`."""

    bounds: Ints
    sources: Ints


def estimate(
    alignment: Alignment, source: Vocabulary, iterations: int, checkpoint: Path | None
) -> tuple[pa.Table, list[float]]:
    """The `WORD_PAIRS`, and the log-likelihood under the table that each iteration started from."""
    shards, fingerprint = alignment.shards, _fingerprint(alignment)
    groups = shards.share(alignment.groups)
    cells = _cells(alignment, groups)
    shared_cells = shards.share(cells)
    probabilities = np.full(len(cells.sources), 1 / len(alignment.targets))
    likelihoods: list[float] = []
    if checkpoint and (done := _last_iteration(checkpoint, fingerprint, iterations)):
        probabilities = _normalised(cells, done.tables["expected_counts"]["count"].to_numpy())
        likelihoods = done.details["log_likelihoods"]
        report(f"Resuming after EM iteration {len(likelihoods)}")

    for number in range(len(likelihoods) + 1, iterations + 1):
        step = partial(_expected_counts, groups, shared_cells, shards.share(probabilities))
        table = _gathered(alignment, step, _COUNTS)
        sums = np.bincount(table["cell"].to_numpy(), table["count"], len(probabilities) + 1)
        counts, likelihoods = np.asarray(sums[:-1], float), [*likelihoods, float(sums[-1])]
        if checkpoint:
            details = {"fingerprint": fingerprint, "log_likelihoods": likelihoods}
            tables = {"expected_counts": pa.table({"count": counts})}
            FORMAT.save(checkpoint / f"iteration-{number}", details, tables, overwrite=True)
            shutil.rmtree(checkpoint / f"iteration-{number - 1}", ignore_errors=True)
        probabilities = _normalised(cells, counts)
        message = f"EM iteration {number} of {iterations}: log-likelihood {likelihoods[-1]:,.1f}"
        report(message, number, log_likelihood=likelihoods[-1])
    owners = np.arange(len(alignment.targets)).repeat(np.diff(cells.bounds))
    targets = alignment.targets.words.take(owners)
    pairs = pa.table([source.words.take(cells.sources), targets, probabilities], schema=WORD_PAIRS)
    return pairs.filter(probabilities > 0), likelihoods


def _last_iteration(checkpoint: Path, fingerprint: str, at_most: int) -> Stored | None:
    """What a killed run saved, if it had the same snippets."""
    for number in range(at_most, 0, -1):
        with suppress(ModelError):  # What is missing or damaged is computed again.
            stored = FORMAT.load(checkpoint / f"iteration-{number}")
            if stored.details["fingerprint"] == fingerprint:
                return stored
    return None


def _gathered(alignment: Alignment, step: Step, schema: pa.Schema) -> pa.Table:
    """The step's rows for all shards, keyed by their first column. A key may still repeat."""
    rows = alignment.shards.map(step, schema)
    is_few = alignment.shard_count <= _FEW_SHARDS
    return (rows if is_few else rows.sum_by(schema.names[0])).collect()


def _normalised(cells: Cells, counts: Floats) -> Floats:
    totals = np.bincount(cells.sources, counts)[cells.sources]
    return np.asarray(np.divide(counts, totals, out=np.zeros(len(counts)), where=totals > 0))


def _fingerprint(alignment: Alignment) -> str:
    groups = alignment.groups
    digest = hashlib.sha256("\n".join(alignment.targets.words.to_pylist()).encode())
    for part in (*vars(groups).values(), alignment.target_counts, alignment.group_counts):
        digest.update(part.tobytes())
    return digest.hexdigest()


def _cells(alignment: Alignment, groups: Shared[SourceGroups]) -> Cells:
    pairs = sorted_distinct(
        _gathered(alignment, partial(_word_pairs, groups), _PAIRS)["pair"].to_numpy()
    )
    bounds = offsets_of(np.bincount(pairs >> 32, minlength=len(alignment.targets)))
    return Cells(bounds, pairs.astype(np.int32))


def _word_pairs(shared: Shared[SourceGroups], shard: pa.Table) -> pa.Table:
    groups = shared()
    words = column_matrix(shard["words"], groups.words.shape[1])
    pairs = _list_pairs(groups.bounds, groups.words, np.array(shard["group"]), words)
    return pa.table({"pair": sorted_distinct(pairs)})


@jit
def _list_pairs(bounds: Ints, sources: Ints, groups: Ints, targets: Ints) -> Ints:
    sizes = (bounds[groups + 1] - bounds[groups]) * (targets != HOLE).sum(axis=1)
    pairs, filled = np.empty(sizes.sum(), np.int64), 0
    for snippet, group in enumerate(groups):
        for place, target in enumerate(targets[snippet]):
            if target != HOLE:
                for candidate in range(bounds[group], bounds[group + 1]):
                    pairs[filled] = np.int64(target) << 32 | sources[candidate, place]
                    filled += 1
    return pairs


def _expected_counts(
    shared: Shared[SourceGroups],
    cells: Shared[Cells],
    probabilities: Shared[Floats],
    shard: pa.Table,
) -> pa.Table:
    groups = shared()
    words = column_matrix(shard["words"], groups.words.shape[1])
    # Snippets of one word in a row find its cells in the processor's cache.
    order = np.argsort(words.max(axis=1), kind="stable")
    sums = _expect(
        (groups.bounds, groups.words, groups.counts),
        (shard["group"].to_numpy()[order], words[order], shard["count"].to_numpy()[order]),
        cells(),
        probabilities(),
    )
    used = np.flatnonzero(sums)
    return pa.table({"cell": used, "count": sums[used]})


@jit
def _expect(
    source: tuple[Ints, Ints, Ints],
    target: tuple[Ints, Ints, Ints],
    cells: Cells,
    probabilities: Floats,
) -> Floats:
    """The expected count of each cell, and after them the log-likelihood."""
    bounds, source_words, source_counts = source
    groups, target_words, target_counts = target
    sums = np.zeros(len(probabilities) + 1)
    largest, length = np.diff(bounds).max(), target_words.shape[1]
    weights, found = np.empty(largest), np.empty((length, largest), np.int64)
    all_sources = source_counts.sum()
    for snippet, group in enumerate(groups):
        first, size = bounds[group], bounds[group + 1] - bounds[group]
        weights[:size] = source_counts[first : first + size]
        for place, word in enumerate(target_words[snippet]):
            if word != HOLE:
                cell, low, high = cells.bounds[word], cells.bounds[word], cells.bounds[word + 1]
                for candidate in range(size):
                    cell = _seek(
                        cells.sources, low, high, cell, source_words[first + candidate, place]
                    )
                    found[place, candidate] = cell
                    weights[candidate] *= probabilities[cell]
        total = weights[:size].sum()
        if total > 0:
            sums[-1] += target_counts[snippet] * np.log(total / all_sources)
            for place, word in enumerate(target_words[snippet]):
                if word != HOLE:
                    for candidate in range(size):
                        share = target_counts[snippet] * (weights[candidate] / total)
                        sums[found[place, candidate]] += share
    return sums


@jit_leaf
def _seek(values: Ints, low: int, high: int, near: int, value: int) -> int:
    """The place of a value in the sorted `values[low:high]`; quick if it is just after `near`."""
    if values[near] <= value:
        low, reach = near, 1
        while low + reach < high and values[low + reach] <= value:
            low, reach = low + reach, 2 * reach
        high = min(high, low + reach)
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if values[middle] <= value else (low, middle)
    return low
