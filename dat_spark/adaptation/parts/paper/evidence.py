"""The frames in which each word was aligned, kept in the model so that `inspect` can show them."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Ints, column_matrix, ranks_in_runs
from dat_spark.adaptation.parts.paper.alignment import Alignment
from dat_spark.adaptation.parts.paper.snippets import EDGE, HOLE, Cutter
from dat_spark.corpus.dataset import summed
from dat_spark.corpus.encoded import Vocabulary

# `frame` is a snippet with its context, with `BLANK` for the word and * for any other hole.
# A | stands beyond the edge of the sentence.
FRAMES = pa.schema([("word", pa.string()), ("frame", pa.string()), ("count", pa.int64())])
BLANK = "___"

_USES = pa.schema([(name, pa.int64()) for name in ("word", "group", "place", "count")])
_FRAMES_A_TARGET_WORD = 20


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
