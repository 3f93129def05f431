"""Train a model on a treebank, from nothing or as a correction to another model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.corpus.encoded import Encoded
from dat_spark.mixture.parser import learning
from dat_spark.mixture.parser.features import (
    LABEL_BUCKETS,
    Hashes,
    Ids,
    Scores,
    describe_words,
    relation_features,
    tag_codes,
    token_features,
    transition_feature,
)
from dat_spark.mixture.parser.parameters import ARCS, LABELLER, PARAMETERS, PARTS, TAGGER, Matrices
from dat_spark.mixture.parser.treebank import local_heads, trainable


@dataclass(frozen=True)
class Schedule:
    epochs: int
    rate: float
    margin: float = 1.0
    initial_squares: float = 0.0
    """AdaGrad's initial accumulator, which damps a feature's first steps."""


def train_parameters(
    treebank: pa.Table,
    start: Matrices,
    schedule: Schedule,
    seed: int = 0,
    parts: Sequence[str] = PARTS,
) -> pa.Table:
    """What training adds to `start`, which must know the treebank's labels, as `PARAMETERS`."""
    trainer = _Trainer(trainable(treebank), start, schedule, seed)
    methods = {TAGGER: trainer.tagger, ARCS: trainer.arcs, LABELLER: trainer.labeller}
    return pa.concat_tables(methods[part]() for part in parts)


class _Trainer:
    def __init__(self, treebank: pa.Table, start: Matrices, schedule: Schedule, seed: int) -> None:
        self._treebank, self._start, self._schedule = treebank, start, schedule
        tokens = Encoded.of(treebank["tokens"])
        self._words = describe_words(tokens.words.to_pylist())[tokens.ids]
        self._offsets = tokens.offsets.astype(np.int64)
        self._codes = tag_codes(start.labels[TAGGER])
        random = np.random.default_rng(seed)
        self._order = np.array([random.permutation(len(tokens)) for _ in range(schedule.epochs)])

    def tagger(self) -> pa.Table:
        features = token_features(self._words, self._offsets)
        after = np.array([transition_feature(code) for code in self._codes])
        buckets, row_of = _used_buckets(features, after)
        rows = (row_of[features], row_of[after])
        return self._fit(TAGGER, buckets, learning.learn_tags, *rows, self._tags)

    def arcs(self) -> pa.Table:
        gold = (self._codes[self._tags], local_heads(self._treebank))
        return self._fit(ARCS, None, learning.learn_arcs, self._words, *gold)

    def labeller(self) -> pa.Table:
        gold = (self._codes[self._tags], local_heads(self._treebank))
        features, starts = relation_features(self._words, self._offsets, *gold)
        buckets, row_of = _used_buckets(features)
        relations = self._gold("relations", LABELLER)
        return self._fit(
            LABELLER, buckets, learning.learn_relations, row_of[features], starts, relations
        )

    @cached_property
    def _tags(self) -> Ids:
        return self._gold("labels", TAGGER)

    def _gold(self, column: str, part: str) -> Ids:
        labels = pa.array(self._start.labels[part])
        return np.array(pc.index_in(pc.list_flatten(self._treebank[column]), labels), np.int32)

    def _fit(
        self, part: str, buckets: Hashes | None, learn: Callable[..., None], *data: Ids | Hashes
    ) -> pa.Table:
        """The learner has a row for each of `buckets`, or for every bucket."""
        start = self._start.weights[part]
        weights: Scores = (start if buckets is None else start[buckets]).toarray()
        sums = np.zeros((*weights.shape, 2), np.float32)
        if self._schedule.initial_squares:
            sums[..., 0] = self._schedule.initial_squares
        learner = learning.Learner(weights, sums, self._schedule.rate, self._schedule.margin)
        learn(learner, self._order, self._offsets, *data)
        rows, places = np.divmod(np.flatnonzero(sums[..., 1] != 0), weights.shape[1])
        columns = [
            pa.repeat(part, len(rows)),
            pa.array(self._start.labels[part]).take(places),
            rows if buckets is None else buckets[rows],
            sums[rows, places, 1],
        ]
        return pa.table(columns, schema=PARAMETERS)


def _used_buckets(*features: Ids | Hashes) -> tuple[Hashes, Ids]:
    """The buckets that occur, and each bucket's place among them. A small treebank uses few."""
    is_used = np.zeros(LABEL_BUCKETS, bool)
    for buckets in features:
        is_used[buckets] = True
    return np.flatnonzero(is_used), np.cumsum(is_used, dtype=np.int32) - np.int32(1)
