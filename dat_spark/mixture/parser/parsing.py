"""Parse a corpus under one mixture, or each of its groups under its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Vocabulary
from dat_spark.corpus.schema import LABELS, TREES, extended
from dat_spark.divergence.groups import WHOLE, Grouping
from dat_spark.mixture.parser.mixer import Mixer
from dat_spark.mixture.parser.source import SourceModel
from dat_spark.mixture.training.self_training import self_trained
from dat_spark.mixture.weights import weights_text

_PARSED = [*LABELS, *TREES, pa.field("mixture", pa.string())]


@dataclass(frozen=True)
class _Parser:
    mixer: Mixer
    groups: Vocabulary
    weights: Floats
    """As [group, source]. The first group is the whole corpus."""


def parsed(
    corpus: Dataset,
    models: Mapping[str, SourceModel],
    weights: Mapping[str, Floats],
    group_by: str | None = None,
    sample: pa.Table | None = None,
) -> Dataset:
    """The corpus with `labels`, `heads`, `relations` and `mixture`.

    `weights` are in the order of `models`, by group. `WHOLE` serves any group that has none.
    Given a `sample` of the corpus, every mixture gets a correction that is self-trained on it.
    """
    groups = sorted(weights, key=lambda group: group != WHOLE)
    matrix = np.array([weights[group] for group in groups])
    used = np.flatnonzero(matrix.any(axis=0))
    mixer = Mixer(list(models.values())[source] for source in used)
    if sample is not None and sample.num_rows:
        mixer = mixer.corrected(self_trained(mixer, matrix[0, used], sample, models)[1])
    shared = corpus.share(_Parser(mixer, Vocabulary(pa.array(groups)), matrix[:, used]))
    grouping = Grouping.of(group_by, corpus.schema) if group_by else None
    return corpus.map(partial(_parse, shared, grouping), extended(corpus.schema, _PARSED))


def _parse(shared: Shared[_Parser], grouping: Grouping | None, batch: pa.Table) -> pa.Table:
    parser = shared()
    groups = parser.groups.ids_of(grouping(batch), 0) if grouping else np.zeros(len(batch), int)
    mixtures, mixture_of = np.unique(parser.weights[groups], axis=0, return_inverse=True)
    batch = batch.drop_columns(
        [field.name for field in _PARSED if field.name in batch.schema.names]
    )
    mixture_of, parts = mixture_of.ravel(), []
    for index, weights in enumerate(mixtures):
        part = parser.mixer.parse(batch.filter(mixture_of == index), weights)
        text = weights_text(weights, parser.mixer.names)
        parts.append(part.append_column("mixture", pa.repeat(text, len(part))))
    return pa.concat_tables(parts).take(np.argsort(np.argsort(mixture_of, kind="stable")))
