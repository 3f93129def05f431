"""Replace the personal data of records, and leave all else as it is.

A record is a text and the other cells of its row. Each is searched for identifiers, for the user's
patterns, and for names. A name that is found in one of them is then hidden in all.
"""

import hmac
import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, Self, get_args

import numpy as np
import pyarrow as pa
import regex

from dat_spark.adaptation.decoding import require_known
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.parts.patterns import HIDE, pattern_matches
from dat_spark.adaptation.redaction.cells import Cell, cells_of, with_texts
from dat_spark.adaptation.redaction.findings import Findings
from dat_spark.adaptation.redaction.names import Names
from dat_spark.adaptation.redaction.scoring import weights_of, word_scores
from dat_spark.adaptation.routing import REJECTED, Routed, predictions
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.identifiers import IDENTIFIER_TYPES
from dat_spark.corpus.text.labels import OUTSIDE, Span, meant_by
from dat_spark.corpus.text.sentences import split_documents
from dat_spark.errors import ConfigError
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import unquoted

Replacement = Literal["type", "mask", "pseudonym"]

# `start` and `end` count characters of the original text.
HIDDEN = pa.struct({"start": pa.int64(), "end": pa.int64(), "label": pa.string()})
REDACTED = pa.schema({"redacted_text": pa.string(), "hidden": pa.list_(HIDDEN)})
# Why no frozen model read a document, as `Routed` has it.
UNTAGGED = pa.field("untagged", pa.string())
# How much of each type was hidden in each column of a record. An untagged record counts once more,
# under that column's name.
COUNTS = pa.field(
    "hidden_counts",
    pa.list_(pa.struct({"column": pa.string(), "label": pa.string(), "count": pa.int64()})),
)

_PSEUDONYM_DIGITS = 12
# A key on a command line would show in the list of processes.
_KEY_VARIABLE = "DAT_SPARK_SECRET"
# The type of every word of a text on which the frozen model always fails.
_UNREAD = "UNREAD"
_CAPITALISED = regex.compile(r"\p{Lu}[\p{L}\p{M}]+")


@dataclass(frozen=True)
class Redaction:
    """What to hide, and how. Identifiers and the user's patterns go whatever the `types` are.

    A word is hidden if its score as one of the `types` reaches the `threshold`. With no threshold,
    the default for the kind of frozen model holds.
    """

    types: tuple[str, ...]
    replacement: Replacement
    threshold: float | None
    key: bytes = field(repr=False)
    keep_types: tuple[str, ...] = ()
    keep_columns: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        model: Model,
        tagger: Adapter,
        types: Iterable[str] | str | None = None,
        replacement: Replacement = "type",
        key: str | bytes | None = None,
        threshold: float | None = None,
        keep_types: Iterable[str] | str | None = None,
        keep_columns: Iterable[str] | str | None = None,
    ) -> Self:
        """By default the types are persons, and those of the user's patterns."""
        if types is None:
            types = ["PERSON", *sorted({*model.patterns["type"].to_pylist()} - {OUTSIDE, HIDE})]
        if not (names := _listed(types)):
            raise ConfigError("the list of types to hide is empty")
        kept = tuple(kind.upper() for kind in _listed(keep_types or ()))
        if unknown := set(kept) - set(IDENTIFIER_TYPES):
            raise ConfigError(
                f"--keep-types names {min(unknown)}; choose from {', '.join(IDENTIFIER_TYPES)}"
            )
        if tagger.output == "tags":
            raise ConfigError("redact hides entities, and this tagger gives plain tags")
        for part in model.by_language.values() or [model]:
            _require_still_found(names, part)
        # Naming an identifier does no harm, although the model itself may know no such type.
        known = model.types_with(tagger)
        unknown_identifiers = {*IDENTIFIER_TYPES} - {kind.upper() for kind in known or ()}
        names = tuple(name for name in names if name.upper() not in unknown_identifiers)
        require_known(names, known, "the list of types to hide")
        if replacement not in (choices := get_args(Replacement)):
            raise ConfigError(f"--replacement is {replacement!r}; choose from {', '.join(choices)}")
        if not (key := key or os.environ.get(_KEY_VARIABLE)) and replacement == "pseudonym":
            raise ConfigError(f"pseudonyms need a secret key; set {_KEY_VARIABLE}")
        if threshold is not None and not 0 < threshold <= 1:
            raise ConfigError(f"--threshold is {threshold}; it must be above 0, and at most 1")
        secret = key.encode() if isinstance(key, str) else key or b""
        columns = [keep_columns] if isinstance(keep_columns, str) else keep_columns or ()
        return cls(names, replacement, threshold, secret, kept, tuple(columns))

    @property
    def person(self) -> str | None:
        """The user's name for the type of persons, if they are to be hidden."""
        return meant_by("PERSON", self.types)

    def keeps(self, cell: Cell) -> bool:
        return cell.column in self.keep_columns or cell.heading in self.keep_columns

    def threshold_for(self, model: Model, tagger: Adapter) -> float:
        return self.threshold or weights_of(model, tagger).threshold

    def replaced(self, written: str, kind: str, names: Names) -> str:
        if self.replacement == "mask":
            return "".join(letter if letter.isspace() else "*" for letter in written)
        if self.replacement == "type":
            return f"[{kind}]"
        if kind == self.person:
            written = names.fullest(written)
        usual = " ".join(unicodedata.normalize("NFKC", written).casefold().split())
        if kind in ("CARD", "IBAN", "NATIONAL_ID", "PHONE"):
            usual = "".join(filter(str.isalnum, usual))
        digest = hmac.digest(self.key, usual.encode(), "sha256").hex()
        return f"[{kind}_{digest[:_PSEUDONYM_DIGITS]}]"


