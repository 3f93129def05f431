"""A spaCy pipeline. Only the components that the asked labels need are run."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, islice, product
from pathlib import Path
from typing import Any, Self
from uuid import uuid4
from weakref import WeakKeyDictionary

from packaging.requirements import Requirement

from dat_spark._util.arrays import Floats
from dat_spark.corpus.text.labels import OUTSIDE, Span, bio_labels, disjoint, entity_spans
from dat_spark.errors import ModelError
from dat_spark.frozen.adapter import Adapter, digest, library
from dat_spark.frozen.protocol import SUPPORTED, Answer, Output, Parsed, TextAnswer
from dat_spark.frozen.spacy_marginals import has_marginals, recognised
from dat_spark.frozen.word_counts import counts_by_rank

# What a component must assign to give each layer. The first that a pipeline has is its default.
_ASSIGNED = {"entities": "doc.ents", "tag": "token.tag", "pos": "token.pos", "dep": "token.dep"}
# The entities, without the parser.
_ENTITIES_ONLY = "ner"
_SENTENCE_FACTORIES = {"parser", "senter", "sentencizer"}
# These change only what they declare. Any other component may matter to any layer.
_STOCK_FACTORIES = _SENTENCE_FACTORIES | {
    *("tok2vec", "transformer", "curated_transformer", "tagger", "morphologizer"),
    *("attribute_ruler", "lemmatizer", "trainable_lemmatizer", "ner"),
    *("textcat", "textcat_multilabel"),
}
_BATCH_DOCUMENTS, _BATCH_TOKENS = 256, 5_000
# For estimating how often the pipeline has seen each word.
_WORDS_A_DOCUMENT, _USES = 50, 4
_MOST_VECTORS = 100_000
_NOT_NEEDED = ("ner", "parser", "lemmatizer", "senter", "entity_ruler", "span_ruler")
_WORD_COUNTS = WeakKeyDictionary[Any, Mapping[str, int]]()


class Spacy(Adapter):
    prefix = "spacy"
    layers = ("entities", "tag", "pos", _ENTITIES_ONLY)
    is_pretrained = True

    @classmethod
    def of(cls, pipeline: Any) -> Self:
        name = f"{pipeline.lang}_{pipeline.meta['name']}"
        return cls(name, None, uuid4().hex, pipeline).loaded()

    def save_copy(self, copy: Path) -> dict[str, Any]:
        self.model.to_disk(copy)
        return {}

    def load(self) -> Any:
        pipeline = self.payload or library("spacy", "spacy").load(self.name)
        if self.layer is None and not any(_giving(pipeline, layer) for layer in _ASSIGNED):
            raise ModelError(
                f"the spaCy pipeline {self.name} has no component that gives labels; {SUPPORTED}"
            )
        return pipeline

    @cached_property
    def identity(self) -> str:
        """Of its trained weights, so that a new rule makes no other tagger, or else of rules."""
        components = _giving(self.model, self._layer)
        networks = [c.model for c in components if hasattr(getattr(c, "model", None), "walk")]
        weights = [
            node.ops.to_numpy(node.get_param(name)).tobytes()
            for network in networks
            for node in network.walk()
            for name in node.param_names
            if node.has_param(name)
        ]
        rules = [getattr(component, "patterns", None) for component in components]
        return digest(self._layer.encode(), *(weights or [json.dumps(rules, default=str).encode()]))

    @property
    def fingerprint(self) -> str:
        """Its rules and its tokeniser count too. Its vocabulary grows with all that it reads."""
        return digest(
            self._layer.encode(), str(self.layer).encode(), self.model.to_bytes(exclude=["vocab"])
        )

    @property
    def output(self) -> Output:
        return "spans" if self._layer == "entities" else "tags"

    @property
    def labels(self) -> Sequence[str] | None:
        stated = [getattr(each, "labels", None) for each in _giving(self.model, "entities")]
        if self._layer != "entities" or not stated or None in stated:
            return None
        types = sorted({kind for labels in stated for kind in labels or ()})
        return [OUTSIDE, *(f"{position}-{kind}" for kind in types for position in "BI")]

    @property
    def requirements(self) -> list[str]:
        return ["spacy", *(Requirement(r).name for r in self.model.meta.get("requirements", []))]

    @property
    def word_counts(self) -> Mapping[str, int]:
        if (pipeline := self.model) not in _WORD_COUNTS:
            ranked = counts_by_rank(list(_vector_rows(pipeline)))
            _WORD_COUNTS[pipeline] = ranked or _by_part_of_speech(pipeline)
        return _WORD_COUNTS[pipeline]

    @property
    def language(self) -> str | None:
        return None if self.model.lang == "xx" else str(self.model.lang)

    def word_vectors(self) -> tuple[list[str], Floats] | None:
        rows = dict(islice(_vector_rows(self.model).items(), _MOST_VECTORS))
        return (list(rows), self.model.vocab.vectors.data[list(rows.values())]) if rows else None

    @property
    def reads_text(self) -> bool:
        return self._layer == "entities"

    @property
    def has_rules(self) -> bool:
        return bool(self._rulers)

    @property
    def parses(self) -> bool:
        return self.layer != _ENTITIES_ONLY and bool(_giving(self.model, "dep"))

    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        documents = self._through(self._needed, self._documents(sentences))
        return [answer.labels for answer in map(self._labelled, documents, sentences)]

    def answers(self, sentences: list[list[str]]) -> list[Answer]:
        documents = self._documents(sentences)
        if self._recogniser is not None:
            return self._recognised(documents)
        return list(map(self._labelled, self._through(self._needed, documents), sentences))

    def text_answers(self, texts: list[str]) -> list[TextAnswer]:
        documents = list(map(self.model.make_doc, texts))
        if self._recogniser is None:
            documents = self._through(self._needed, documents)
            answers = list(map(self._labelled, documents))
        else:
            answers = self._within_sentences(documents, self._recognised(documents))
        return [
            TextAnswer(*_token_edges(document), answer)
            for document, answer in zip(documents, answers, strict=True)
        ]

    def parse(self, sentences: list[list[str]]) -> list[list[Parsed]]:
        """Entities are left to `answers`, so each label is O where they are the layer."""
        # The others may merge tokens, and a tree needs one for each word.
        names = [
            name for name, factory in self._factories.items() if not factory.startswith("merge_")
        ]
        if self._is_stock:
            names = [name for name in names if self._factories[name] != "ner"]
        return [
            [
                Parsed(label, 0 if token.head.i == token.i else token.head.i + 1, token.dep_)
                for label, token in zip(self._labelled(document).labels, document, strict=True)
            ]
            for document in self._through(names, self._documents(sentences))
        ]

    def _recognised(self, documents: list[Any]) -> list[Answer]:
        batches = _batches(self._through(self._needed[:-1], documents))
        return [
            a for batch in batches for a in recognised(self._recogniser, batch, self.temperature)
        ]

    def _within_sentences(self, documents: list[Any], answers: list[Answer]) -> list[Answer]:
        """The recogniser ends an entity where the parser ends a sentence.

        Parsing costs as much as recognising, so only documents with a longer entity are parsed.
        """
        if not self._splitters:
            return answers
        inner = {
            number: places
            for number, answer in enumerate(answers)
            if (places := [p for a, b, _ in entity_spans(answer.labels) for p in range(a + 1, b)])
        }
        self._through(self._splitters, [documents[number] for number in inner])
        cut = [
            n for n, places in inner.items() if any(documents[n][p].is_sent_start for p in places)
        ]
        again = dict(zip(cut, self._recognised([documents[n] for n in cut]), strict=True))
        return [again.get(number, answer) for number, answer in enumerate(answers)]

    def _labelled(self, document: Any, words: list[str] | None = None) -> Answer:
        """On `words` if they are given, since a component may have merged or split them."""
        starts, ends = _token_edges(document)
        if words is not None:
            starts = list(accumulate((len(word) + 1 for word in words[:-1]), initial=0))
            ends = [start + len(word) for start, word in zip(starts, words, strict=True)]
        if self._layer != "entities":
            tags = [getattr(token, f"{self._layer}_") or "_" for token in document]
            token_starts = _token_edges(document)[0]
            return Answer([tags[bisect_right(token_starts, start) - 1] for start in starts])
        spans = {
            (e.start_char, e.end_char, e.label_): Span(
                bisect_right(ends, e.start_char), bisect_left(starts, e.end_char), e.label_
            )
            for e in document.ents
        }
        hits = self._rule_hits(document) if spans else set()
        certain = frozenset(span for key, span in spans.items() if key in hits)
        return Answer(bio_labels(disjoint(list(spans.values())), len(starts)), None, certain)

    def _rule_hits(self, document: Any) -> set[tuple[int, int, str]]:
        versions, hits = [document], set[tuple[int, int, str]]()
        if any(factory.startswith("merge_") for factory in self._factories.values()):
            versions.append(self.model.make_doc(document.text))
        for ruler, version in product(self._rulers, versions):
            with suppress(ValueError):  # A rule may need tags, which unmerged tokens lack.
                hits.update(_matches(ruler, version))
        return hits

    @cached_property
    def _layer(self) -> str:
        if self.layer is not None:
            return "entities" if self.layer == _ENTITIES_ONLY else self.layer
        return next(layer for layer in _ASSIGNED if _giving(self.model, layer))

    @cached_property
    def _factories(self) -> dict[str, str]:
        return {name: str(self.model.pipe_factories.get(name)) for name in self.model.pipe_names}

    @property
    def _is_stock(self) -> bool:
        return set(self._factories.values()) <= _STOCK_FACTORIES

    @property
    def _rulers(self) -> list[Any]:
        components = _giving(self.model, "entities") if self.reads_text else []
        return [c for c in components if hasattr(c, "patterns") and hasattr(c, "match")]

    @property
    def _recogniser(self) -> Any:
        """The component whose probabilities are the pipeline's, if one alone finds the entities."""
        components = _giving(self.model, "entities")
        is_alone = self.reads_text and self._is_stock and len(components) == 1
        return components[0] if is_alone and has_marginals(components[0]) else None

    @cached_property
    def _needed(self) -> list[str]:
        factories = self._factories
        if not self._is_stock or self._layer == "dep":
            return list(factories)
        if self._layer != "entities":
            return [name for name in factories if factories[name] not in ("ner", "lemmatizer")]
        return self._with_encoders([name for name in factories if factories[name] == "ner"])

    @cached_property
    def _splitters(self) -> list[str]:
        """What must run for the ends of sentences that the recogniser would see."""
        earlier = self.model.pipe_names[: self.model.pipe_names.index(self._needed[-1])]
        names = [name for name in earlier if self._factories[name] in _SENTENCE_FACTORIES]
        return [] if self.layer == _ENTITIES_ONLY else self._with_encoders(names)

    def _with_encoders(self, names: list[str]) -> list[str]:
        return [
            name
            for name, component in self.model.pipeline
            if {name, *getattr(component, "listening_components", ())}.intersection(names)
        ]

    def _documents(self, sentences: list[list[str]]) -> list[Any]:
        make = library("spacy.tokens", "spacy").Doc
        # Each is one sentence, or the parser would split it into several trees.
        return [
            make(self.model.vocab, words, sent_starts=[i == 0 for i in range(len(words))])
            for words in sentences
        ]

    def _through(self, names: Iterable[str], documents: list[Any]) -> list[Any]:
        if (unwanted := set(self._factories) - set(names)) == set(self._factories):
            return documents
        return [
            document
            for batch in _batches(documents)
            for document in self.model.pipe(batch, disable=unwanted, batch_size=len(batch))
        ]


