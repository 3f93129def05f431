"""The models of one source corpus, and how they are trained."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from dat_spark.corpus.encoded import Encoded
from dat_spark.mixture.models import learning
from dat_spark.mixture.models.features import (
    ARC_BUCKETS,
    LABEL_BUCKETS,
    Hashes,
    Ids,
    describe_words,
    tag_codes,
)
from dat_spark.mixture.models.treebank import MAX_TOKENS, check_treebank, local_heads

EPOCHS = 8


@dataclass(frozen=True)
class SourceModel:
    """A tagger, an arc scorer and a relation labeller, each a sparse matrix [bucket, label]."""

    name: str
    tags: tuple[str, ...]
    relations: tuple[str, ...]
    tagger: sparse.csr_array
    arcs: sparse.csr_array
    labeller: sparse.csr_array
    teachers: tuple[str, ...] = ()
    """The sources that labelled this corpus, if it is model-labelled."""


def train_source(
    name: str, treebank: pa.Table, teachers: tuple[str, ...] = (), epochs: int = EPOCHS
) -> SourceModel:
    """Train on a table with `tokens`, `labels`, `heads` and `relations`, the same way every time."""
    check_treebank(name, treebank)
    tokens, tags, relations = (Encoded.of(treebank[c]) for c in ("tokens", "labels", "relations"))
    words = describe_words(tokens.words.to_pylist())[tokens.ids]
    offsets = tokens.offsets.astype(np.int64)
    heads = local_heads(treebank)
    lengths = np.diff(offsets)
    usable = np.flatnonzero((lengths > 0) & (lengths <= MAX_TOKENS))
    random = np.random.default_rng(0)
    order = np.concatenate([random.permutation(usable) for _ in range(epochs)])
    tag_names, relation_names = tuple(tags.words.to_pylist()), tuple(relations.words.to_pylist())
    codes = tag_codes(tag_names)

    def fit(
        learn: Callable[..., None], buckets: int, labels: int, *gold: Ids | Hashes
    ) -> sparse.csr_array:
        state = learning.new_state(buckets, labels)
        learn(state, words, offsets, order, *gold)
        return sparse.csr_array(learning.averaged(state))

    seen = codes[tags.ids]
    return SourceModel(
        name,
        tag_names,
        relation_names,
        fit(learning.learn_tags, LABEL_BUCKETS, len(codes), tags.ids, codes),
        fit(learning.learn_arcs, ARC_BUCKETS, 1, heads, seen),
        fit(
            learning.learn_relations, LABEL_BUCKETS, len(relation_names), relations.ids, seen, heads
        ),
        teachers,
    )
