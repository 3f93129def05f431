"""Replace the words that may be names, and leave all other text as it is."""

import hmac
import os
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, Self, get_args

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools, Ints
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.routing import languages_of, routed
from dat_spark.adaptation.prediction.thresholds import meant_by, require_known
from dat_spark.adaptation.redaction.scoring import word_scores
from dat_spark.adaptation.redaction.weights import THRESHOLDS
from dat_spark.adaptation.rescorers.patterns.matching import HIDE
from dat_spark.corpus.schema import conformed
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.labels import OUTSIDE, Span
from dat_spark.errors import ConfigError
from dat_spark.frozen.adapter import Adapter

Replacement = Literal["type", "mask", "pseudonym"]

# `start` and `end` count characters of the original text.
HIDDEN = pa.struct({"start": pa.int64(), "end": pa.int64(), "label": pa.string()})
REDACTED = pa.schema({"redacted_text": pa.string(), "hidden": pa.list_(HIDDEN)})

_PSEUDONYM_DIGITS = 12
# A key on a command line would show in the list of processes.
_KEY_VARIABLE = "DAT_SPARK_SECRET"


@dataclass(frozen=True)
class Redaction:
    """A word is hidden if its score as one of the `types` reaches the `threshold`.

    With no threshold, the default for the kind of frozen model holds.
    """

    types: tuple[str, ...]
    replacement: Replacement
    threshold: float | None
    key: bytes = field(repr=False)

    @classmethod
    def of(
        cls,
        model: Model,
        tagger: Adapter,
        types: Iterable[str] | str | None = None,
        replacement: Replacement = "type",
        key: str | bytes | None = None,
        threshold: float | None = None,
    ) -> Self:
        """By default the types are persons, and those of the user's patterns."""
        if types is None:
            types = ["PERSON", *sorted({*model.patterns["type"].to_pylist()} - {OUTSIDE, HIDE})]
        entries = (types if isinstance(types, str) else ",".join(types)).split(",")
        if not (names := tuple(dict.fromkeys(filter(None, map(str.strip, entries))))):
            raise ConfigError("the list of types to hide is empty")
        if tagger.output == "tags":
            raise ConfigError("redact hides entities, and this tagger gives plain tags")
        for part in model.by_language.values() or [model]:
            _require_still_found(names, part)
        require_known(names, model.types_with(tagger), "the list of types to hide")
        if replacement not in (choices := get_args(Replacement)):
            raise ConfigError(f"--replacement is {replacement!r}; choose from {', '.join(choices)}")
        if not (key := key or os.environ.get(_KEY_VARIABLE)) and replacement == "pseudonym":
            raise ConfigError(f"pseudonyms need a secret key; set {_KEY_VARIABLE}")
        if threshold is not None and not 0 < threshold <= 1:
            raise ConfigError(f"--threshold is {threshold}; it must be above 0, and at most 1")
        secret = key.encode() if isinstance(key, str) else key or b""
        return cls(names, replacement, threshold, secret)

    def threshold_for(self, tagger: Adapter) -> float:
        return self.threshold or THRESHOLDS[tagger.reads_subwords]

    def replaced(self, name: str, kind: str) -> str:
        if self.replacement == "mask":
            return "".join(letter if letter.isspace() else "*" for letter in name)
        if self.replacement == "type":
            return f"[{kind}]"
        usual = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        return (
            f"[{kind}_{hmac.digest(self.key, usual.encode(), 'sha256').hex()[:_PSEUDONYM_DIGITS]}]"
        )


def _require_still_found(names: tuple[str, ...], model: Model) -> None:
    """Refuse a type that the labels have renamed or dropped, since its names would stay."""
    if (design := model.label_design) is None:
        return
    for old, new in design.names.items():
        name = meant_by(old, names)
        if not name or meant_by(new, names) or any(meant_by(t, [name]) for t in design.types):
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
    model: Model, tagger: Adapter, redaction: Redaction, documents: Documents
) -> pa.Table:
    """A row of `REDACTED` for each document. It is null for a language with no frozen model."""
    if taggers := tagger.by_language:
        rows = documents.rows
        owners = np.repeat(np.arange(len(documents.openings) - 1), np.diff(documents.openings))

        def step(language: str | None, numbers: pa.Table) -> pa.Table:
            if language is None or language not in taggers:
                return conformed(numbers, REDACTED)
            own = Documents(rows.filter(np.isin(owners, numbers["number"])))
            return redacted_documents(
                model.for_language(language), taggers[language], redaction, own
            )

        languages = languages_of(documents, taggers).take(documents.openings[:-1])
        return routed(pa.table({"number": np.arange(len(languages))}), languages, step)
    scores, types = word_scores(model, documents, tagger, redaction.types)
    spans = hidden_spans(documents, scores >= redaction.threshold_for(tagger), types, redaction)
    cuts = np.searchsorted([span.start for span in spans], documents.bounds).tolist()
    bounds, texts, hidden = documents.bounds.tolist(), [], []
    for number, origin in enumerate(bounds[:-1]):
        inside, parts, passed = spans[cuts[number] : cuts[number + 1]], list[str](), origin
        for start, end, kind in inside:
            parts += (
                documents.text[passed:start],
                redaction.replaced(documents.text[start:end], kind),
            )
            passed = end
        texts.append("".join(parts) + documents.text[passed : bounds[number + 1]])
        hidden.append([(start - origin, end - origin, kind) for start, end, kind in inside])
    return pa.table([texts, hidden], schema=REDACTED)


def hidden_spans(
    documents: Documents, is_hidden: Bools, types: Ints, redaction: Redaction
) -> list[Span]:
    """Neighbours of one type in one sentence are one name."""
    tokens = np.flatnonzero(is_hidden)
    rows = documents.encoded.sentences_of(tokens)
    opens = np.ones(len(tokens) + 1, bool)
    opens[1:-1] = (np.diff(tokens) > 1) | (np.diff(types[tokens]) != 0) | (np.diff(rows) > 0)
    firsts, lasts = tokens[opens[:-1]], tokens[opens[1:]]
    names = [redaction.types[number] for number in types[firsts].tolist()]
    return list(map(Span, documents.starts[firsts].tolist(), documents.ends[lasts].tolist(), names))
