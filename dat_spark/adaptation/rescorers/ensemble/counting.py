"""Count how often the frozen models agree on the target. The counts add by key."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Floats
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.chunks import map_chunks, sample_of
from dat_spark.adaptation.prediction.predict import predict
from dat_spark.adaptation.rescorers.ensemble.voting import UNIT, votes_of
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.labels import renamed, usual_type
from dat_spark.frozen.adapter import Adapter

# The weights are few, so a sample fixes them.
_SENTENCES = 3_000
# A row's `kind` says what it counts: the summed products of two members' scores for one usual type,
# a member's entities of a type by its own name, a member's processor time, or the tokens.
_PRODUCT, _ENTITIES, _MICROSECONDS, _TOKENS = "product", "entities", "microseconds", "tokens"
_COUNTS = pa.schema(
    [
        *((name, pa.string()) for name in ("kind", "type")),
        *((name, pa.int64()) for name in ("first", "second", "count")),
    ]
)


@dataclass(frozen=True)
class Agreement:
    # By usual type: for each two members, the summed products of their scores.
    products: dict[str, Floats]
    # For each member: its types that it gave, and its processor seconds for a million tokens.
    entities: list[set[str]]
    costs: list[float | None]

    @classmethod
    def of_none(cls, members: int) -> Self:
        return cls({}, [set() for _ in range(members)], [None] * members)

    @classmethod
    def of(cls, model: Model, rows: Dataset, tagger: Adapter, renames: Mapping[str, str]) -> Self:
        """`renames` is the user's label map, with lower-case keys."""
        alone, size = model.with_tables(frozen_model=None), len(tagger.members)
        step = partial(_count, rows.share(alone), rows.share(tagger), renames)
        counts = map_chunks(rows, sample_of(rows, _SENTENCES)[0], step, _COUNTS)
        table, found = counts.sum_by(*_COUNTS.names[:-1]).collect(), cls.of_none(size)
        tokens = max(table.filter(pc.field("kind") == _TOKENS)["count"][0].as_py(), 1)
        for what, kind, first, second, count in zip(*table.to_pydict().values(), strict=True):
            if what == _PRODUCT:
                products = found.products.setdefault(kind, np.zeros((size, size)))
                products[first, second] = count * UNIT
            elif what == _ENTITIES:
                found.entities[first].add(kind)
            elif what == _MICROSECONDS:
                found.costs[first] = round(count / tokens)
        return found

    def of_type(self, usual: str, members: list[int]) -> Floats:
        if usual not in self.products:
            return np.zeros((len(members), len(members)))
        return self.products[usual][members][:, members]

    def shared(self, names: list[dict[str, str]], members: list[int]) -> Floats:
        """Added over the types that all these members can give."""
        types = set.intersection(*({*map(usual_type, names[m].values())} for m in members))
        total = np.zeros((len(members), len(members)))
        return sum((self.of_type(kind, members) for kind in sorted(types)), total)


def _count(
    model: Shared[Model], tagger: Shared[Adapter], renames: Mapping[str, str], chunk: pa.Table
) -> pa.Table:
    documents, counts, members = Documents(chunk), Counter[tuple[str, str, int, int]](), []
    counts[_TOKENS, "", 0, 0] = len(documents.starts)
    for number, member in enumerate(tagger().members.values()):
        started = time.process_time()
        evidence = predict(model(), documents, member).evidence
        counts[_MICROSECONDS, "", number, 0] = round(1e6 * (time.process_time() - started))
        counts.update((_ENTITIES, span.type, number, 0) for span in evidence.views[-1].chosen)
        types = {span.type for span in evidence.average}
        usual = {kind: usual_type(renames.get(kind.lower(), kind)) for kind in types}
        members.append(renamed(evidence.average, usual))
    spans, votes = votes_of(members)
    kinds = np.array([span.type for span in spans], str)
    for kind in set(kinds.tolist()):
        products = votes[kinds == kind].T @ votes[kinds == kind]
        for first, second in product(range(len(members)), repeat=2):
            counts[_PRODUCT, kind, first, second] = round(products[first, second] / UNIT)
    rows = [dict(zip(_COUNTS.names, (*key, n), strict=True)) for key, n in counts.items()]
    return pa.Table.from_pylist(rows, _COUNTS)
