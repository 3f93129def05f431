"""Send each document of a batch to the model of its language, or leave it untagged."""

from collections.abc import Callable, Collection
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.corpus.reserved import Rows
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.languages import language_of

LANGUAGE = pa.field("language", pa.string())


def languages_of(documents: Documents, expected: Collection[str]) -> pa.Array:
    """For each row, the language of its document."""
    rows, openings = documents.rows, documents.openings
    stated = [None] * (len(openings) - 1)
    if LANGUAGE.name in rows.column_names:
        stated = rows[LANGUAGE.name].take(openings[:-1]).to_pylist()
    texts = (documents.text[start:end] for start, end in pairwise(documents.bounds.tolist()))
    found = [language_of(*pair, expected) for pair in zip(stated, texts, strict=True)]
    return pa.array(found, pa.string()).take(np.repeat(np.arange(len(found)), np.diff(openings)))


def in_language(rows: Rows, language: str, expected: Collection[str]) -> Rows:
    return rows.map_documents(partial(_in_language, language, list(expected)), rows.schema)


def routed(
    batch: pa.Table, routes: pa.Array, step: Callable[[str | None, pa.Table], pa.Table]
) -> pa.Table:
    """The rows that the step gives for each route's rows, one for one, in the batch's order."""
    places = {
        route: np.flatnonzero(
            routes.is_null() if route is None else pc.equal(routes, route).fill_null(False)
        )
        for route in routes.unique().to_pylist()
    }
    parts = [step(route, batch.take(own)) for route, own in places.items()]
    order = np.argsort(np.concatenate(list(places.values())))
    return pa.concat_tables(parts, promote_options="permissive").take(order)


def _in_language(language: str, expected: list[str], batch: pa.Table) -> pa.Table:
    return batch.filter(pc.equal(languages_of(Documents(batch), expected), language))
