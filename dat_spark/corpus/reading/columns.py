"""Which named columns of a table, sheet or JSON record hold the words, labels and text."""

import ast
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import pyarrow as pa

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.annotations import are_spans, checked_spans, token_columns
from dat_spark.corpus.reading.records import ContentError, FileLayout, Record, Rejected
from dat_spark.corpus.schema import LABELS, OFFSETS, OWN_FIELDS, OWN_NAMES, SENTENCE, input_name

_USUAL = {
    "tokens": ("tokens", "words"),
    "labels": ("labels", "tags", "ner_tags"),
    "text": ("text", "sentence", "content", "raw_content"),
    "spans": ("spans", "entities", "ents", "labels", "label", "annotations"),
}
_ROLE_NAMES = {"tokens": "words", "text": "text", "labels": "labels"}
_ANY_USUAL = frozenset(name for names in _USUAL.values() for name in names)
# A table of sentences that we wrote ourselves has these too.
_KEPT = {name: field for name, field in OWN_FIELDS.items() if name not in ("tokens", "labels")}
# It lists none of the names that were found: in a file with no header, those are the user's text.
NO_COLUMN = (
    "no column of words or text, such as `tokens` or `text`; "
    "give the file a header, or name the column with --word-column or --text-column"
)
FOR_EACH_TOKEN = ("starts", "ends", "heads", "relations")
_NUMBER = re.compile(r"\s*-?\d[\d.,]*(?:[eE][-+]?\d+)?\s*")

# Tokenised text may start with a bracket too, but has a space after it.
_WRITTEN_LIST = re.compile(
    r"""(?:array\()?\[(?:u?["']\S|["'] ["']|np\.|\{|\[["'\d]|\(["'\d]|\]$)"""
)
_NUMBERS = re.compile(r"(?:array\()?\[\s*-?\d")
_ITEM = re.compile(
    r"""\s*+(?:np\.\w+\()?u?('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++)(?:\.0?)?\)?\s*+,?"""
)
_BRACKETS = re.compile(r"(?:array\()?\[(.*)\](?:,\s*dtype=\S+)?\)?", re.DOTALL)
_SPARK_LIST = re.compile(r"\[[^\s\"']\S*(?<=,)(?: \S++(?<=,))*+ \S++(?<=\])")
_SHORTENED = re.compile(r"\s*\.\.\.")


class Contents(NamedTuple):
    """What some values show: the columns that are not what their names say, and those of spans."""

    misnamed: frozenset[str] = frozenset()
    spans: frozenset[str] = frozenset()
    token_objects: bool = False

    @classmethod
    def of(cls, samples: Mapping[str, Sequence[Any]], are_cells: bool = False) -> Self:
        """With `are_cells` all values are strings, which may spell numbers and lists."""
        misnamed, spans, token_objects = set(), set(), False
        for name, sample in samples.items():
            if (usual := _plain(name)) not in _ANY_USUAL:
                continue
            values = [_spelled(value, are_cells) for value in sample if value not in (None, "")]
            if values and all(map(are_spans, values)):
                spans.add(name)
            if usual in _USUAL["tokens"]:
                firsts = [value[0] for value in values if isinstance(value, list) and value]
                values = firsts or values
                token_objects |= any(isinstance(value, dict) for value in values)
            is_empty = bool(sample) and not values and usual in _USUAL["tokens"]
            # A column of counts may have an `n/a` among them.
            if is_empty or 2 * sum(isinstance(v, int | float) for v in values) > len(values):
                misnamed.add(name)
        return cls(frozenset(misnamed), frozenset(spans), token_objects)

    @classmethod
    def of_record(cls, values: Mapping[str, Any]) -> Self | None:
        usual = _ambiguous_names(tuple(values))
        return cls.of({name: [values[name]] for name in usual}) if usual else None


