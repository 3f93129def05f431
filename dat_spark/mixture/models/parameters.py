"""Train the tagger, the arc scorer and the relation labeller of one treebank."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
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
from dat_spark.mixture.models.treebank import MAX_TOKENS, local_heads

EPOCHS = 8

TAGGER, ARCS, LABELLER = "tagger", "arcs", "labeller"
BUCKETS = {TAGGER: LABEL_BUCKETS, ARCS: ARC_BUCKETS, LABELLER: LABEL_BUCKETS}
ARC_LABEL = ""
PARAMETERS = pa.schema(
    {"part": pa.string(), "label": pa.string(), "bucket": pa.int32(), "weight": pa.float32()}
)


def train_parameters(treebank: pa.Table) -> pa.Table:
    """The `PARAMETERS` that are not zero, the same on every run."""
    tokens, tags, relations = (Encoded.of(treebank[c]) for c in ("tokens", "labels", "relations"))
    words = describe_words(tokens.words.to_pylist())[tokens.ids]
    heads = local_heads(treebank)
    lengths = np.diff(tokens.offsets)
    usable = np.flatnonzero((lengths > 0) & (lengths <= MAX_TOKENS))
    random = np.random.default_rng(0)
    order = np.concatenate([random.permutation(usable) for _ in range(EPOCHS)])
    codes = tag_codes(tags.words.to_pylist())

    def fit(
        part: str, learn: Callable[..., None], labels: pa.Array, *gold: Ids | Hashes
    ) -> pa.Table:
        state = learning.new_state(BUCKETS[part], len(labels))
        learn(state, words, tokens.offsets, order, *gold)
        weights = learning.averaged(state)
        buckets, places = np.nonzero(weights)
        parts = pa.repeat(part, len(buckets))
        columns = [parts, labels.take(places), buckets, weights[buckets, places]]
        return pa.table(columns, schema=PARAMETERS)

    seen = codes[tags.ids]
    return pa.concat_tables(
        [
            fit(TAGGER, learning.learn_tags, tags.words, tags.ids, codes),
            fit(ARCS, learning.learn_arcs, pa.array([ARC_LABEL]), heads, seen),
            fit(LABELLER, learning.learn_relations, relations.words, relations.ids, seen, heads),
        ]
    )


def side_by_side(sources: Sequence[pa.Table], part: str, labels: Sequence[str]) -> sparse.csr_array:
    """One part of several sources' parameters, as [bucket, source * labels + label]."""
    matrices = []
    for parameters in sources:
        rows = parameters.filter(pc.field("part") == part)
        places = pc.index_in(rows["label"], pa.array(labels)).to_numpy()
        entries = (rows["weight"].to_numpy(), (rows["bucket"].to_numpy(), places))
        matrices.append(sparse.csr_array(entries, shape=(BUCKETS[part], len(labels))))
    return sparse.hstack(matrices, "csr")
