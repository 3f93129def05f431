"""Find the target snippets that the source has a frame for, and shard them by that frame.

The model keeps the frames in which each word was aligned, so that `inspect` can show them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import (
    Ints,
    column_matrix,
    hash_rows,
    matrix_column,
    offsets_of,
    ranks_in_runs,
)
from dat_spark.adaptation.parts.paper.snippets import EDGE, HOLE, Cutter, SourceGroups
from dat_spark.adaptation.pivots import WORD_COUNTS
from dat_spark.corpus.dataset import Dataset, Shared, summed
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.corpus.schema import NUMBERS
from dat_spark.errors import InputError

# A distinct target snippet. `words` are ids of `Alignment.targets`, and `HOLE` for a pivot.
SHARDS = pa.schema(
    {"shard": pa.int32(), "group": pa.int64(), "words": NUMBERS, "count": pa.int64()}
)
_GROUP_TOTALS = pa.schema([("group", pa.int64()), ("distinct", pa.int64()), ("count", pa.int64())])
# A few seconds of work, and a few hundred megabytes of counts.
_PAIRS_A_SHARD = 20_000_000
_MOST_PAIRS_A_CONTEXT = 10_000_000

# `frame` is a snippet with its context, with `BLANK` for the word and * for any other hole.
# A | stands beyond the edge of the sentence.
FRAMES = pa.schema([("word", pa.string()), ("frame", pa.string()), ("count", pa.int64())])
BLANK = "___"

_USES = pa.schema([(name, pa.int64()) for name in ("word", "group", "place", "count")])
_FRAMES_A_TARGET_WORD = 20


@dataclass(frozen=True)
class Alignment:
    shards: Dataset
    shard_count: int
    groups: SourceGroups
    # The target-specific words of the aligned snippets, sorted, with their occurrences there.
    targets: Vocabulary
    target_counts: Ints
    # The occurrences of target snippets in each group.
    group_counts: Ints
    # Pairs of a distinct target snippet and a distinct source snippet of its group.
    candidate_pairs: int


@contextmanager
def aligned(target: Dataset, cutter: Cutter, groups: SourceGroups) -> Iterator[Alignment]:
    places = [f"word_{place}" for place in range(cutter.length)]
    words = [(name, pa.string()) for name in places]
    schema = pa.schema([("group", pa.int64()), *words, ("count", pa.int64())])
    step = partial(_aligned_snippets, target.share(cutter), target.share(groups), places)
    with target.map(step, schema).sum_by("group", *places).cached() as snippets:
        totals = snippets.map(_group_totals, _GROUP_TOTALS).sum_by("group").collect()
        distinct, counts = np.zeros((2, len(groups.keys)), np.int64)
        distinct[totals["group"].to_numpy()] = totals["distinct"].to_numpy()
        counts[totals["group"].to_numpy()] = totals["count"].to_numpy()
        _require_few_pairs(distinct, groups.sizes)
        found = snippets.map(partial(_word_counts, places), WORD_COUNTS).sum_by("word").collect()
        found = found.sort_by("word")
        targets = Vocabulary(found["word"])

        work_before = offsets_of(distinct * groups.sizes)
        pairs = int(work_before[-1])
        rounds = max(1, ceil(pairs / (_PAIRS_A_SHARD * target.parallelism)))
        shard_count = rounds * target.parallelism
        step = partial(_sharded, target.share((targets, work_before)), places, shard_count)
        with snippets.map(step, SHARDS).cached("shard", shard_count) as shards:
            uses = found["count"].to_numpy()
            yield Alignment(shards, shard_count, groups, targets, uses, counts, pairs)


def _require_few_pairs(targets: Ints, sources: Ints) -> None:
    """The driver holds the word pairs, and one context's grow as the square of its words."""
    pairs = targets * sources
    if pairs.max(initial=0) > _MOST_PAIRS_A_CONTEXT:
        worst = pairs.argmax()
        raise InputError(
            f"one context has {sources[worst]:,} distinct snippets in the source and "
            f"{targets[worst]:,} in the target, which passes the paper method's limit of "
            f"{_MOST_PAIRS_A_CONTEXT:,} pairs; label the source and lower --top-k, raise "
            "--context-words, or use --method pooled"
        )


