"""Several sources' models side by side, ready to parse under any weights."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from scipy import sparse

from dat_spark._util.arrays import offsets_of
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import with_columns
from dat_spark.mixture.models.features import (
    Hashes,
    Ids,
    Scores,
    describe_words,
    tag_codes,
    transition_feature,
)
from dat_spark.mixture.models.inference import Rows, parse_sentence, tag_sentence
from dat_spark.mixture.models.parameters import ARC_LABEL, ARCS, LABELLER, TAGGER, side_by_side
from dat_spark.mixture.models.source import SourceModel
from dat_spark.mixture.models.treebank import MAX_TOKENS

ROOT, UNSPECIFIED = "root", "dep"


class Analyses(NamedTuple):
    """One sentence under each mixture, as [mixture, token]. Heads count from 1; the root's is 0."""

    tags: Ids
    heads: Ids
    relations: Ids


class _Tables(NamedTuple):
    tagger: Rows
    transitions: Scores
    """As [previous tag, source, tag]."""
    arcs: Scores
    labeller: Rows


class Mixer:
    """Tags and parses with the weighted sum of its sources' models."""

    def __init__(self, sources: Iterable[SourceModel]) -> None:
        models = list(sources)
        self.names = [model.name for model in models]
        self.tags = sorted({tag for model in models for tag in model.labels("labels")})
        self.relations = sorted({ROOT, UNSPECIFIED}.union(*(m.labels("relations") for m in models)))
        self._codes = tag_codes(self.tags)
        self._parameters = [model.parameters for model in models]

    @cached_property
    def _tables(self) -> _Tables:
        """Built where the mixer is used, since they are larger than what they are made of."""
        tagger = side_by_side(self._parameters, TAGGER, self.tags)
        after = tagger[[transition_feature(code) for code in self._codes]].toarray()
        return _Tables(
            _rows(tagger, len(self.tags)),
            after.reshape(len(self.tags), len(self.names), len(self.tags)),
            side_by_side(self._parameters, ARCS, [ARC_LABEL]).toarray(),
            _rows(side_by_side(self._parameters, LABELLER, self.relations), len(self.relations)),
        )

    def analyse(
        self, tokens: pa.Array | pa.ChunkedArray, mixtures: ArrayLike
    ) -> Iterator[Analyses]:
        """Each sentence's analyses under mixtures[mixture, source]."""
        weights = np.ascontiguousarray(mixtures, np.float32)
        transitions = np.einsum("ms,pst->mpt", weights, self._tables.transitions, order="C")
        encoded = Encoded.of(tokens)
        words = describe_words(encoded.words.to_pylist())
        for start, end in pairwise(encoded.offsets):
            yield self._analyse_sentence(words[encoded.ids[start:end]], weights, transitions)

    def parse(self, sentences: pa.Table, weights: ArrayLike) -> pa.Table:
        """The table with `labels`, `heads` and `relations` as one mixture predicts them."""
        analyses = list(self.analyse(sentences["tokens"], np.atleast_2d(weights)))
        offsets = offsets_of(np.array([analysis.heads.size for analysis in analyses], np.int64))
        tags, heads, relations = (
            pa.array(np.concatenate([np.empty(0, np.int32), *(a[part][0] for a in analyses)]))
            for part in range(len(Analyses._fields))
        )
        return with_columns(
            sentences,
            labels=pa.ListArray.from_arrays(offsets, pa.array(self.tags).take(tags)),
            heads=pa.ListArray.from_arrays(offsets, heads),
            relations=pa.ListArray.from_arrays(offsets, pa.array(self.relations).take(relations)),
        )

    def _analyse_sentence(self, words: Hashes, weights: Scores, transitions: Scores) -> Analyses:
        tagger, _, arcs, labeller = self._tables
        tags, heads, relations = np.empty((3, len(weights), len(words)), np.int32)
        root = np.zeros((len(weights), 1), np.int64)
        for start in range(0, len(words), MAX_TOKENS):
            piece = slice(start, start + MAX_TOKENS)
            tags[:, piece] = tag_sentence(words[piece], tagger, transitions, weights)
            codes = self._codes[tags[:, piece]]
            alike_together = np.lexsort(codes.T)
            local, relations[:, piece] = parse_sentence(
                words[piece], codes, alike_together, arcs, labeller, weights
            )
            on_top = local == np.arange(local.shape[1])
            heads[:, piece] = np.where(on_top, root, local + start + 1)
            if start == 0:  # Later pieces of a very long sentence hang from the first one's root.
                root = on_top.argmax(axis=1, keepdims=True) + 1
        relations[relations == self.relations.index(ROOT)] = self.relations.index(UNSPECIFIED)
        relations[heads == 0] = self.relations.index(ROOT)
        return Analyses(tags, heads, relations)


def _rows(matrix: sparse.csr_array, labels: int) -> Rows:
    starts, columns = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32)
    return Rows(starts, columns, matrix.data, labels)
