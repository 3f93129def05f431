"""Answer strings and requests in this process, with no job around them."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from threading import RLock
from typing import Any, overload

import pyarrow as pa

from dat_spark._util.garbage import collection_paused
from dat_spark.adaptation.annotating import annotate, entity_columns, entity_type
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.preparing import prepared
from dat_spark.adaptation.routing import REJECTED, Routed, predictions
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.streams import is_encodable
from dat_spark.corpus.schema import WORDS, words_array
from dat_spark.errors import ConfigError, InputError, ModelError
from dat_spark.frozen.adapter import Adapter

Entity = dict[str, Any]

_BATCH_TEXTS = 1_000
_TRANSLATED = pa.schema({"tokens": WORDS, "translation": WORDS, "model_id": pa.string()})
_SENTENCE = {"start": pa.int64(), "end": pa.int64(), "tokens": WORDS, "predicted_labels": WORDS}

# Two pipelines may share one loaded frozen model, and few libraries promise that threads can.
_TURN = RLock()
# A fork waits for its turn too, or the child would inherit a lock that nobody will release.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_TURN.acquire,
        after_in_parent=_TURN.release,
        after_in_child=_TURN._at_fork_reinit,  # type: ignore[attr-defined]
    )


class Pipeline:
    """What `dat_spark.pipeline` returns."""

    def __init__(self, model: Model, tagger: Adapter) -> None:
        self.tagger, (self.model,) = prepared(tagger, [model])
        if self.tagger.output == "tags":
            raise ConfigError("a pipeline finds entities, and this tagger gives plain tags")
        self.fields = [f for f in entity_type(self.model) if not f.name.endswith("_token")]

    @overload
    def __call__(self, texts: str) -> list[Entity]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, texts: Iterable[str]) -> list[list[Entity]]: ...
    def __call__(self, texts: str | Iterable[str]) -> list[Entity] | list[list[Entity]]:
        """The entities of a text, or a list of them for each of many."""
        if None in (found := self.entities(texts)):
            raise ModelError(f"the tagger always fails on text {found.index(None) + 1}")
        return found[0] if isinstance(texts, str) else found

    def entities(self, texts: str | Iterable[str]) -> list[Any]:
        """A list for each text, or None where the frozen model always fails."""
        found = list[Any]()
        for given, batch in self._batches(texts):
            found += [[] for _ in given]
            with _TURN, collection_paused():
                for routed in predictions(self.model, self.tagger, batch):
                    self._add_entities(routed, found)
        return found

    def redact(self, texts: Any, types: Iterable[str] | str | None = None, **options: Any) -> Any:
        """A text, a list of them or a table, with its personal data replaced.

        The options are `replacement`, `key`, `threshold`, `keep_types` and `keep_columns`, as in
        `dat_spark.redact`.
        """
        # Imported here, since its dictionaries take a while to load.
        from dat_spark.adaptation.redaction import redacting

        model, tagger = self.model, self.tagger
        redaction = redacting.Redaction.of(model, tagger, types, **options)
        if hasattr(texts, "columns"):
            is_arrow = isinstance(texts, pa.Table)
            table = texts if is_arrow else pa.Table.from_pandas(texts, preserve_index=False)
            with _TURN:
                table = redacting.redacted_table(model, tagger, redaction, table)
            return table if is_arrow else table.to_pandas().set_axis(texts.index)
        redacted: list[str | None] = []
        for given, batch in self._batches(texts):
            redacted += given
            if batch:
                with _TURN:
                    found = redacting.redacted_documents(model, tagger, redaction, batch)
                rows = batch.rows["row"].take(batch.openings[:-1]).to_pylist()
                for row, text in zip(rows, found["redacted_text"].to_pylist(), strict=True):
                    redacted[row] = text
        return redacted[0] if isinstance(texts, str) else redacted

    def _add_entities(self, routed: Routed, found: list[Any]) -> None:
        names, numbers = [f.name for f in self.fields], routed.prediction.batch.column("row")
        for number in numbers if routed.untagged == REJECTED else ():
            found[number] = None
        rows, columns = entity_columns(routed.prediction)
        for row, *values in zip(rows, *map(columns.__getitem__, names), strict=True):
            if (own := found[numbers[row]]) is not None:
                own.append(dict(zip(names, values, strict=True)))

    def _batches(self, texts: str | Iterable[str]) -> Iterator[tuple[list[str], Batch]]:
        if hasattr(texts, "columns"):
            raise InputError("this is a table; give one of its columns, or use dat_spark.tag")
        numbered = enumerate([texts] if isinstance(texts, str) else texts)
        while given := dict(islice(numbered, _BATCH_TEXTS)):
            yield list(given.values()), _documents(given, self.model)


def tagged_schema(model: Model) -> pa.Schema:
    """A token's number counts within its sentence, and a character's within the row's text."""
    entity = pa.struct([*entity_type(model), pa.field("sentence_index", pa.int64())])
    return pa.schema({"entities": pa.list_(entity), "sentences": pa.list_(pa.struct(_SENTENCE))})


