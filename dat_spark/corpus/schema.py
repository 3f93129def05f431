"""The one record: a corpus is a table with a row for each sentence."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from dat_spark.errors import InputError

WORDS = pa.list_(pa.string())
NUMBERS = pa.list_(pa.int32())

SENTENCE = [
    pa.field("document_id", pa.string()),
    pa.field("sentence_index", pa.int64()),
    pa.field("tokens", WORDS),
]
LABELS = [pa.field("labels", WORDS)]
# Heads count from 1, and 0 is the root.
TREES = [pa.field("heads", NUMBERS), pa.field("relations", WORDS)]
# Tokens that the text writes as one, as Spanish does `a el` as `al`. They count from 0.
_MULTIWORD = pa.struct({"first_token": pa.int32(), "last_token": pa.int32(), "text": pa.string()})
MULTIWORDS = [pa.field("multiword_tokens", pa.list_(_MULTIWORD))]
# `text[starts[i]:ends[i]]` is token i, and `text` begins at character `text_start` of its document.
# `space_before` is the white space since the last sentence. Only a document's last sentence has
# `space_after`. With these two, a document's rows spell out its untouched text.
OFFSETS = [
    pa.field("text", pa.string()),
    pa.field("text_start", pa.int64()),
    pa.field("starts", NUMBERS),
    pa.field("ends", NUMBERS),
    pa.field("space_before", pa.string()),
    pa.field("space_after", pa.string()),
]
CRAWL = [pa.field(name, pa.string()) for name in ("url", "date", "language")]
# A JSON object of a record's fields that have no column of their own.
OTHER_FIELDS = [pa.field("other_fields", pa.string())]

# Stored mixable models number the tags in this order.
UNIVERSAL_TAGS = (
    *("ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM"),
    *("PART", "PRON", "PROPN", "PUNCT", "SCONJ", "SYM", "VERB", "X"),
)

OWN_FIELDS = {field.name: field for field in SENTENCE + LABELS + TREES + MULTIWORDS + OFFSETS}
OWN_NAMES = frozenset(OWN_FIELDS)

# Sentences handed to a step at once: enough to hide Python's cost, few enough to bound memory.
BATCH_SENTENCES = 10_000


def input_name(name: str, taken: Iterable[str]) -> str:
    """The name under which a user's column is kept, when its own is one of ours."""
    lowered = {other.lower() for other in taken}
    name = f"input_{name}"
    return input_name(name, lowered) if name.lower() in lowered else name


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table with exactly this schema, and nulls in the columns that it lacks."""
    present = set(table.column_names)
    columns = [
        table[field.name].cast(field.type)
        if field.name in present
        else pa.nulls(table.num_rows, field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def extended(schema: pa.Schema, fields: list[pa.Field]) -> pa.Schema:
    """The schema with these fields at its end, in place of any of the same name."""
    names = {field.name for field in fields}
    return pa.schema([field for field in schema if field.name not in names] + fields)


def with_columns(table: pa.Table, **columns: pa.Array) -> pa.Table:
    """The table with these columns at its end, in place of any of the same name."""
    kept = {name: table[name] for name in table.column_names if name not in columns}
    return pa.table(kept | columns)


def words_array(sentences: Iterable[Sequence[str]]) -> pa.ListArray:
    listed = list(sentences)
    # Arrow would take a string for a list of its letters.
    if any(isinstance(sentence, str) for sentence in listed):
        raise InputError("a sentence must be a list of words, as in [['a', 'sentence']]")
    try:
        return pa.array(listed, WORDS)
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"a sentence must be a list of words ({error})") from error
