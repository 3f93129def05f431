"""Several sources' models side by side, ready to parse under any weights."""

from collections.abc import Iterable, Mapping
from copy import copy
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from scipy import sparse

from dat_spark._util.arrays import Floats, Ints
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import LABELS, TREES, extended, with_columns
from dat_spark.divergence.profile import WHOLE, Grouping
from dat_spark.mixture.parser.features import (
    MAX_TOKENS,
    Hashes,
    Ids,
    Scores,
    describe_words,
    tag_codes,
    token_features,
    transition_features,
)
from dat_spark.mixture.parser.inference import Rows, Trees, parse_sentences, tag_sentences
from dat_spark.mixture.parser.source import ARCS, LABELLER, TAGGER, Matrices, SourceModel, labels_in
from dat_spark.mixture.weights import weights_text

ROOT, UNSPECIFIED = "root", "dep"

_PARSED = [*LABELS, *TREES, pa.field("mixture", pa.string())]


class Analyses(NamedTuple):
    """As [mixture, token], with sentences end to end. Heads count from 1; the root's is 0."""

    tags: Ids
    heads: Ids
    relations: Ids
    confidence: Scores
    """From 0 to 1, by how far the head and the relation outscore the next best."""


class _Tables(NamedTuple):
    tagger: Rows
    transitions: Scores
    """As [previous tag, component, tag]."""
    arcs: Scores
    labeller: Rows


class Mixer:
    """Tags and parses with the weighted sum of its sources' models.

    That is a weighted sum of components: each source's parameters, and each shared model's.
    """

    def __init__(self, sources: Iterable[SourceModel]) -> None:
        models = list(sources)
        self.names = [model.name for model in models]
        shared = {model.shared.id: model.shared.parameters for model in models if model.shared}
        self._components = [*(model.parameters for model in models), *shared.values()]
        uses = [[bool(m.shared and m.shared.id == id) for m in models] for id in shared]
        self._uses = np.vstack([np.eye(len(models)), *uses]).T
        self.tags, relations = labels_in([model.sentences for model in models], self._components)
        self.relations, self._codes = sorted({ROOT, UNSPECIFIED, *relations}), tag_codes(self.tags)

    def __getstate__(self) -> dict[str, Any]:
        """The tables are larger than what they are made of, so each worker builds its own."""
        return {name: value for name, value in vars(self).items() if name != "_tables"}

    def corrected(self, parameters: pa.Table) -> "Mixer":
        """A mixer that adds these parameters to every mixture."""
        mixer = copy(self)
        mixer._components = [*self._components, parameters]
        mixer._uses = np.column_stack([self._uses, np.ones(len(self.names))])
        return mixer

    def matrices(self, weights: ArrayLike) -> Matrices:
        """The model of one mixture."""
        shares = self._shares(weights)[0]
        used = [(shares[i], self._matrices(i)) for i in np.flatnonzero(shares).tolist()]
        labels = used[0][1].labels
        totals = {
            part: sum(share * model.weights[part] for share, model in used) for part in labels
        }
        return Matrices(labels, totals)

    def analyse(
        self, tokens: pa.Array | pa.ChunkedArray, mixtures: ArrayLike, tags: Ids | None = None
    ) -> Analyses:
        """Under mixtures[mixture, source]. Given `tags`, one for each token, it only parses."""
        text, shares = Encoded.of(tokens), self._shares(mixtures)
        words = describe_words(text)
        starts = np.repeat(text.offsets[:-1], np.diff(text.offsets))
        places = np.arange(len(words)) - starts
        pieces = np.append(np.flatnonzero(places % MAX_TOKENS == 0), len(words))
        if tags is None:
            tagger, transitions = self._tables.tagger, self._tables.transitions
            blended = np.einsum("mc,pct->mpt", shares, transitions, order="C")
            tags = tag_sentences(token_features(words, pieces), pieces, tagger, blended, shares)
        tags = np.atleast_2d(tags)
        local, relations, *margins = self._trees(words, pieces, self._codes[tags], shares)

        heads = local + (places - places % MAX_TOKENS + 1).astype(np.int32)
        is_top = heads == places + 1
        # Later pieces of a very long sentence hang from the first one's root.
        is_root = is_top & (places < MAX_TOKENS)
        last_root = np.maximum.accumulate(np.where(is_root, np.arange(len(words)), 0), axis=1)
        heads[is_top] = (last_root - starts + 1)[is_top]
        heads[is_root] = 0
        relations[relations == self.relations.index(ROOT)] = self.relations.index(UNSPECIFIED)
        relations[is_root] = self.relations.index(ROOT)
        return Analyses(tags, heads, relations, np.tanh(2 * np.minimum(*margins).clip(0)))

    def parse(self, sentences: pa.Table, weights: ArrayLike) -> pa.Table:
        """The table with `labels`, `heads` and `relations` as one mixture predicts them."""
        return self.annotated(sentences, self.analyse(sentences["tokens"], weights))

    def annotated(self, sentences: pa.Table, analyses: Analyses) -> pa.Table:
        """The table with the first mixture's analyses."""
        nested = Encoded.of(sentences["tokens"]).nested
        return with_columns(
            sentences,
            labels=nested(pa.array(self.tags).take(analyses.tags[0])),
            heads=nested(pa.array(analyses.heads[0])),
            relations=nested(pa.array(self.relations).take(analyses.relations[0])),
        )

    def _shares(self, mixtures: ArrayLike) -> Scores:
        """As [mixture, component]."""
        return np.ascontiguousarray(np.atleast_2d(mixtures) @ self._uses, np.float32)

    def _matrices(self, component: int) -> Matrices:
        return Matrices.of(self._components[component], self.tags, self.relations)

    @cached_property
    def _tables(self) -> _Tables:
        components = [self._matrices(i).weights for i in range(len(self._components))]
        tagger, arcs, labeller = (
            sparse.hstack([weights[part] for weights in components], "csr")
            for part in (TAGGER, ARCS, LABELLER)
        )
        after = tagger[transition_features(self._codes)].toarray()
        return _Tables(
            _rows(tagger, len(self.tags)),
            after.reshape(len(self.tags), len(components), len(self.tags)),
            arcs.toarray(),
            _rows(labeller, len(self.relations)),
        )

    def _trees(self, words: Hashes, pieces: Hashes, codes: Hashes, shares: Scores) -> Trees:
        trees = Trees(*np.empty((2, *codes.shape), np.int32), *np.empty((2, *codes.shape), "f4"))
        # Mixtures that tag a sentence alike come together, so that its arcs are scored once.
        hashes = sums_by_sentence(codes * (np.arange(len(words)) % MAX_TOKENS + 1) ** 3, pieces)
        orders = np.ascontiguousarray(hashes.T.argsort(axis=1))
        _, _, arcs, labeller = self._tables
        parse_sentences(words, pieces, codes, orders, arcs, labeller, shares, trees)
        return trees