def answered(
    model: Model,
    tokens: list[list[str] | None],
    texts: list[str | None],
    tagger: Adapter | None = None,
) -> pa.Table:
    """A row for each row of a request, with `tagged_schema` too if there is a tagger.

    A row with no tokens has its text split into sentences. With neither, it stays null.
    """
    schema = pa.schema([*_TRANSLATED, *(tagged_schema(model) if tagger else ())])
    rows: list[Any] = [
        {name: None if words is None and text is None else [] for name in schema.names}
        | {"model_id": model.id}
        for words, text in zip(tokens, texts, strict=True)
    ]
    raw = {row: text for row, text in enumerate(texts) if text is not None and tokens[row] is None}
    for batch in (_sentences(tokens, tagger is not None), _documents(raw, model).rows):
        with _TURN:
            sentences = annotate(model, tagger, batch).to_pylist() if len(batch) else []
        for sentence in sentences:
            if sentence.get("untagged") == REJECTED:
                raise ModelError(f"the tagger always fails on {sentence['document_id']}")
            row, start = rows[sentence["row"]], sentence.get("text_start")
            row["tokens"] += sentence["tokens"]
            row["translation"] += sentence["translation"]
            if tagger is not None:
                place = {"sentence_index": sentence["sentence_index"]}
                row["entities"] += [entity | place for entity in sentence["entities"]]
                end = None if start is None else start + len(sentence["text"])
                row["sentences"].append(sentence | {"start": start, "end": end})
    return pa.Table.from_pylist(rows, schema)


def served_columns(
    model: Model,
    tagger: Adapter,
    tokens: list[list[str] | None],
    texts: list[str | None],
    threshold: str = "",
    redact: str = "",
    replacement: str = "",
) -> dict[str, list[Any]]:
    """With types to `redact`, the columns that would give the text away are null."""
    nothing: list[Any] = [None] * len(texts)
    if not redact:
        if threshold:
            tagger, (model,) = prepared(tagger, [model.with_threshold(threshold)])
        return {**answered(model, tokens, texts, tagger).to_pydict(), "redacted_text": nothing}
    try:
        least = float(threshold) if threshold else None
    except ValueError:
        raise ConfigError(f"with redact, the threshold is one number, not {threshold!r}") from None
    given = [text if w is None else " ".join(w) for w, text in zip(tokens, texts, strict=True)]
    redacted = Pipeline(model, tagger).redact(
        [text or "" for text in given], redact, replacement=replacement or "type", threshold=least
    )
    hidden = [old and new for old, new in zip(given, redacted, strict=True)]
    return {**answered(model, nothing, nothing, tagger).to_pydict(), "redacted_text": hidden}


def _documents(texts: Mapping[int, str], model: Model) -> Batch:
    """Each sentence has the number of its text as its `row`. A blank text has no sentence."""
    most = ReadOptions.max_document_bytes
    for row, text in texts.items():
        if not isinstance(text, str):
            raise InputError(f"text {row + 1} is a {type(text).__name__}, not a string")
        if not is_encodable(text):
            raise InputError(f"row {row + 1}: its text is not valid Unicode")
        if len(text.encode()) > most:
            raise InputError(f"row {row + 1}: its text has more than {most:,} bytes")
    table = pa.table(_places(list(texts)) | {"text": pa.array(texts.values(), pa.string())})
    return Batch.of_texts(table, model.tokenisation or ReadOptions.tokenisation)


def _sentences(tokens: list[list[str] | None], is_limited: bool) -> pa.Table:
    given, most = {row: w for row, w in enumerate(tokens) if w}, ReadOptions.max_sentence_tokens
    if is_limited and (long := [row for row, words in given.items() if len(words) > most]):
        raise InputError(f"row {long[0] + 1}: it has more than {most:,} tokens; send it as `text`")
    columns = {"sentence_index": pa.repeat(0, len(given)), "tokens": words_array(given.values())}
    return pa.table(_places(list(given)) | columns)


def _places(rows: list[int]) -> dict[str, pa.Array]:
    names = pa.array([f"row {row + 1}" for row in rows], pa.string())
    return {"row": pa.array(rows, pa.int64()), "document_id": names}
