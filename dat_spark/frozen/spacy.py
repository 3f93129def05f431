"""A spaCy pipeline, run on our tokens."""

from collections.abc import Iterator
from typing import Any

from dat_spark.errors import ModelError
from dat_spark.frozen.adapter import Parsed, ParsingAdapter, library

# What a component must assign to give each layer. The first that a pipeline has is its default.
_ASSIGNED = {"entities": "doc.ents", "tag": "token.tag", "pos": "token.pos"}


class Spacy(ParsingAdapter):
    layers = tuple(_ASSIGNED)

    def load(self) -> Any:
        pipeline = library("spacy", "spacy").load(self.name)
        if self.layer is None and not _assigned(pipeline) & {*_ASSIGNED.values(), "token.dep"}:
            raise ModelError(f"the spaCy pipeline {self.name} has no component that gives labels")
        return pipeline

    @property
    def parses(self) -> bool:
        return "token.dep" in _assigned(self.model)

    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        return [self._labels(document) for document in self._documents(sentences)]

    def parse(self, sentences: list[list[str]]) -> list[list[Parsed]]:
        return [
            [
                Parsed(label, 0 if token.head.i == token.i else token.head.i + 1, token.dep_)
                for label, token in zip(self._labels(document), document, strict=True)
            ]
            for document in self._documents(sentences)
        ]

    def _documents(self, sentences: list[list[str]]) -> Iterator[Any]:
        make = library("spacy.tokens", "spacy").Doc
        # Each is one sentence, or the parser would split it into several trees.
        yield from self.model.pipe(
            make(self.model.vocab, words, sent_starts=[i == 0 for i in range(len(words))])
            for words in sentences
        )

    def _labels(self, document: Any) -> list[str]:
        assigned = _assigned(self.model)
        layer = self.layer or next((n for n, what in _ASSIGNED.items() if what in assigned), "dep")
        if layer == "entities":
            return [f"{t.ent_iob_}-{t.ent_type_}" if t.ent_type_ else "O" for t in document]
        return [getattr(token, f"{layer}_") or "_" for token in document]


def _assigned(pipeline: Any) -> set[str]:
    return {what for name in pipeline.pipe_names for what in pipeline.get_pipe_meta(name).assigns}
