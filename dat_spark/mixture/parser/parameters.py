"""The weights of the tagger, the arc scorer and the relation labeller: as a table, or matrices."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from dat_spark.corpus.dataset import summed
from dat_spark.corpus.schema import with_columns
from dat_spark.mixture.parser.features import ARC_BUCKETS, LABEL_BUCKETS

TAGGER, ARCS, LABELLER = PARTS = ("tagger", "arcs", "labeller")
BUCKETS = {TAGGER: LABEL_BUCKETS, ARCS: ARC_BUCKETS, LABELLER: LABEL_BUCKETS}
ARC_LABEL = ""
PARAMETERS = pa.schema(
    {"part": pa.string(), "label": pa.string(), "bucket": pa.int32(), "weight": pa.float32()}
)


@dataclass(frozen=True)
class Matrices:
    """Each part's weights as [bucket, label]."""

    labels: Mapping[str, Sequence[str]]
    weights: Mapping[str, sparse.csr_array]

    @classmethod
    def of(cls, parameters: pa.Table, tags: Sequence[str], relations: Sequence[str]) -> Self:
        """Rows of `PARAMETERS` for the same weight are added up."""
        labels = {TAGGER: tags, ARCS: [ARC_LABEL], LABELLER: relations}
        weights = {}
        for part, names in labels.items():
            rows = parameters.filter(pc.equal(parameters["part"], part))
            places = pc.index_in(rows["label"], pa.array(names, pa.string())).to_numpy()
            entries = (rows["weight"].to_numpy(), (rows["bucket"].to_numpy(), places))
            weights[part] = sparse.csr_array(entries, shape=(BUCKETS[part], len(names)))
        return cls(labels, weights)


def labels_in(parameters: pa.Table, part: str) -> list[str]:
    return list(pc.unique(parameters["label"].filter(pc.equal(parameters["part"], part))).tolist())


def scaled(parameters: pa.Table, factor: float) -> pa.Table:
    return with_columns(parameters, weight=parameters["weight"].to_numpy() * np.float32(factor))


def added(parameters: Iterable[pa.Table]) -> pa.Table:
    return summed(pa.concat_tables(parameters), "part", "label", "bucket")