@dataclass(frozen=True)
class Columns:
    """`names` maps each input column to its name in the sentence table."""

    names: dict[str, str]
    id_column: str | None
    # It has spans of characters, which become the labels.
    span_column: str | None = None

    @classmethod
    def of(cls, header: Iterable[str], options: ReadOptions, found: Contents | None = None) -> Self:
        header, found = list(header), found or Contents()
        if len(set(header)) < len(header):
            raise ContentError("two columns have the same name")
        fitting = [name for name in header if name not in found.misnamed]
        words = text = None
        # A job may name both, for a tokenised source and a raw target.
        if options.text_column is not None and not _find(header, str(options.word_column)):
            text = _named(header, options.text_column)
        elif options.word_column is not None:
            words = _named(header, options.word_column)
        for candidates in (fitting, header):
            words = words or (None if text else _usual(candidates, "tokens"))
            text = text or (None if words else _usual(candidates, "text"))
        if words is None and text is None:
            raise ContentError(NO_COLUMN)

        labels = spans = None
        if options.label_column is not None and options.wants_labels:
            given = _named(header, options.label_column)
            may_be_spans = given in found.spans or _plain(given) not in _ANY_USUAL
            is_spans = text or (found.token_objects and may_be_spans)
            labels, spans = (None, given) if is_spans else (given, None)
        elif options.wants_labels:
            if text or found.token_objects:
                spans = _usual([name for name in header if name in found.spans], "spans")
            labels = _usual(fitting, "labels") if words and not spans else None
        if words:
            roles = {name: name for name in fitting if name in _KEPT}
            roles |= {words: "tokens"} | ({labels: "labels"} if labels else {})
        else:
            roles = {"document_id": "document_id", str(text): "text"}
        given_id = options.id_column and _named(header, options.id_column)
        # The user's own `document_id` is kept beside the chosen id. Our earlier one is replaced.
        if given_id and given_id != "document_id" and "sentence_index" not in header:
            roles.pop("document_id", None)
        names = {name: roles.get(name) or _passed_name(name, header) for name in header}
        ids = (name for usual in ("document_id", "id") for name in header if _plain(name) == usual)
        return cls(names, given_id or next(ids, None), spans)

    @cached_property
    def is_raw(self) -> bool:
        return "tokens" not in self.names.values()

    def layout(self, types: Mapping[str, pa.DataType], has_labels: bool = False) -> FileLayout:
        """Given the types of the input columns that pass through."""
        fields = SENTENCE + (OFFSETS if self.is_raw or self.span_column else [])
        fields += LABELS if self.span_column or has_labels else []
        for name, new in self.names.items():
            field = OWN_FIELDS.get(new) or (pa.field(new, types[name]) if name in types else None)
            if field is not None and field not in fields:
                fields.append(field)
        return FileLayout(fields, self.description)

    @cached_property
    def description(self) -> str:
        given = {new: name for name, new in self.names.items()}
        roles = ("text",) if self.is_raw else ("tokens", "labels")
        chosen = [f"{_ROLE_NAMES[role]}: {given[role]!r}" for role in roles if role in given]
        chosen += [f"labelled spans: {self.span_column!r}"] if self.span_column else []
        return ", ".join(chosen)

    def outcome(self, place: int, values: Mapping[str, Any], size: int = 0) -> Record | Rejected:
        """One row or JSON object by the sentence table's names, and in its types."""
        try:
            return self._record(place, values, size)
        except ContentError as error:
            return Rejected(place, str(error))

    def _record(self, place: int, values: Mapping[str, Any], size: int) -> Record:
        row = {self.names[name]: value for name, value in values.items()}
        given_id = None if self.id_column is None else values.get(self.id_column)
        row["document_id"] = None if given_id is None else str(given_id)
        spans = None if self.span_column is None else _span_items(values[self.span_column])
        if self.is_raw:
            text = _text(row["text"])
            spans = None if spans is None else checked_spans(spans, text)
            return Record(place, row, size, spans, chosen=self.description)
        words = row["tokens"]
        words = _items_of(words, "words") if isinstance(words, str) else words
        if isinstance(words, list) and words and isinstance(words[0], dict | list | tuple):
            has_own_labels = "labels" in row
            found = token_columns(words, row.get("text"), spans)
            row |= {n: value for n, value in found.items() if n != "labels" or not has_own_labels}
            words = row["tokens"]
        row["tokens"] = None if words is None else _strings(words, "words")
        if (labels := row.pop("labels", None)) not in (None, ""):
            labels = _items_of(labels, "labels", True) if isinstance(labels, str) else labels
            row["labels"] = _strings(labels, "labels")
        for name in _KEPT.keys() & row.keys():
            _type_or_rename(row, _KEPT[name])
        return Record(place, row, size, chosen=self.description)


@lru_cache(maxsize=256)
def _ambiguous_names(header: tuple[str, ...]) -> list[str]:
    """The columns whose values `Contents` must see. A text by itself leaves nothing to tell."""
    usual = [name for name in header if _plain(name) in _ANY_USUAL]
    return [] if usual == ["text"] else usual


def lacks_text(header: Iterable[str], options: ReadOptions) -> bool:
    named = [str(name) for name in (options.text_column, options.word_column) if name]
    wanted = set(map(_plain, named or _USUAL["tokens"] + _USUAL["text"]))
    return wanted.isdisjoint(map(_plain, header))