def sums_by_sentence(values: ArrayLike, offsets: Ints) -> Any:
    """From [..., token] to [..., sentence]."""
    totals = np.insert(np.cumsum(values, axis=-1), 0, 0, axis=-1)
    return np.diff(totals[..., offsets], axis=-1)


def _rows(matrix: sparse.csr_array, labels: int) -> Rows:
    starts, columns = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32)
    return Rows(starts, columns, matrix.data, labels)


def parsed(
    corpus: Dataset, mixer: Mixer, weights: Mapping[str, Floats], group_by: str | None = None
) -> Dataset:
    """The corpus with `labels`, `heads`, `relations` and `mixture`.

    `weights` are by group, and those of `WHOLE` serve any group that has none.
    """
    step = partial(_parse, corpus.share((mixer, weights)), Grouping.of(group_by, corpus.schema))
    return corpus.map(step, extended(corpus.schema, _PARSED))


def _parse(
    shared: Shared[tuple[Mixer, Mapping[str, Floats]]], grouping: Grouping, batch: pa.Table
) -> pa.Table:
    mixer, by_group = shared()
    each = [by_group.get(group, by_group[WHOLE]) for group in grouping(batch).to_pylist()]
    mixtures, mixture_of = np.unique(each, axis=0, return_inverse=True)
    mixture_of, parts = mixture_of.ravel(), []
    for index, weights in enumerate(mixtures):
        part = mixer.parse(batch.filter(mixture_of == index), weights)
        text = weights_text(weights, mixer.names)
        parts.append(with_columns(part, mixture=pa.repeat(text, len(part))))
    return pa.concat_tables(parts).take(np.argsort(np.argsort(mixture_of, kind="stable")))