def _aligned_snippets(
    cutter: Shared[Cutter], groups: Shared[SourceGroups], names: list[str], batch: pa.Table
) -> pa.Table:
    """A word is null in the place of a pivot."""
    encoded = Encoded.of(batch["tokens"])
    places, frames, _ = cutter().cut(encoded)
    found = groups().groups_of(frames)
    ids, is_pivot = encoded.ids[places[found >= 0]], frames[found >= 0][:, cutter().inside] != HOLE
    words = [encoded.words.take(pa.array(own)) for own in np.ma.array(ids, mask=is_pivot).T]
    columns = [found[found >= 0], *words, np.ones(len(ids), np.int64)]
    return pa.table(columns, ["group", *names, "count"])


def _group_totals(batch: pa.Table) -> pa.Table:
    columns = [batch["group"], np.ones(len(batch), np.int64), batch["count"]]
    return summed(pa.table(columns, schema=_GROUP_TOTALS), "group")


def _word_counts(names: list[str], batch: pa.Table) -> pa.Table:
    tables = [batch.select([name, "count"]).rename_columns(WORD_COUNTS.names) for name in names]
    return summed(pa.concat_tables(tables).drop_null(), "word")


def _sharded(
    shared: Shared[tuple[Vocabulary, Ints]], names: list[str], shards: int, batch: pa.Table
) -> pa.Table:
    """Lay the groups' work end to end, and cut it into equal shards.

    A snippet falls somewhere in its group's stretch, so a common frame spreads over several shards.
    That is exact, because each target snippet is normalised over its own candidates.
    """
    targets, work_before = shared()
    words = np.column_stack([targets.ids_of(batch[name], missing=HOLE) for name in names])
    groups = batch["group"].to_numpy()
    work = work_before[groups] + hash_rows(words) % (work_before[groups + 1] - work_before[groups])
    columns = [work * shards // work_before[-1], groups, matrix_column(words), batch["count"]]
    return pa.table(columns, SHARDS.names)


def frame_tables(alignment: Alignment, cutter: Cutter) -> tuple[pa.Table, pa.Table]:
    """Of the source's words, and of the target's."""
    groups = alignment.groups
    owners = np.repeat(np.arange(len(groups.keys)), groups.sizes)
    used = alignment.group_counts[owners] > 0
    sources = _uses(owners[used], groups.words[used], groups.counts[used])
    uses = alignment.shards.map(partial(_target_uses, cutter.length), _USES)
    targets = _commonest(summed(uses.collect(), "word", "group", "place"))
    of_source = _spelled(sources, cutter.vocabulary, groups.frames, cutter)
    return of_source, _spelled(targets, alignment.targets, groups.frames, cutter)


def _uses(groups: Ints, words: Ints, counts: Ints) -> pa.Table:
    rows, places = np.nonzero(words != HOLE)
    table = pa.table([words[rows, places], groups[rows], places, counts[rows]], _USES.names)
    return summed(table.cast(_USES), "word", "group", "place")


def _target_uses(length: int, shard: pa.Table) -> pa.Table:
    words = column_matrix(shard["words"], length)
    return _commonest(_uses(shard["group"].to_numpy(), words, shard["count"].to_numpy()))


def _commonest(uses: pa.Table) -> pa.Table:
    words, groups, places, counts = (column.to_numpy() for column in uses.columns)
    order = np.lexsort((places, groups, -counts, words))
    return uses.take(order[ranks_in_runs(words[order]) < _FRAMES_A_TARGET_WORD])


def _spelled(uses: pa.Table, words: Vocabulary, frames: Ints, cutter: Cutter) -> pa.Table:
    known = len(cutter.vocabulary)
    spellings = pa.concat_arrays([cutter.vocabulary.words, pa.array(["|", "*", BLANK])])
    ids = frames[uses["group"].to_numpy()]
    ids = np.select([ids == EDGE, ids == HOLE], [known, known + 1], ids)
    ids[np.arange(len(ids)), cutter.context + uses["place"].to_numpy()] = known + 2
    frame = pc.binary_join_element_wise(*(spellings.take(column) for column in ids.T), " ")
    return pa.table([words.words.take(uses["word"]), frame, uses["count"]], schema=FRAMES)
