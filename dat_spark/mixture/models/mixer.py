"""Several sources' models side by side, ready to parse under any weights."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from dat_spark.corpus.encoded import Encoded
from dat_spark.mixture.models.features import (
    Hashes,
    Ids,
    Scores,
    describe_words,
    tag_codes,
    transition_feature,
)
from dat_spark.mixture.models.inference import Rows, parse_sentence, tag_sentence
from dat_spark.mixture.models.source import SourceModel
from dat_spark.mixture.models.treebank import ANNOTATIONS, MAX_TOKENS

ROOT, UNSPECIFIED = "root", "dep"


class Analyses(NamedTuple):
    """One sentence under each mixture, as [mixture, token]. Heads count from 1; the root's is 0."""

    tags: Ids
    heads: Ids
    relations: Ids


class Mixer:
    """Tags and parses with the weighted sum of its sources' models."""

    def __init__(self, sources: Sequence[SourceModel]) -> None:
        self.tags = sorted({tag for source in sources for tag in source.tags})
        self.relations = sorted({ROOT, UNSPECIFIED}.union(*(s.relations for s in sources)))
        self._codes = tag_codes(self.tags)
        tagger = sparse.hstack([_widen(s.tagger, s.tags, self.tags) for s in sources], "csr")
        labeller = [_widen(s.labeller, s.relations, self.relations) for s in sources]
        self._tagger = _rows(tagger, len(self.tags))
        self._labeller = _rows(sparse.hstack(labeller, "csr"), len(self.relations))
        self._arcs = sparse.hstack([source.arcs for source in sources], "csr").toarray()
        after = tagger[[transition_feature(code) for code in self._codes]].toarray()
        self._transitions = after.reshape(len(self.tags), len(sources), len(self.tags))

    def analyse(
        self, tokens: pa.Array | pa.ChunkedArray, mixtures: ArrayLike
    ) -> Iterator[Analyses]:
        """Each sentence's analyses under mixtures[mixture, source]."""
        weights = np.ascontiguousarray(mixtures, np.float32)
        transitions = np.einsum("ms,pst->mpt", weights, self._transitions, order="C")
        encoded = Encoded.of(tokens)
        words = describe_words(encoded.words.to_pylist())
        for start, end in pairwise(encoded.offsets):
            yield self._analyse_sentence(words[encoded.ids[start:end]], weights, transitions)

    def parse(self, sentences: pa.Table, weights: ArrayLike) -> pa.Table:
        """The table with `labels`, `heads` and `relations` as one mixture predicts them."""
        analyses = list(self.analyse(sentences["tokens"], [weights]))
        offsets = np.cumsum([0, *(analysis.heads.size for analysis in analyses)])
        tags, heads, relations = (
            pa.array(np.concatenate([np.empty(0, np.int32), *(a[part][0] for a in analyses)]))
            for part in range(3)
        )
        values = (pa.array(self.tags).take(tags), heads, pa.array(self.relations).take(relations))
        parsed = sentences.select([c for c in sentences.column_names if c not in ANNOTATIONS])
        for column, flat in zip(ANNOTATIONS, values, strict=True):
            parsed = parsed.append_column(column, pa.ListArray.from_arrays(offsets, flat))
        return parsed

    def _analyse_sentence(self, words: Hashes, weights: Scores, transitions: Scores) -> Analyses:
        tags, heads, relations = np.empty((3, len(weights), len(words)), np.int32)
        root = np.zeros((len(weights), 1), np.int32)
        for start in range(0, len(words), MAX_TOKENS):
            piece = slice(start, start + MAX_TOKENS)
            tags[:, piece] = tag_sentence(words[piece], self._tagger, transitions, weights)
            codes = self._codes[tags[:, piece]]
            alike_together = np.lexsort(codes.T)
            local, labels = parse_sentence(
                words[piece], codes, alike_together, self._arcs, self._labeller, weights
            )
            on_top = local == np.arange(local.shape[1])
            heads[:, piece] = np.where(on_top, root, local + start + 1)
            labels[on_top | (labels == self.relations.index(ROOT))] = self.relations.index(
                UNSPECIFIED
            )
            relations[:, piece] = labels
            if start == 0:  # later pieces of a very long sentence hang from the first one's root
                root = on_top.argmax(axis=1, keepdims=True) + 1
        relations[heads == 0] = self.relations.index(ROOT)
        return Analyses(tags, heads, relations)


def _widen(matrix: sparse.csr_array, own: Sequence[str], every: list[str]) -> sparse.csr_array:
    """Move a source's columns to their places among all sources' labels."""
    places: NDArray[np.int32] = np.array([every.index(label) for label in own], np.int32)
    parts = (matrix.data, places[matrix.indices], matrix.indptr)
    return sparse.csr_array(parts, shape=(matrix.shape[0], len(every)))


def _rows(matrix: sparse.csr_array, labels: int) -> Rows:
    return Rows(
        matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data, labels
    )
