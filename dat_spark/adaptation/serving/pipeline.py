"""A model and its frozen model as one callable, for strings."""

from collections.abc import Iterable, Iterator
from itertools import islice
from threading import RLock
from typing import Any, overload

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.preparing import prepared
from dat_spark.adaptation.prediction.tagging import entities_in
from dat_spark.adaptation.redaction.redacting import Redaction, Replacement, redacted_documents
from dat_spark.adaptation.serving.texts import sentences_of
from dat_spark.corpus.text.documents import Documents
from dat_spark.errors import ConfigError, InputError
from dat_spark.frozen.adapter import Adapter

Entity = dict[str, Any]

_BATCH_TEXTS = 1_000
# Two pipelines may share one loaded frozen model, and few libraries promise that threads can.
_TURN = RLock()


class Pipeline:
    """What `dat_spark.pipeline` returns."""

    def __init__(self, model: Model, tagger: Adapter) -> None:
        self.tagger, (self.model,) = prepared(tagger, [model])
        if self.tagger.output == "tags":
            raise ConfigError("a pipeline finds entities, and this tagger gives plain tags")

    @overload
    def __call__(self, texts: str) -> list[Entity]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, texts: Iterable[str]) -> list[list[Entity]]: ...
    def __call__(self, texts: str | Iterable[str]) -> list[Entity] | list[list[Entity]]:
        """The entities of a text, or a list of them for each of many."""
        if isinstance(texts, str):
            return self([texts])[0]
        found: list[list[Entity]] = []
        for batch, documents in self._batches(texts):
            found += [[] for _ in batch]
            if documents is None:
                continue
            with _TURN:
                lists = entities_in(self.model, self.tagger, documents).to_pylist()
            for row, entities in zip(documents.rows["row"].to_pylist(), lists, strict=True):
                for entity in entities:
                    del entity["first_token"], entity["last_token"]
                found[row] += entities
        return found

    def redact(
        self,
        texts: str | Iterable[str],
        types: Iterable[str] | str | None = None,
        *,
        replacement: Replacement = "type",
        key: str | bytes | None = None,
        threshold: float | None = None,
    ) -> Any:
        """A text or a list of them, with names replaced. The arguments are those of `redact`."""
        redaction = Redaction.of(self.model, self.tagger, types, replacement, key, threshold)
        redacted: list[str | None] = []
        for batch, documents in self._batches([texts] if isinstance(texts, str) else texts):
            redacted += batch
            if documents is None:
                continue
            with _TURN:
                found = redacted_documents(self.model, self.tagger, redaction, documents)
            rows = documents.rows["row"].take(documents.openings[:-1]).to_pylist()
            for row, text in zip(rows, found["redacted_text"].to_pylist(), strict=True):
                redacted[row] = text
        return redacted[0] if isinstance(texts, str) else redacted

    def _batches(self, texts: Iterable[str]) -> Iterator[tuple[list[str], Documents | None]]:
        """A batch of blank texts has no documents."""
        numbered = enumerate(texts)
        while batch := dict(islice(numbered, _BATCH_TEXTS)):
            for row, text in batch.items():
                if not isinstance(text, str):
                    raise InputError(f"text {row + 1} is a {type(text).__name__}, not a string")
            rows = sentences_of(batch, self.model)
            yield list(batch.values()), Documents(rows) if len(rows) else None
