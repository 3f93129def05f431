"""Which named columns of a table, CSV file or JSON record hold the words, labels and text."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import pyarrow as pa

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.records import BadRecordError
from dat_spark.corpus.schema import LABELS, OFFSETS, OWN_NAMES, SENTENCE, TREES

_USUAL = {
    "tokens": ("tokens", "words"),
    "labels": ("labels", "tags", "ner_tags"),
    "text": ("text", "sentence", "content", "raw_content"),
}
# A table of sentences that we wrote ourselves has these too.
_KEPT = {field.name: field for field in SENTENCE + TREES + OFFSETS if field.name != "tokens"}


@dataclass(frozen=True)
class Columns:
    """`names` maps each input column to its name in the sentence table."""

    names: dict[str, str]
    id_column: str | None

    @classmethod
    def of(cls, header: Iterable[str], options: ReadOptions) -> Self:
        header = list(header)
        wants_text = options.text_column is not None and options.word_column is None
        words = None if wants_text else _pick(header, "tokens", options.word_column)
        if words is not None:
            roles = {words: "tokens", _pick(header, "labels", options.label_column): "labels"}
            roles |= {name: name for name in header if name in _KEPT and name not in roles}
        elif (text := _pick(header, "text", options.text_column)) is not None:
            if options.label_column is not None:
                raise BadRecordError("labels need a column of words; name it with --word-column")
            roles = {text: "text", "document_id": "document_id"}
        else:
            raise BadRecordError(
                f"no column of words or text among {_listed(header)}; "
                "name it with --word-column or --text-column"
            )
        names = {
            name: roles.get(name, f"input_{name}" if name.lower() in OWN_NAMES else name)
            for name in header
        }
        ids = (name for wanted in ("document_id", "id") for name in header if _same(name, wanted))
        return cls(names, next(ids, None))

    @property
    def is_raw(self) -> bool:
        return "tokens" not in self.names.values()

    def fields(self, types: Mapping[str, pa.DataType]) -> list[pa.Field]:
        """The schema of the sentences, given the types of the input columns that pass through."""
        own = {field.name: field for field in SENTENCE + LABELS + TREES + OFFSETS}
        fields = SENTENCE + (OFFSETS if self.is_raw else [])
        for name, new in self.names.items():
            field = own.get(new) or (pa.field(new, types[name]) if name in types else None)
            if field is not None and field not in fields:
                fields.append(field)
        return fields

    def record(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """One CSV row or JSON object by the sentence table's names."""
        row = {self.names[name]: value for name, value in values.items()}
        if self.id_column is not None and values[self.id_column] not in (None, ""):
            row["document_id"] = str(values[self.id_column])
        else:
            row.pop("document_id", None)
        if self.is_raw:
            if not isinstance(row["text"], str):
                raise BadRecordError("its text is missing or not a string")
            return row
        row["tokens"] = _strings(row["tokens"], "words")
        if row.get("labels") in (None, ""):
            row.pop("labels", None)
        else:
            row["labels"] = _strings(row["labels"], "labels")
        for name in _KEPT.keys() & row.keys():
            row[name] = _typed(row[name], _KEPT[name])
        return row


def _same(name: str, wanted: str) -> bool:
    return name.strip().casefold() == wanted.strip().casefold()


def _listed(header: list[str]) -> str:
    return ", ".join(repr(name[:30]) for name in header[:20])


def _pick(header: list[str], role: str, given: str | int | None) -> str | None:
    if given in header:
        return str(given)
    for wanted in _USUAL[role] if given is None else [str(given)]:
        found = [name for name in header if _same(name, wanted)]
        if len(found) > 1:
            raise BadRecordError(f"{len(found)} columns are named {wanted!r}")
        if found:
            return found[0]
    if given is not None:
        raise BadRecordError(f"no column {given!r} among {_listed(header)}")
    return None


def _strings(value: Any, what: str) -> list[str]:
    """A list, a JSON list inside a cell, or words between spaces."""
    if isinstance(value, str):
        if value.startswith("['") and value.endswith("']"):
            raise BadRecordError(
                f"its {what} are a Python list; write JSON, or spaces between them"
            )
        if not (value.startswith('["') and value.endswith('"]')):
            return value.split()
        try:
            value = json.loads(value)
        except ValueError as error:
            raise BadRecordError(f"its {what} are not a valid JSON list ({error})") from error
    if not isinstance(value, list) or not all(isinstance(item, str | int) for item in value):
        raise BadRecordError(f"its {what} are not a list of strings")
    return [str(item) for item in value]


def _typed(value: Any, field: pa.Field) -> Any:
    try:
        if isinstance(value, str) and field.type != pa.string():
            value = json.loads(value or "null")
        pa.scalar(value, field.type)
    except (ValueError, TypeError, OverflowError) as error:
        raise BadRecordError(f"its {field.name} is not of type {field.type}") from error
    return value