@lru_cache(maxsize=1024)
def _plain(name: str) -> str:
    """`NER Tags` is `ner_tags`."""
    return name.strip().casefold().replace(" ", "_")


def _passed_name(name: str, header: list[str]) -> str:
    return input_name(name, header) if name.lower() in OWN_NAMES else name


def _find(header: list[str], wanted: str) -> str | None:
    found = [name for name in header if _plain(name) == _plain(wanted)]
    if len(found) > 1:
        raise ContentError(f"{len(found)} columns are named {wanted!r}")
    return found[0] if found else None


def _usual(header: list[str], role: str) -> str | None:
    return next(filter(None, (_find(header, wanted) for wanted in _USUAL[role])), None)


def _named(header: list[str], given: str | int) -> str:
    if found := str(given) if given in header else _find(header, str(given)):
        return found
    raise ContentError(f"no column {given!r}")


def _spelled(value: Any, is_cell: bool) -> Any:
    if isinstance(value, dict) and value and all(isinstance(v, list) for v in value.values()):
        # Hugging Face stores a list of objects as an object of lists.
        return [dict(zip(value, item, strict=True)) for item in zip(*value.values(), strict=False)]
    if not isinstance(value, str):
        return value
    if is_cell and _NUMBER.fullmatch(value):
        return 0
    try:
        return _items_of(value, "values") if _is_written_list(value) else value
    except ContentError:
        return value


def _span_items(value: Any) -> Any:
    if value in (None, ""):
        return None
    items = _spelled(value, is_cell=False)
    if not isinstance(items, list):
        raise ContentError(
            "labels beside raw text must be spans of characters; "
            "for a label a token, name the words with --word-column"
        )
    return items


def _text(value: object) -> str:
    if isinstance(value, dict | list):
        raise ContentError(
            "its text is not a string; write an object for each record, as pandas does with "
            "orient='records', or name a list of words with --word-column"
        )
    if not isinstance(value, str | None):
        raise ContentError("its text is not a string")
    return value or ""


def _strings(items: Any, what: str) -> list[str]:
    kinds = set(map(type, items)) if isinstance(items, list) else {object}
    if not kinds <= {str, int}:
        raise ContentError(f"its {what} are not a list of strings")
    return list(map(str, items) if int in kinds else items)


def _type_or_rename(row: dict[str, Any], field: pa.Field) -> None:
    """A value that can't be our column of that name is the user's own."""
    value = row[field.name]
    try:
        if isinstance(value, str) and field.type != pa.string():
            is_list = pa.types.is_list(field.type) and value
            value = _items_of(value, field.name, True) if is_list else json.loads(value or "null")
        pa.scalar(value, field.type)
        is_listed = field.name in FOR_EACH_TOKEN and value is not None
        fits = not is_listed or (len(value) == len(row["tokens"]) and None not in value)
    except (ValueError, TypeError, OverflowError, ContentError):
        fits = False
    if fits:
        row[field.name] = value
    else:
        row[input_name(field.name, row)] = row.pop(field.name)


def _is_written_list(cell: str) -> bool:
    return _WRITTEN_LIST.match(cell) is not None


def _items_of(cell: str, what: str, may_be_numbers: bool = False) -> list[Any]:
    """The items of a list in a cell, or else its words between spaces."""
    cell = cell.strip()
    if not cell.startswith(("[", "array([")):
        return cell.split()
    if not (_is_written_list(cell) or (may_be_numbers and _NUMBERS.match(cell))):
        return cell[1:-1].split(", ") if _SPARK_LIST.fullmatch(cell) else cell.split()
    with suppress(ValueError, RecursionError):
        return list(json.loads(cell))
    if not (inside := _BRACKETS.fullmatch(cell)):
        raise ContentError(f"its {what} are a list that is cut off")
    try:
        if inside[1].startswith(("{", "[", "(")):
            return list(ast.literal_eval(f"[{inside[1]}]"))
        return _flat_items(inside[1].rstrip(), what)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise ContentError(f"its {what} are not a valid JSON, Python or NumPy list") from error


def _flat_items(text: str, what: str) -> list[Any]:
    """NumPy writes no commas, so Python's parser would join its strings into one."""
    items, place = [], 0
    while place < len(text):
        if _SHORTENED.match(text, place):
            raise ContentError(f"its {what} were shortened with ... when written; use JSON lists")
        if not (found := _ITEM.match(text, place)):
            raise ValueError(text)
        item, place = found[1], found.end()
        is_plain_string = item[0] in "'\"" and "\\" not in item
        items.append(item[1:-1] if is_plain_string else ast.literal_eval(item))
    return items
