"""The spaCy component `dat_spark`. spaCy imports this at every start, so it imports little."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from spacy.language import Language
from spacy.util import filter_spans, minibatch

if TYPE_CHECKING:
    from dat_spark.adaptation.model import Model
    from dat_spark.adaptation.serving import Pipeline


class EntityComponent:
    """Sets `doc.ents`. With no `tagger`, the frozen model is the components before this one."""

    def __init__(self, nlp: Any, name: str, model: str, tagger: Any, threshold: Any) -> None:
        self._nlp, self._name, self._location = nlp, name, model
        self._tagger, self._threshold = tagger, threshold

    def __call__(self, document: Any) -> Any:
        return next(self.pipe([document]))

    def pipe(self, documents: Iterable[Any], batch_size: int = 256) -> Iterator[Any]:
        for batch in minibatch(documents, batch_size):
            found = self._pipeline([document.text for document in batch])
            for document, entities in zip(batch, found, strict=True):
                spans = (
                    document.char_span(e["start"], e["end"], e["label"], alignment_mode="expand")
                    for e in entities
                )
                document.ents = filter_spans(filter(None, spans))
                yield document

    def to_disk(self, path: str | Path, exclude: Iterable[str] = ()) -> None:
        """With a copy of the model, so that the saved pipeline needs no other folder."""
        self._model.save(path, overwrite=True)

    def from_disk(self, path: str | Path, exclude: Iterable[str] = ()) -> Self:
        from dat_spark.adaptation.model import Model

        self._model = Model.load(path)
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
        for name in takewhile(lambda name: name != self._name, nlp.component_names):
            # A user disables the recogniser to spare its first run, whose answers we replace.
            if name not in nlp.disabled or nlp.get_pipe_meta(name).factory == "ner":
                earlier.add_pipe(name, source=nlp)
        return earlier


def make_component(
    nlp: Language, name: str, model: str, tagger: Any, threshold: Any
) -> EntityComponent:
    return EntityComponent(nlp, name, model, tagger, threshold)


Language.factory(
    "dat_spark",
    default_config={"tagger": None, "threshold": None},
    assigns=["doc.ents", "token.ent_iob", "token.ent_type"],
    func=make_component,
)
