"""Send each document of a batch to the model of its language, or leave it untagged."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Ints
from dat_spark.adaptation.chain import UNADAPTED, Chain, Prediction, predict
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.dataset import Rows
from dat_spark.corpus.text.languages import language_of
from dat_spark.corpus.text.prose import non_prose
from dat_spark.frozen.adapter import Adapter


class Routed(NamedTuple):
    """The prediction for these `rows` of a batch, which are a batch of their own in it."""

    rows: list[int]
    prediction: Prediction
    language: str | None
    # Why no frozen model read them: their `language`, or being a `menu`, `code` or `repeated`.
    untagged: str | None


def predictions(
    model: Chain, tagger: Adapter | None, batch: Batch, repeated: Ints | None = None
) -> Iterator[Routed]:
    """Every job, server and integration gets its answers here. With no tagger, it only rewrites.

    With the keys of a site's `repeated` lines, only prose is tagged.
    """
    taggers, nothing = {} if tagger is None else tagger.by_language, [None] * len(batch)
    known = taggers or model.by_language
    languages = languages_of(batch, known) if known else nothing
    reasons = nothing if repeated is None else non_prose(batch.rows, repeated).to_pylist()
    routes = defaultdict[tuple[str | None, str | None], list[int]](list)
    for row, route in enumerate(zip(languages, reasons, strict=True)):
        routes[route].append(row)
    for (language, reason), rows in routes.items():
        own = batch if len(routes) == 1 else Batch(batch.rows.take(rows))
        if reason := "language" if taggers and language not in taggers else reason:
            yield Routed(rows, predict(UNADAPTED, own, None), language, reason)
        else:
            found = predict(model.for_language(language), own, taggers.get(language or "", tagger))
            yield Routed(rows, found, language, None)


def in_order(routed: Sequence[Routed], tables: Sequence[pa.Table]) -> pa.Table:
    """A table for each route, as one with the rows in their batch's order."""
    if len(tables) == 1:
        return tables[0]
    return pa.concat_tables(tables).take(np.argsort(np.concatenate([each.rows for each in routed])))


def languages_of(batch: Batch, expected: Collection[str]) -> list[str]:
    """For each row, the language of its document."""
    stated, documents = batch.column("language"), zip(batch.openings, batch.texts, strict=False)
    found = [language_of(stated[row], text, expected) for row, text in documents]
    return [found[number] for number in batch.document_numbers]


def in_language(rows: Rows, language: str, expected: Collection[str]) -> Rows:
    return rows.map_documents(partial(_in_language, language, list(expected)), rows.schema)


def _in_language(language: str, expected: list[str], rows: pa.Table) -> pa.Table:
    return rows.filter(np.array(languages_of(Batch(rows), expected)) == language)
