"""The entities of tagged rows as mentions of names, and when two spellings are one name."""

import json
import re
import unicodedata
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Ints, contiguous
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.schema import with_columns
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


_LONGEST = 200
# The articles of English, and the definite ones of German, Dutch, French, Spanish and Italian.
_ARTICLES = "the|an?|de[rnms]?|die|das|het|les?|las?|el|los|il"
_ARTICLE = re.compile(rf"(?i)(({_ARTICLES}) |l ?['\u2019] ?)(?=\w)")
# A possessive, or a bracket that opens nothing.
_ENDING = re.compile(r"(?i)(?<=\S) ?(['\u2019]( ?s)?|\()$")
# A frozen model may take the acronym into the name, with or without its closing bracket.
_BRACKETED = re.compile(r"(.+?)\s*\(\s*([^\s()]+)\s*\)?")
_ACCENTS = re.compile("(?<=[a-z])[\u0300-\u036f]+")
# These signs tell C++ from C, and 1.5 from 15.
_MEANT_SIGNS = re.compile(r"(?<=\w)[+#]+(?!\w)|(?<=\d)\.(?=\d)")
_LONGEST_ACRONYM = 10
_LEAST_LIKENESS = 0.7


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
        acronym = acronym and key_of(acronym)
        yield Mention(row, first, last, label, key_of(name), name, acronym, confidence)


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


@lru_cache(maxsize=1 << 16)
def plain(written: str) -> tuple[str, str]:
    """A name without its possessive or a lower-case article, and any acronym that it ends with."""
    name, acronym = _ENDING.sub("", " ".join(written[:_LONGEST].split())), ""
    if (parts := _BRACKETED.fullmatch(name)) and abbreviates(parts[2], parts[1]):
        name, acronym = parts.groups()
    return _without_article(name) if name[:1].islower() else name, acronym


@lru_cache(maxsize=1 << 16)
def key_of(name: str) -> str:
    """The same whatever the case, accents, article, spaces and punctuation."""
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", _without_article(name).casefold()))
    meant = {place for match in _MEANT_SIGNS.finditer(text) for place in range(*match.span())}
    kept = (c for i, c in enumerate(text) if i in meant or unicodedata.category(c)[0] in "LMN")
    return unicodedata.normalize("NFC", "".join(kept)) or name or "?"


def is_acronym(word: str) -> bool:
    word = _without_article(word)
    return len(word) <= _LONGEST_ACRONYM and " " not in word and sum(map(str.isupper, word)) > 1


def abbreviates(word: str, name: str) -> bool:
    """Whether the word is an acronym whose letters the name has in order, from its first on."""
    if not is_acronym(word):
        return False
    short, long = key_of(word), key_of(name)
    letters = iter(long)
    return 2 * len(short) < len(long) and short[0] == long[0] and all(c in letters for c in short)


@lru_cache(maxsize=1 << 16)
def initials(name: str) -> str:
    """The key of the acronym of a name's capitalised words."""
    return key_of("".join(word[0] for word in _without_article(name).split() if word[0].isupper()))


def is_repair(rewritten: str, name: str) -> bool:
    """A repair mends a few letters, where a stand-in is another name."""
    return SequenceMatcher(None, key_of(rewritten), key_of(name)).ratio() >= _LEAST_LIKENESS


def _without_article(name: str) -> str:
    return name[article.end() :] if (article := _ARTICLE.match(name)) else name