def _giving(pipeline: Any, layer: str) -> list[Any]:
    """The components that give a layer. A span ruler does not declare that it sets entities."""
    return [
        component
        for name, component in pipeline.pipeline
        if _ASSIGNED[layer] in pipeline.get_pipe_meta(name).assigns
        or (layer == "entities" and getattr(component, "annotate_ents", False))
    ]


def _matches(ruler: Any, document: Any) -> Iterator[tuple[int, int, str]]:
    """An entity ruler gives a pattern's key and its tokens, and a span ruler gives spans."""
    for match in ruler.match(document):
        if isinstance(match, tuple):
            key, start, end = match
            label = ruler._ent_ids[key][0] if key in ruler._ent_ids else document.vocab.strings[key]
            yield document[start:end].start_char, document[start:end].end_char, label
        else:
            yield match.start_char, match.end_char, match.label_


def _token_edges(document: Any) -> tuple[list[int], list[int]]:
    places = document.to_array(["IDX", "LENGTH"]).reshape(-1, 2)
    return places[:, 0].tolist(), places.sum(axis=1).tolist()


def _batches(documents: list[Any]) -> Iterator[list[Any]]:
    batch, tokens = list[Any](), 0
    for document in documents:
        if batch and (len(batch) == _BATCH_DOCUMENTS or tokens + len(document) > _BATCH_TOKENS):
            yield batch
            batch, tokens = [], 0
        batch.append(document)
        tokens += len(document)
    if batch:
        yield batch