def _listed(types: Iterable[str] | str) -> tuple[str, ...]:
    entries = (types if isinstance(types, str) else ",".join(types)).split(",")
    return tuple(dict.fromkeys(filter(None, map(str.strip, entries))))


def _require_still_found(names: tuple[str, ...], model: Model) -> None:
    """Refuse a type that the labels have renamed or dropped, since its names would stay."""
    for old, new in model.renames.items():
        name = meant_by(old, names)
        if not name or meant_by(new, names) or any(meant_by(t, [name]) for t in model.types(set())):
            continue
        if new == OUTSIDE:
            raise ConfigError(
                f"the model has learned from its labels to find no {old}, so it can't hide them; "
                f"learn it again with --label-map {old}={old}"
            )
        raise ConfigError(
            f"the model's labels call {old} {new}; name {new} in --types to hide them"
        )


def redacted_documents(
    model: Model,
    tagger: Adapter,
    redaction: Redaction,
    batch: Batch,
    columns: pa.Table | None = None,
) -> pa.Table:
    """For each document: `REDACTED`, `UNTAGGED`, `COUNTS`, and its row of `columns`, redacted."""
    texts = batch.texts
    words, reasons = _model_words(model, tagger, redaction, batch)
    others = [] if columns is None else cells_of(columns)
    cells = [Cell(row, "redacted_text", "", text) for row, text in enumerate(texts)] + others
    words += _words_in_cells(model, tagger, redaction, others)
    new, hidden = _redacted_cells(model, redaction, cells, words)

    counts = [Counter([(UNTAGGED.name, reason)] if reason else []) for reason in reasons]
    for cell, spans in zip(cells, hidden, strict=True):
        counts[cell.row].update((cell.column, span.type) for span in spans)
    own = [
        new[: len(texts)],
        hidden[: len(texts)],
        reasons,
        [[(*key, count) for key, count in each.items()] for each in counts],
    ]
    rows = pa.table(own, schema=pa.schema([*REDACTED, UNTAGGED, COUNTS]))
    if columns is None:
        return rows
    columns = with_texts(columns, new[len(texts) :])
    return pa.table(rows.columns + columns.columns, rows.column_names + columns.column_names)


def redacted_table(
    model: Model, tagger: Adapter, redaction: Redaction, table: pa.Table
) -> pa.Table:
    """The same rows and columns, of which none needs to be the text."""
    cells = cells_of(table)
    words = _words_in_cells(model, tagger, redaction, cells)
    return with_texts(table, _redacted_cells(model, redaction, cells, words)[0])


def _redacted_cells(
    model: Model, redaction: Redaction, cells: list[Cell], words: list[list[Span]]
) -> tuple[list[str], list[list[Span]]]:
    """Each cell's new text and hidden spans, given the words that the model found in it."""
    matches = _pattern_matches(model, [cell.text for cell in cells])
    person, records = redaction.person, dict[int, list[int]]()
    for at, cell in enumerate(cells):
        records.setdefault(cell.row, []).append(at)
    texts, hidden = [cell.text for cell in cells], [list[Span]() for _ in cells]
    for record in records.values():
        found = {
            at: Findings.of(cells[at], words[at], matches[at], person, redaction.keep_types)
            for at in record
        }
        names = Names((texts[at][s:e], kind) for at in record for s, e, kind in found[at].names)
        kept = [at for at in record if redaction.keeps(cells[at])]
        # The id of a document is a copy of one of its cells, and is kept if that is.
        ids = {("document_id", texts[at]) for at in kept}
        for at in record:
            if at not in kept and (cells[at].column, texts[at]) not in ids:
                hidden[at] = found[at].hidden(names)
                texts[at] = _with_replacements(texts[at], hidden[at], redaction, names)
    return texts, hidden


