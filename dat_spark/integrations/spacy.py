"""The spaCy component `dat_spark`. spaCy imports this at every start, so it imports little."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

import srsly
from spacy.language import Language
from spacy.util import filter_spans, minibatch

if TYPE_CHECKING:
    from dat_spark.adaptation.model import Model
    from dat_spark.adaptation.serving import Pipeline


class EntityComponent:
    """Sets `doc.ents`. With no `tagger`, the frozen model is the components before this one.

    It replaces the entities of the frozen model or of a trained component, and keeps all others.
    """

    def __init__(self, nlp: Any, model: str, tagger: Any, threshold: Any) -> None:
        self._nlp, self._location, self._tagger, self._threshold = nlp, model, tagger, threshold

    def __call__(self, document: Any) -> Any:
        return next(self.pipe([document]))

    def pipe(self, documents: Iterable[Any], batch_size: int = 256) -> Iterator[Any]:
        for batch in minibatch(documents, batch_size):
            found = self._pipeline([document.text for document in batch])
            ours = list(map(_spans, batch, found))
            for document, spans, kept in zip(batch, ours, self._kept(batch, ours), strict=True):
                taken = {token.i for span in kept for token in span}
                free = [span for span in spans if taken.isdisjoint(range(span.start, span.end))]
                document.ents = [*kept, *free]
                yield document

    def _kept(self, documents: list[Any], ours: list[list[Any]]) -> Iterator[list[Any]]:
        """The entities on each document that stay.

        spaCy does not record who set an entity. So where we would remove one, the components that
        we replace read the bare text, and only what they find there is theirs.
        """
        replaced = [
            name
            for name, component in self._before()
            if name not in self._nlp.disabled
            and (not self._tagger or getattr(component, "is_trainable", False))
        ]
        doubted = {
            document.text: None
            for document, spans in zip(documents, ours, strict=True)
            if {*map(_key, document.ents)} - {*map(_key, spans)}
        }
        others = [name for name in self._nlp.pipe_names if name not in replaced]
        bare = dict(zip(doubted, self._nlp.pipe(doubted, disable=others), strict=True))
        for document, spans in zip(documents, ours, strict=True):
            theirs = {*map(_key, bare[document.text].ents)} if document.text in bare else set()
            removed = theirs - {*map(_key, spans)}
            yield [span for span in document.ents if _key(span) not in removed]

    def to_bytes(self, exclude: Iterable[str] = ()) -> bytes:
        with TemporaryDirectory() as scratch:
            self.to_disk(folder := Path(scratch, "model"))
            return bytes(
                srsly.msgpack_dumps({f.name: f.read_bytes() for f in sorted(folder.iterdir())})
            )

    def from_bytes(self, content: bytes, exclude: Iterable[str] = ()) -> Self:
        with TemporaryDirectory() as folder:
            for name, file in srsly.msgpack_loads(content).items():
                Path(folder, Path(name).name).write_bytes(file)
            return self.from_disk(folder)

    def to_disk(self, path: str | Path, exclude: Iterable[str] = ()) -> None:
        """With a copy of the model, so that the saved pipeline needs no other folder."""
        self._model.save(path, overwrite=True)

    def from_disk(self, path: str | Path, exclude: Iterable[str] = ()) -> Self:
        from dat_spark.adaptation.model import Model

        self._model = Model.load(path)
        vars(self).pop("_pipeline", None)
        return self

    @cached_property
    def _model(self) -> "Model":
        from dat_spark.tracking.registry import load

        return load(self._location)

    @cached_property
    def _pipeline(self) -> "Pipeline":
        """Made at the first text, since `spacy.load` adds the weights after the components."""
        from dat_spark.workflows.models import pipeline

        return pipeline(self._model, self._tagger or self._earlier(), threshold=self._threshold)

    def _earlier(self) -> Any:
        nlp = self._nlp
        earlier = type(nlp)(nlp.vocab, meta=dict(nlp.meta), max_length=nlp.max_length)
        earlier.tokenizer = nlp.tokenizer
        for name, _ in self._before():
            # A user disables the recogniser to spare its first run, whose answers we replace.
            if name not in nlp.disabled or nlp.get_pipe_meta(name).factory == "ner":
                earlier.add_pipe(name, source=nlp)
        return earlier

    def _before(self) -> Iterator[tuple[str, Any]]:
        """The earlier components. This one is found as an object, since it may be renamed."""
        return takewhile(lambda named: named[1] is not self, self._nlp.components)


def _spans(document: Any, entities: list[dict[str, Any]]) -> list[Any]:
    spans = (
        document.char_span(each["start"], each["end"], each["label"], alignment_mode="expand")
        for each in entities
    )
    return list(filter_spans(filter(None, spans)))


def _key(span: Any) -> tuple[int, int, str]:
    return span.start_char, span.end_char, span.label_


def make_component(
    nlp: Language, name: str, model: str, tagger: Any, threshold: Any
) -> EntityComponent:
    return EntityComponent(nlp, model, tagger, threshold)


Language.factory(
    "dat_spark",
    default_config={"tagger": None, "threshold": None},
    assigns=["doc.ents", "token.ent_iob", "token.ent_type"],
    func=make_component,
)
