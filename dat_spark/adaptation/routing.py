"""Send each document of a batch to the model of its language, or leave it untagged."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Ints
from dat_spark.adaptation.chain import UNADAPTED, Chain, Prediction, predict
from dat_spark.adaptation.reading import Remembered
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.dataset import Rows
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.labels import types_of, usual_type
from dat_spark.corpus.text.languages import language_of
from dat_spark.corpus.text.prose import non_prose
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import note_rejects
from dat_spark.frozen.ensemble import common_names

# Why a document is untagged if the frozen model always fails on it.
REJECTED = "rejected"
# A row's language, and why it is left untagged.
_Route = tuple[str | None, str | None]


class Routed(NamedTuple):
    """The prediction for these `rows` of a batch, which are a batch of their own in it."""

    rows: list[int]
    prediction: Prediction
    language: str | None
    # Why no frozen model read them: `language`, `menu`, `code`, `repeated` or `rejected`.
    untagged: str | None

    def placed_in(self, batch: Batch, spans: Spans) -> Spans:
        """Spans of its own rows, as characters of the whole batch."""
        own = self.prediction.batch
        shifts = (batch.origins[self.rows] - own.origins)[own.rows_of(spans)]
        return Spans.of(spans.starts + shifts, spans.ends + shifts, spans.types, spans.scores)


@dataclass(frozen=True)
class _Renamed(Prediction):
    """Its entities have the names that all the languages share. Its spans keep their own."""

    own: Prediction = field(kw_only=True)
    names: Mapping[str, str] = field(kw_only=True)

    @cached_property
    def entities(self) -> Spans:
        own = self.own.entities
        types = [self.names.get(usual_type(kind), kind) for kind in own.types.tolist()]
        return Spans.of(own.starts, own.ends, types, own.scores)

    @cached_property
    def labels(self) -> list[list[str]]:
        is_same = np.array_equal(self.entities.types, self.own.entities.types)
        return self.own.labels if is_same else self.batch.labels(self.entities)

    @property
    def givers(self) -> list[str]:
        return self.own.givers


def _shared_names(model: Chain, tagger: Adapter) -> dict[str, str]:
    """For each usual type, the one name that all languages give it, if they can share one.

    English has the first say, and then the codes in order, whatever the order of the flags.
    """
    if len(taggers := tagger.by_language) < 2 or tagger.output == "tags":
        return {}
    codes = sorted(taggers, key=lambda code: (code != "en", code))
    types = [model.for_language(c).types({*types_of(taggers[c].labels or ())}) for c in codes]
    names = {name for own in common_names(types) for name in own.values()}
    usual = Counter(map(usual_type, names))
    return {usual_type(name): name for name in names if usual[usual_type(name)] == 1}


def predictions(
    model: Chain,
    tagger: Adapter | None,
    batch: Batch,
    repeated: Ints | None = None,
    remembered: Remembered | None = None,
) -> Iterator[Routed]:
    """Every job, server and integration gets its answers here. With no tagger, it only rewrites.

    With the keys of a site's `repeated` lines, only prose is tagged. Each prediction is of one
    slice of the batch, so a caller that takes them one at a time needs bounded memory.
    """
    taggers, nothing = {} if tagger is None else tagger.by_language, [None] * len(batch)
    known = taggers or model.by_language
    languages = languages_of(batch, known) if known else nothing
    reasons = nothing if repeated is None else non_prose(batch.rows, repeated).to_pylist()
    names = _shared_names(model, tagger) if tagger and taggers else {}
    routes = defaultdict[_Route, list[int]](list)
    for row, route in enumerate(zip(languages, reasons, strict=True)):
        routes[route].append(row)
    for (language, reason), rows, own in _slices(batch, routes):
        if reason := "language" if taggers and language not in taggers else reason:
            yield Routed(rows, predict(UNADAPTED, own, None), language, reason)
        else:
            chain, reader = model.for_language(language), taggers.get(language or "", tagger)
            known_answers = {} if remembered is None else remembered
            for kept, found, reason in _without_rejects(chain, reader, own, known_answers):
                if names:
                    steps = found.chain, found.evidence, found.steps, found.members
                    found = _Renamed(*steps, own=found, names=names)
                yield Routed(np.take(rows, kept).tolist(), found, language, reason)


def _slices(
    batch: Batch, routes: Mapping[_Route, list[int]]
) -> Iterator[tuple[_Route, list[int], Batch]]:
    for route, rows in routes.items():
        first = 0
        for own in (batch if len(routes) == 1 else Batch(batch.rows.take(rows))).slices():
            yield route, rows[first : first + len(own)], own
            first += len(own)


def _without_rejects(
    chain: Chain, tagger: Adapter | None, batch: Batch, remembered: Remembered
) -> Iterator[tuple[Ints, Prediction, str | None]]:
    """A document is rejected whole, since a part of its entities would pass for all of them."""
    found, rows = predict(chain, batch, tagger, remembered), np.arange(len(batch))
    if tagger is None or not (failures := found.failures):
        yield rows, found, None
        return
    ids, numbers = batch.column("document_id"), batch.document_numbers
    note_rejects(tagger, {str(ids[row]): cause for row, cause in failures.items()})
    is_rejected = np.isin(numbers, numbers[list(failures)])
    unread = predict(UNADAPTED, Batch(batch.rows.filter(is_rejected)), None)
    yield rows[is_rejected], unread, REJECTED
    if len(rest := rows[~is_rejected]):
        yield rest, predict(chain, Batch(batch.rows.take(rest)), tagger, remembered), None


def in_order(routed: Iterable[Routed], table_of: Callable[[Routed], pa.Table]) -> pa.Table:
    """The tables of one or more routes, as one with the rows in their batch's order."""
    rows, tables = zip(*((each.rows, table_of(each)) for each in routed), strict=True)
    order = np.concatenate(rows)
    table = pa.concat_tables(tables)
    return table if (order[1:] > order[:-1]).all() else table.take(np.argsort(order))


def languages_of(batch: Batch, expected: Collection[str]) -> list[str]:
    """For each row, the language of its document."""
    stated, documents = batch.column("language"), zip(batch.openings, batch.texts, strict=False)
    found = [language_of(stated[row], text, expected) for row, text in documents]
    return [found[number] for number in batch.document_numbers]


def in_language(rows: Rows, language: str, expected: Collection[str]) -> Rows:
    return rows.map_documents(partial(_in_language, language, list(expected)), rows.schema)


def _in_language(language: str, expected: list[str], rows: pa.Table) -> pa.Table:
    return rows.filter(np.array(languages_of(Batch(rows), expected)) == language)