def _with_replacements(text: str, hidden: list[Span], redaction: Redaction, names: Names) -> str:
    parts, passed = list[str](), 0
    for start, end, kind in hidden:
        parts += text[passed:start], redaction.replaced(text[start:end], kind, names)
        passed = end
    return "".join(parts) + text[passed:]


def _words_in_cells(
    model: Model, tagger: Adapter, redaction: Redaction, cells: list[Cell]
) -> list[list[Span]]:
    """The frozen model is slow, so it reads each distinct text once, and no mere codes."""
    texts = [_as_prose(cell.text) for cell in cells]
    distinct = list(dict.fromkeys(filter(None, texts)))
    if not distinct:
        return [[] for _ in cells]
    words, _ = _model_words(model, tagger, redaction, _as_documents(model, distinct))
    found = dict(zip(distinct, words, strict=True))
    return [found.get(text, []) for text in texts]


def _as_prose(text: str) -> str:
    """`Nora_Bell_7.pdf` as `Nora Bell   pdf`, with each letter in its place; or nothing."""
    if regex.search(r"\p{L}\W*\s\W*\p{L}|\p{Lo}", text):
        return text
    return (
        regex.sub(r"[\d_./\\:]", " ", text).rstrip() if regex.search(r"\p{Lu}\p{Ll}", text) else ""
    )


def _as_documents(model: Model, texts: Sequence[str]) -> Batch:
    style = model.tokenisation or ReadOptions.tokenisation
    table = pa.table({"text": pa.array(texts, pa.string())})
    return Batch(split_documents(table, style, keeps_blank=True))


def _by_document(batch: Batch, spans: list[Span]) -> list[list[Span]]:
    """Ordered spans of a batch's text, as spans of each document's."""
    bounds = batch.bounds.tolist()
    cuts = np.searchsorted([span.start for span in spans], bounds).tolist()
    return [
        [Span(start - origin, end - origin, kind) for start, end, kind in spans[first:stop]]
        for origin, (first, stop) in zip(bounds, pairwise(cuts), strict=False)
    ]


# Only the functions below run the model.


def _pattern_matches(model: Model, texts: list[str]) -> list[list[Span]]:
    if not len(model.patterns) or not texts:
        return [[] for _ in texts]
    batch = _as_documents(model, texts)
    return _by_document(batch, list(pattern_matches(model.for_redaction, batch)))


def _model_words(
    model: Model, tagger: Adapter, redaction: Redaction, batch: Batch
) -> tuple[list[list[Span]], list[str | None]]:
    """Each document's words that reach the threshold, and why it is untagged, if it is."""
    found, reasons = list[Spans](), list[str | None]([None] * (len(batch.openings) - 1))
    with unquoted():
        for routed in predictions(model.for_redaction, tagger, batch) if redaction.types else ():
            found.append(routed.placed_in(batch, _routed_words(model, tagger, redaction, routed)))
            for number in batch.document_numbers[routed.rows].tolist() if routed.untagged else ():
                reasons[number] = routed.untagged
    return _by_document(batch, list(Spans.joined(found))), reasons


def _routed_words(model: Model, tagger: Adapter, redaction: Redaction, routed: Routed) -> Spans:
    own = routed.prediction.batch
    if routed.untagged == REJECTED:  # Its names may be anywhere, and written in any way.
        return Spans.of(own.starts, own.ends, [_UNREAD] * len(own.ends), np.ones(len(own.ends)))
    if routed.untagged:  # With no frozen model for it, any word with a capital may be a name.
        kind = redaction.person or "NAME"
        return Spans.listed((*match.span(), kind, 1.0) for match in _CAPITALISED.finditer(own.text))
    frozen = tagger.by_language.get(routed.language or "", tagger)
    scores, types = word_scores(model, frozen, routed.prediction, redaction.types)
    words = np.flatnonzero(scores >= redaction.threshold_for(model, frozen))
    return own.spans_on(words, words + 1, np.array(redaction.types)[types[words]], scores[words])