def _vector_rows(pipeline: Any) -> dict[str, int]:
    """The row of each word that has a vector, the commonest word first."""
    strings, rows = pipeline.vocab.strings, pipeline.vocab.vectors.key2row
    return {strings[key]: row for key, row in rows.items() if key in strings}


def _by_part_of_speech(pipeline: Any) -> dict[str, int]:
    """A pipeline with no vectors lists the words of its training data, but in both cases.

    Its tagger still takes the names among them for proper nouns when they have no capital.
    """
    # The pipeline's own list grows with every text that it reads, and the saved one does not.
    saved = pipeline.path and pipeline.path / "vocab" / "strings.json"
    if not (saved and saved.exists() and {"tagger", "morphologizer"} & {*pipeline.pipe_names}):
        return {}
    words = sorted(filter(str.isalpha, library("srsly", "spacy").read_json(saved)))
    titles, make = [word for word in words if word.istitle()], library("spacy.tokens", "spacy").Doc
    lists = (
        titles[start : start + _WORDS_A_DOCUMENT]
        for start in range(0, len(titles), _WORDS_A_DOCUMENT)
    )
    documents = (
        make(pipeline.vocab, [t for word in part for t in (",", word.lower())]) for part in lists
    )
    unwanted = [
        name for name in pipeline.pipe_names if pipeline.pipe_factories.get(name) in _NOT_NEEDED
    ]
    tagged = pipeline.pipe(documents, disable=unwanted, batch_size=32)
    names = {token.text for document in tagged for token in document if token.pos_ == "PROPN"}
    counts = {word: _USES for word in words if word.islower() and word not in names}
    return counts | {word: _USES if word.lower() in names else 1 for word in titles}
