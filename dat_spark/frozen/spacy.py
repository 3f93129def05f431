"""A spaCy pipeline. Only the components that the asked labels need are run."""

from collections.abc import Iterable
from typing import Any, Self
from uuid import uuid4

from dat_spark.errors import ModelError
from dat_spark.frozen.adapter import Adapter, library
from dat_spark.frozen.protocol import Answer, Parsed, TextAnswer
from dat_spark.frozen.spacy_marginals import has_marginals, recognised

# What a component must assign to give each layer. The first that a pipeline has is its default.
_ASSIGNED = {"entities": "doc.ents", "tag": "token.tag", "pos": "token.pos"}
# The entities, without the parser's trees.
_ENTITIES_ONLY = "ner"
# These change only what they declare. Any other component may matter to any layer.
_STOCK_FACTORIES = {
    *("tok2vec", "transformer", "curated_transformer", "tagger", "morphologizer", "parser"),
    *("senter", "sentencizer", "attribute_ruler", "lemmatizer", "trainable_lemmatizer", "ner"),
    *("textcat", "textcat_multilabel"),
}
_BATCH = 256


class Spacy(Adapter):
    layers = (*_ASSIGNED, _ENTITIES_ONLY)
    is_pretrained = True

    @classmethod
    def of(cls, pipeline: Any) -> Self:
        name = f"{pipeline.lang}_{pipeline.meta['name']}"
        return cls(name, None, uuid4().hex, pipeline).loaded()

    def load(self) -> Any:
        pipeline = self.payload or library("spacy", "spacy").load(self.name)
        if self.layer is None and not _assigned(pipeline) & {*_ASSIGNED.values(), "token.dep"}:
            raise ModelError(f"the spaCy pipeline {self.name} has no component that gives labels")
        return pipeline

    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        documents = self._through(self._needed(), self._documents(sentences))
        return [answer.labels for answer in self._labelled(documents)]

    def answers(self, sentences: list[list[str]]) -> list[Answer]:
        return self._answers(self._documents(sentences))

    @property
    def reads_text(self) -> bool:
        return self._layer == "entities"

    def text_answers(self, texts: list[str]) -> list[TextAnswer]:
        documents = list(map(self.model.make_doc, texts))
        answers = self._answers(documents)
        # Only now, since a component may merge tokens.
        spans = [document.to_array(["IDX", "LENGTH"]).reshape(-1, 2) for document in documents]
        return [
            TextAnswer(own[:, 0].tolist(), own.sum(axis=1).tolist(), answer)
            for own, answer in zip(spans, answers, strict=True)
        ]

    @property
    def parses(self) -> bool:
        return self.layer != _ENTITIES_ONLY and "token.dep" in _assigned(self.model)

    def parse(self, sentences: list[list[str]]) -> list[list[Parsed]]:
        """Entities are left to `answers`, so each label is O where they are the layer."""
        names = self.model.pipe_names
        if self._is_stock:
            names = [name for name in names if self._factory(name) != "ner"]
        documents = self._through(names, self._documents(sentences))
        return [
            [
                Parsed(label, 0 if token.head.i == token.i else token.head.i + 1, token.dep_)
                for label, token in zip(answer.labels, document, strict=True)
            ]
            for answer, document in zip(self._labelled(documents), documents, strict=True)
        ]

    def _answers(self, documents: list[Any]) -> list[Answer]:
        needed = self._needed()
        recognisers = [self.model.get_pipe(name) for name in needed if self._factory(name) == "ner"]
        is_alone = self.reads_text and self._is_stock and len(recognisers) == 1
        if not (is_alone and has_marginals(recognisers[0])):
            return self._labelled(self._through(needed, documents))
        documents = self._through(needed[:-1], documents)
        batches = (documents[start : start + _BATCH] for start in range(0, len(documents), _BATCH))
        return [answer for batch in batches for answer in recognised(recognisers[0], batch)]

    def _labelled(self, documents: list[Any]) -> list[Answer]:
        if (layer := self._layer) != "entities":
            return [Answer([getattr(t, f"{layer}_") or "_" for t in own]) for own in documents]
        return [
            Answer([f"{t.ent_iob_}-{t.ent_type_}" if t.ent_type_ else "O" for t in own])
            for own in documents
        ]

    @property
    def _layer(self) -> str:
        if self.layer is not None:
            return "entities" if self.layer == _ENTITIES_ONLY else self.layer
        assigned = _assigned(self.model)
        return next((name for name, what in _ASSIGNED.items() if what in assigned), "dep")

    @property
    def _is_stock(self) -> bool:
        return set(map(self._factory, self.model.pipe_names)) <= _STOCK_FACTORIES

    def _factory(self, name: str) -> str:
        return str(self.model.pipe_factories.get(name))

    def _needed(self) -> list[str]:
        names: list[str] = self.model.pipe_names
        if not self._is_stock or self._layer == "dep":
            return names
        if self._layer != "entities":
            return [name for name in names if self._factory(name) not in ("ner", "lemmatizer")]
        recognisers = {name for name in names if self._factory(name) == "ner"}
        return [
            name
            for name, component in self.model.pipeline
            if recognisers & {name, *getattr(component, "listening_components", ())}
        ]

    def _documents(self, sentences: list[list[str]]) -> list[Any]:
        make = library("spacy.tokens", "spacy").Doc
        # Each is one sentence, or the parser would split it into several trees.
        return [
            make(self.model.vocab, words, sent_starts=[i == 0 for i in range(len(words))])
            for words in sentences
        ]

    def _through(self, names: Iterable[str], documents: list[Any]) -> list[Any]:
        unwanted = set(self.model.pipe_names) - set(names)
        return list(self.model.pipe(documents, disable=unwanted, batch_size=_BATCH))


def _assigned(pipeline: Any) -> set[str]:
    return {what for name in pipeline.pipe_names for what in pipeline.get_pipe_meta(name).assigns}
