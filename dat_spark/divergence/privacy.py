"""What a stored profile may hold of the user's text.

The measures only look words up, and the comparison of names only matches them, so a hash does for
both. Only a report needs to read them. So these stay readable, if enough different documents have
them: words with no capital, and names that are not those of persons. An identifier, such as a phone
number, could be found from its hash by trying them all, so it does not even get one.
"""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import contiguous, ranks_in_runs, sorted_distinct
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.corpus.schema import with_columns
from dat_spark.corpus.text.document_bounds import column_of
from dat_spark.corpus.text.identifiers import find_identifiers, may_identify
from dat_spark.corpus.text.labels import usual_type
from dat_spark.divergence.names.counting import ALL, only_names
from dat_spark.divergence.profile import HASHED, MISSING, WORD, hashed, looked_up

FEWEST_DOCUMENTS = 10

# No source has this word, so it counts as the unknown words that it stands for would.
_IDENTIFIER = f"{HASHED}withheld"
# Only so many of the most frequent words, or names, reach the driver.
_MOST_READABLE = 1_000_000
_CONTEXT = 300
_PAIRS = pa.schema({"word": pa.string(), "document": pa.int64(), "uses": pa.int64()})


def readable_words(sentences: Dataset) -> set[str]:
    """In lower case, those that enough documents have. Equal documents count once."""
    pairs = sentences.map_documents(_pairs, _PAIRS).sum_by("word", "document")
    # The number of documents is negated, so that the commonest words come first.
    each = pairs.map(lambda rows: with_columns(rows, uses=np.full(len(rows), -1)), _PAIRS)
    words = each.select("word", "uses").sum_by("word").smallest(_MOST_READABLE, "uses", "word")
    return set(words.filter(pc.field("uses") <= -FEWEST_DOCUMENTS)["word"].to_pylist())


def private_words(common: Shared[set[str]], counts: pa.Table) -> pa.Table:
    """`PROFILE` rows as they are stored."""
    keys, words = contiguous(counts["key"]), common()
    # Punctuation has a measure of its own, which must be able to tell it.
    is_plain = pc.or_(pc.not_equal(counts["kind"], WORD), pc.match_substring_regex(keys, r"^\pP+$"))
    is_common = np.array([key in words for key in keys.to_pylist()]) & ~may_identify(keys)
    return with_columns(counts, key=pc.if_else(np.array(is_plain) | is_common, keys, _hidden(keys)))


def private_names(common: Shared[set[str]], counts: pa.Table) -> pa.Table:
    """`NAME_COUNTS` as they are stored. A name is readable if its every word is common."""
    counts, words = only_names(counts), common()

    def is_readable(label: str, spelling: str) -> bool:
        parts = spelling.lower().split()
        return label == ALL or (usual_type(label) != "per" and words.issuperset(parts))

    pairs = (counts[name].to_pylist() for name in ("label", "spelling"))
    readable, hosts = pa.array(map(is_readable, *pairs), pa.bool_()), contiguous(counts["host"])
    return with_columns(
        counts,
        name=pc.if_else(readable, counts["name"], hashed(contiguous(counts["name"]))),
        spelling=pc.if_else(readable, counts["spelling"], ""),
        acronym=pc.if_else(readable, counts["acronym"], ""),
        host=pc.if_else(pc.equal(hosts, MISSING), hosts, _hidden(hosts)),
    )


def excerpt(text: str, start: int, stop: int) -> str:
    """A part of a text as it is written, but for its identifiers, since reports are forwarded."""
    # An identifier that the part cuts is known only by all of its characters.
    origin, start = max(start - _CONTEXT, 0), max(start, 0)
    pieces, place = list[str](), start
    for first, end, kind in find_identifiers(text[origin : stop + _CONTEXT]):
        if origin + end > start and origin + first < stop:
            pieces += text[place : origin + first], f"[{kind}]"
            place = origin + end
    return "".join([*pieces, text[place:stop]])


def with_readable_names(counts: Dataset) -> Dataset:
    """Counts of names, in which a hash is read as the name that any other row gives for it."""
    negated = counts.map(_readable_names, pa.schema({"name": pa.string(), "rank": pa.int64()}))
    names = contiguous(negated.sum_by("name").smallest(_MOST_READABLE, "rank", "name")["name"])
    known = counts.share((Vocabulary(hashed(names)), names))
    return counts.map(partial(_looked_up_names, known), counts.schema)


def _hidden(keys: pa.Array) -> pa.Array:
    # A year may be a group of a card number too, but counts keep no order of the groups.
    is_short_number = np.array(pc.match_substring_regex(keys, r"^\d{1,4}$"), bool)
    return pc.if_else(may_identify(keys) & ~is_short_number, _IDENTIFIER, hashed(keys))


def _pairs(batch: pa.Table) -> pa.Table:
    """Each word with a few of its documents, which are known by a hash of their sentences."""
    text, ids = Encoded.of(batch["tokens"]), column_of(batch, "document_id").fill_null("")
    numbers = ids.dictionary_encode().indices.to_numpy()
    np.add.at(hashes := np.zeros(numbers.max() + 1, np.int64), numbers, text.sentence_hashes())
    hashes, documents = np.unique(hashes[numbers], return_inverse=True)
    lowered = pc.utf8_lower(text.words).dictionary_encode()
    words = lowered.indices.to_numpy().astype(np.int64)[text.ids]
    pairs = sorted_distinct(words << 32 | np.repeat(documents, text.lengths))
    pairs = pairs[ranks_in_runs(pairs >> 32) < FEWEST_DOCUMENTS]
    columns = lowered.dictionary.take(pairs >> 32), hashes[pairs & 0xFFFF_FFFF], np.ones_like(pairs)
    return pa.table(list(columns), schema=_PAIRS)


def _readable_names(counts: pa.Table) -> pa.Table:
    counts = counts.filter(pc.field("spelling") != "")
    return with_columns(counts, rank=pc.negate(counts["documents"]))


def _looked_up_names(known: Shared[tuple[Vocabulary, pa.Array]], counts: pa.Table) -> pa.Table:
    return with_columns(counts, name=looked_up(counts["name"], *known()))
