"""Which parts of the target a model may keep.

It keeps a word or phrase only if `fewest` documents have it, in as many different sentences, so a
copy counts once. It keeps nothing that may be an identifier. With `fewest` at 1 it may keep all.
"""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import (
    Bools,
    Ints,
    contiguous,
    hash_strings,
    ranks_in_runs,
    sorted_distinct,
)
from dat_spark.adaptation.casing import case_of
from dat_spark.corpus.dataset import Dataset, LocalDataset, Shared
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.text.document_bounds import column_of, has_offsets
from dat_spark.corpus.text.identifiers import may_identify
from dat_spark.lm.model import MARKERS, UNKNOWN

# Tokenised sentences with fewer ids than this come from files that mark no documents.
_FEWEST_IDS = 20
# A target of up to this many sentences is counted on the driver, which is quicker than a shuffle.
_LOCAL_SENTENCES = 10_000
# Only the most frequent words reach the driver. Any other is treated as rare.
_MOST_WORDS = 1_000_000
# A word is stored as a hash, and readable too only if so many times `fewest` documents have it.
_READABLE_FACTOR = 5
# What stands for a word that may not be kept, for each case. Most capitals are on rare words, and
# without them a capital would seem so unusual that it spreads to every word beside it.
_MARKERS = ("qxq", "Qxq", "QXQ", "Qxq", MARKERS[UNKNOWN])

_IDS = pa.schema({"values": pa.string(), "counts": pa.int64()})
# A word's rank is its number of uses, negated, so that the most frequent come first.
_COUNTS = {"documents": pa.int64(), "sentences": pa.int64(), "rank": pa.int64()}
_WORDS = pa.schema({"word": pa.string(), **_COUNTS})
_HOLDERS = pa.schema({"word": pa.string(), "holder": pa.int64(), **_COUNTS})


def document_keys(rows: pa.Table, has_ids: bool | None = None) -> Ints:
    """For each row. Where no documents are marked, each tokenised sentence counts as one."""
    ids = hash_strings(column_of(rows, "document_id").fill_null(""))
    has_ids = len(np.unique(ids)) >= _FEWEST_IDS if has_ids is None else has_ids
    return np.where(has_offsets(rows) | has_ids, ids, ~Encoded.of(rows["tokens"]).sentence_hashes())


def holders_of(rows: pa.Table, has_ids: bool | None = None) -> tuple[Ints, Ints]:
    """A key for each row's document, and one for its sentence."""
    return document_keys(rows, has_ids), Encoded.of(rows["tokens"]).sentence_hashes()


def common_keys(keys: Ints, holders: tuple[Ints, ...], rows: Ints, fewest: int) -> Ints:
    """In order, those that may be kept. Use i is of `keys[i]`, in the row `rows[i]`."""
    distinct, numbers = np.unique(keys, return_inverse=True)
    counts = [np.bincount(_held(numbers, own, rows)[0], minlength=len(distinct)) for own in holders]
    return np.asarray(distinct[np.min(counts, axis=0) >= fewest])


def is_identifying(tokens: Encoded, fewest: int) -> Bools:
    """Which tokens no stored phrase or feature may be made of."""
    return np.asarray(may_identify(tokens.words)[tokens.ids] & (fewest > 1))


def common_words(target: Dataset, fewest: int) -> pa.Array:
    """In lower case, the words that may be kept, counted in one pass."""
    if len(head := target.head(_LOCAL_SENTENCES + 1)) <= _LOCAL_SENTENCES:
        target = LocalDataset.of(head)
    has_ids = bool(has_offsets(head).all()) or _has_enough_ids(target)
    held = target.map(partial(_holders, fewest, has_ids), _HOLDERS).sum_by("word", "holder")
    words = held.map(_each_once, _WORDS).sum_by("word").map(partial(_reaching, fewest), _WORDS)
    return contiguous(words.smallest(_MOST_WORDS, "rank", "word")["word"])


def are_kept(words: pa.Array, target: Dataset, fewest: int) -> Bools:
    """Which of these words of the target may be stored as hashes."""
    if fewest == 1:
        return np.ones(len(words), bool)
    return np.array(pc.is_in(pc.utf8_lower(words), common_words(target, fewest)), bool)


def are_readable(words: pa.Array, target: Dataset, fewest: int) -> Bools:
    """Which may be stored as they are spelled. The target's start is enough to show that."""
    start = LocalDataset.of(target.head(_LOCAL_SENTENCES))
    return are_kept(words, start, 1 if fewest == 1 else _READABLE_FACTOR * fewest)


def without_rare_words(sentences: Dataset, target: Dataset, fewest: int) -> Dataset:
    """Sentences of the target, with a marker in place of each word that may not be kept."""
    tokens = sentences.select("tokens")
    if fewest == 1:
        return tokens
    return tokens.map(partial(_masked, tokens.share(common_words(target, fewest))), tokens.schema)


def _held(numbers: Ints, holders: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """The distinct pairs of a number and the holder of its row, in order."""
    distinct, places = np.unique(holders, return_inverse=True)
    pairs = sorted_distinct(numbers.astype(np.int64) << 32 | places[rows])
    return pairs >> 32, distinct[pairs & 0xFFFF_FFFF]


def _has_enough_ids(rows: Dataset) -> bool:
    def counted(batch: pa.Table) -> pa.Table:
        ids = column_of(batch, "document_id").fill_null("").value_counts()
        return pa.Table.from_struct_array(ids)

    return len(rows.map(counted, _IDS).sum_by("values").head(_FEWEST_IDS)) == _FEWEST_IDS


def _holders(fewest: int, has_ids: bool, batch: pa.Table) -> pa.Table:
    """Each word with a few of its documents and sentences, since no more than `fewest` count."""
    text, tables = Encoded.of(batch["tokens"]), []
    forms, rows = text.lower.dictionary_encode(), np.arange(len(text)).repeat(text.lengths)
    uses = forms.indices.to_numpy()[text.ids]
    for is_sentence, holders in enumerate(holders_of(batch, has_ids)):
        words, keys = _held(uses, holders, rows)
        is_kept = (ranks := ranks_in_runs(words)) < fewest
        words, ones = words[is_kept], np.ones(is_kept.sum(), np.int64)
        rank = -np.bincount(uses)[words] * (ranks[is_kept] == 0)
        columns = [keys[is_kept], ones - is_sentence, ones * is_sentence, rank]
        tables.append(pa.table([forms.dictionary.take(words), *columns], schema=_HOLDERS))
    return pa.concat_tables(tables)


def _each_once(held: pa.Table) -> pa.Table:
    """A document or sentence that lay in several batches counts once."""
    once = {name: pc.min_element_wise(held[name], 1) for name in ("documents", "sentences")}
    return pa.table({"word": held["word"], "rank": held["rank"], **once})


def _reaching(fewest: int, words: pa.Table) -> pa.Table:
    words = words.filter((pc.field("documents") >= fewest) & (pc.field("sentences") >= fewest))
    return words.filter(~may_identify(contiguous(words["word"])))


def _masked(common: Shared[pa.Array], batch: pa.Table) -> pa.Table:
    text = Encoded.of(batch["tokens"])
    markers = pa.array([_MARKERS[case_of(word)] for word in text.strings], pa.string())
    words = pc.if_else(pc.is_in(text.lower, common()), text.words, markers)
    return pa.table({"tokens": text.nested(words.take(text.ids))})
