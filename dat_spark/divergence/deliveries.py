"""Which sentences a file has delivered to a profile before, so that they count once.

A file that has grown, or in which a row was corrected, repeats most of its last delivery. A log
that was rotated under the same name may repeat some lines too, but those are new events. So a file
is taken for its earlier self only if it starts with its last delivery, or if the two share many
sentences that each has just once. A record with an id of its own needs no such evidence.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import (
    Bools,
    Ints,
    contiguous,
    hash_rows,
    hash_strings,
    places_in,
    ranks_in_runs,
)
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import OWN_NAMES

# For each sentence: a hash of its file's name, its place in that file, and a hash of its content.
DELIVERY = pa.schema(dict.fromkeys(["file", "place", "content"], pa.int64()))

# A record that has no id of its own is named by its file and its line.
_MADE_ID = r"(?s)^(?P<file>.*)#(?P<line>\d{1,12})$"
# Any other does not tell its file, so all those of some paths are taken for one file of this name.
_WITH_IDS = "records with ids in "
_SENTENCES_A_LINE = 1 << 20


def delivery(sentences: Dataset, paths: str) -> Dataset:
    """The `DELIVERY` rows of sentences that were read from some paths."""
    return sentences.map(partial(_delivered, paths), DELIVERY)


def without_repeats(sentences: Dataset, paths: str, now: pa.Table, before: pa.Table) -> Dataset:
    """`now` and `before` are the `DELIVERY` rows of the files that were delivered before."""
    with_ids, earlier = hash_strings(pa.array([_WITH_IDS + paths]))[0], _by_file(before)
    repeats: list[Ints] = [np.empty(0, np.int64)]
    for file, rows in _by_file(now).items():
        new, old = rows[:, -1], earlier[file][:, -1]
        if file == with_ids or _is_same_file(new, old):
            repeats.append(hash_rows(rows[_is_repeated(new, old)]))
    unwanted = sentences.share(np.sort(np.concatenate(repeats)))
    return sentences.map(partial(_without, paths, unwanted), sentences.schema)


def _delivered(paths: str, batch: pa.Table) -> pa.Table:
    ids = contiguous(batch["document_id"])
    made = pc.extract_regex(ids, _MADE_ID)
    own_ids = hash_strings(pc.if_else(made.is_valid(), "", ids))
    contents = Encoded.of(batch["tokens"]).sentence_hashes() + own_ids
    # The user's other columns, such as a time, tell apart records with the same text.
    for name, column in zip(batch.column_names, batch.columns, strict=True):
        if name not in OWN_NAMES and (
            column.type == "string" or pa.types.is_primitive(column.type)
        ):
            named = pc.binary_join_element_wise(name, contiguous(column).cast(pa.string()), "=")
            contents += hash_strings(named.fill_null(""))
    lines = pc.struct_field(made, "line").cast(pa.int64()).fill_null(0).to_numpy()
    places = own_ids + lines * _SENTENCES_A_LINE + batch["sentence_index"].to_numpy()
    files = hash_strings(pc.struct_field(made, "file").fill_null(_WITH_IDS + paths))
    return pa.table([files, places, contents], schema=DELIVERY)


def _by_file(rows: pa.Table) -> Mapping[int, Ints]:
    """Each file's rows as a matrix, in the order of the file."""
    matrix = np.column_stack(rows.sort_by([("file", "ascending"), ("place", "ascending")]).columns)
    files, starts = np.unique(matrix[:, 0], return_index=True)
    return dict(zip(files.tolist(), np.split(matrix, starts)[1:], strict=True))


def _is_same_file(new: Ints, old: Ints) -> bool:
    counted = [np.unique(contents, return_counts=True) for contents in (new, old)]
    shared = np.intersect1d(*(contents[counts == 1] for contents, counts in counted))
    fewest = min(len(contents) for contents, _ in counted)
    return 2 * len(shared) >= fewest or np.array_equal(new[: len(old)], old)


def _is_repeated(new: Ints, old: Ints) -> Bools:
    """A sentence that was delivered twice before is a repeat the first two times."""
    old, order = np.sort(old), np.argsort(new, kind="stable")
    times_before = np.searchsorted(old, new, "right") - np.searchsorted(old, new)
    return np.asarray(ranks_in_runs(new[order])[np.argsort(order)] < times_before)


def _without(paths: str, repeats: Shared[Ints], batch: pa.Table) -> pa.Table:
    keys = hash_rows(np.column_stack(_delivered(paths, batch).columns))
    return batch.filter(places_in(repeats(), keys) < 0)
