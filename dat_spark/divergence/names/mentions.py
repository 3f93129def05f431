"""The entities of tagged rows, as mentions of names."""

import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Ints, contiguous
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.schema import with_columns
from dat_spark.divergence.names.spellings import abbreviates, is_repair, key_of, plain
from dat_spark.errors import InputError

# The fields of an entity that are read.
_ENTITY = pa.struct(
    {
        "label": pa.string(),
        "text": pa.string(),
        "first_token": pa.int32(),
        "last_token": pa.int32(),
        "confidence": pa.float64(),
    }
)


class Mention(NamedTuple):
    row: int
    first_token: int
    last_token: int
    label: str
    key: str
    spelling: str
    # The key of the acronym that brackets define here, or "".
    acronym: str
    # From 0 to 100. A frozen model that only votes is taken to be sure.
    confidence: int


def has_entities(schema: pa.Schema) -> bool:
    """Whether the rows have `entities` in the form that `tag` gives."""
    kind = schema.field("entities").type if "entities" in schema.names else pa.null()
    if not (pa.types.is_list(kind) and pa.types.is_struct(kind.value_type)):
        return False
    return {field.name for field in _ENTITY} <= {field.name for field in kind.value_type}


def tagged_rows(corpus: Dataset) -> Dataset | None:
    """The corpus with its `entities`, if `tag` wrote it. JSON Lines has them in `other_fields`."""
    names = set(corpus.schema.names)
    if "entities" not in names and {"predicted_labels", "other_fields"} <= names:
        return corpus.map(_unpacked, corpus.schema.append(pa.field("entities", pa.list_(_ENTITY))))
    return corpus if has_entities(corpus.schema) else None


def _unpacked(batch: pa.Table) -> pa.Table:
    try:
        fields = (json.loads(text or "{}") for text in batch["other_fields"].to_pylist())
        entities = pa.array([each.get("entities", []) for each in fields], pa.list_(_ENTITY))
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"the field `entities` is not as `tag` writes it ({error})") from error
    return with_columns(batch, entities=entities)


def mention_columns(schema: pa.Schema) -> list[str]:
    """Only a model that repairs writes `repaired_text`. Any other's translation is not wanted."""
    repairs = {"translation", "repaired_text"} <= set(schema.names)
    return ["tokens", "entities", *(["translation", "repaired_text"] if repairs else [])]


def mentions(batch: pa.Table) -> Iterator[Mention]:
    """In the order of the rows."""
    lists = contiguous(batch["entities"])
    rows, entities = pc.list_parent_indices(lists).to_numpy(), lists.flatten()
    firsts, lasts = (
        entities.field(name).fill_null(0).to_numpy() for name in ("first_token", "last_token")
    )
    labels, texts = (entities.field(name).fill_null("?").to_pylist() for name in ("label", "text"))
    tokens = contiguous(batch["tokens"])
    places = firsts - 2, firsts - 1, lasts + 1, lasts + 2, lasts + 3
    around = zip(*(_words_at(tokens, rows, place) for place in places), strict=True)
    repairs = _repairs(batch)
    confidences = np.rint(100 * entities.field("confidence").fill_null(1).to_numpy()).astype(int)
    numbers = (column.tolist() for column in (rows, firsts, lasts, confidences))
    columns = *numbers, labels, texts, around
    for row, first, last, confidence, label, text, words in zip(*columns, strict=True):
        name, acronym = plain(text)
        if row in repairs:
            old, new = (" ".join(each[first : last + 1]) for each in repairs[row])
            name = plain(new)[0] if old != new and is_repair(plain(new)[0], name) else name
        acronym = acronym or _defined(name, *words)
        yield Mention(
            row, first, last, label, key_of(name), name, acronym and key_of(acronym), confidence
        )


def _defined(name: str, before: str, opening: str, after: str, inside: str, closing: str) -> str:
    """The acronym in `Name (ACRONYM)` or `ACRONYM (Name)`."""
    if (after, closing) == ("(", ")") and abbreviates(inside, name):
        return inside
    return before if (opening, after) == ("(", ")") and abbreviates(before, name) else ""


def _words_at(tokens: pa.ListArray, rows: Ints, places: Ints) -> list[str]:
    """Empty beyond a sentence's ends."""
    offsets = tokens.offsets.to_numpy()
    is_outside = (places < 0) | (places >= np.diff(offsets)[rows])
    words = tokens.values.take(pa.array(offsets[rows] + places, mask=is_outside))
    return list(words.fill_null("").to_pylist())


def _repairs(batch: pa.Table) -> dict[int, tuple[list[str], list[str]]]:
    """The tokens and the translation of each row that has entities and was repaired."""
    if "translation" not in mention_columns(batch.schema):
        return {}
    has_names = pc.greater(pc.list_value_length(batch["entities"]), 0)
    differs = pc.not_equal(*(pc.binary_join(batch[n], " ") for n in ("tokens", "translation")))
    is_repaired = pc.and_(pc.and_(has_names, differs), batch["repaired_text"].is_valid())
    rows = np.flatnonzero(is_repaired.fill_null(False))
    pairs = (batch[name].take(rows).to_pylist() for name in ("tokens", "translation"))
    return dict(zip(rows.tolist(), zip(*pairs, strict=True), strict=True))
