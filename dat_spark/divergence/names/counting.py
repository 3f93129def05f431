"""Tagged text as counts of names that add by key."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.corpus.dataset import Dataset, Rows, summed
from dat_spark.corpus.schema import with_columns
from dat_spark.corpus.text.document_bounds import column_of
from dat_spark.corpus.text.identifiers import may_identify
from dat_spark.divergence.names.mentions import (
    Mention,
    initials,
    is_acronym,
    mention_columns,
    mentions,
)
from dat_spark.divergence.profile import MISSING, Grouping

# `name` is the key that all spellings share. A document adds one row for each of its names, with
# the spelling that it uses most, and the key of any acronym that it has for the name.
NAME_KEYS = ("label", "name", "spelling", "acronym", "host")
NAME_COUNTS = pa.schema(
    [
        *((key, pa.string()) for key in NAME_KEYS),
        ("documents", pa.int64()),
        ("mentions", pa.int64()),
        # Each document adds the confidence of its surest mention, in percent.
        ("confidence", pa.int64()),
    ]
)
# Counts of several periods, which are numbered.
PERIODS = NAME_COUNTS.append(pa.field("period", pa.int64()))
ALL = ""
"""The `label` and `name` of the rows that count every tagged document."""

# OntoNotes's types for values, which are no names.
_VALUES = ["CARDINAL", "DATE", "MONEY", "ORDINAL", "PERCENT", "QUANTITY", "TIME"]

NAME = ["label", "name"]
Name = tuple[str, str]


def count_names(tagged: Rows, by: Sequence[str] = ()) -> Rows:
    """`NAME_COUNTS` after the columns `by`. Rows with the same keys are yet to be added."""
    schema = pa.schema([*map(tagged.schema.field, by), *NAME_COUNTS])
    plain = {field.name for field in tagged.schema if not pa.types.is_nested(field.type)}
    places = sorted(plain & {"document_id", "host", "url"})
    rows = tagged.select(*mention_columns(tagged.schema), *places, *by)
    hosts = Grouping.of("host", rows.schema) if plain & {"host", "url"} else None
    return rows.then(partial(_count, hosts, schema), schema)


def only_names(counts: pa.Table) -> pa.Table:
    """The rows without values such as dates, and without identifiers such as e-mail addresses."""
    return counts.filter(~may_identify(counts["spelling"])).filter(~pc.field("label").isin(_VALUES))


def in_period(counts: Dataset, period: int) -> Dataset:
    return counts.map(lambda rows: with_columns(rows, period=pa.repeat(period, len(rows))), PERIODS)


@dataclass
class _Document:
    # Its id, its host, and its values of `by`.
    identity: tuple[object, ...]
    spellings: dict[Name, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    definitions: dict[str, Name] = field(default_factory=dict)
    confidences: Counter[Name] = field(default_factory=Counter)

    def add(self, mention: Mention) -> None:
        self.spellings[name := (mention.label, mention.key)][mention.spelling] += 1
        self.confidences[name] = max(self.confidences[name], mention.confidence)
        if mention.acronym:
            self.definitions.setdefault(mention.acronym, name)

    def rows(self) -> Iterator[tuple[object, ...]]:
        _, host, *others = self.identity
        usual = {
            name: max(counts, key=counts.__getitem__) for name, counts in self.spellings.items()
        }
        by_initials = {(name[0], initials(spelling)): name for name, spelling in usual.items()}
        acronyms = {name: acronym for acronym, name in self.definitions.items()}
        totals = Counter[Name]()
        for name, counts in self.spellings.items():
            full = self.definitions.get(name[1]) or by_initials.get(name, name)
            if full != name and is_acronym(usual[name]):
                acronyms[full] = name[1]
            else:
                full = name
            totals[full] += counts.total()
        for name, count in totals.items():
            keys = *name, usual[name], acronyms.get(name, ""), host
            yield *others, *keys, 1, count, self.confidences[name]
        yield *others, ALL, ALL, "", "", host, 1, 0, 0


def _count(
    hosts: Grouping | None, schema: pa.Schema, batches: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    """A document is a run of rows with one id, and may go on in the next batch."""
    by, document = schema.names[: -len(NAME_COUNTS)], None
    for batch in batches:
        batch = batch.filter(batch["entities"].is_valid())
        found, rows = defaultdict(list), list[tuple[object, ...]]()
        for mention in mentions(batch):
            found[mention.row].append(mention)
        ids = column_of(batch, "document_id").to_pylist()
        places = hosts(batch).to_pylist() if hosts else [MISSING] * len(batch)
        identities = zip(ids, places, *(batch[name].to_pylist() for name in by), strict=True)
        for row, identity in enumerate(identities):
            if document is None or identity != document.identity or identity[0] is None:
                rows += document.rows() if document else ()
                document = _Document(identity)
            for mention in found.get(row, ()):
                document.add(mention)
        yield from _table(rows, schema)
    yield from _table(list(document.rows()) if document else [], schema)


def _table(rows: list[tuple[object, ...]], schema: pa.Schema) -> Iterator[pa.Table]:
    if rows:
        table = pa.table(list(map(list, zip(*rows, strict=True))), schema=schema)
        yield summed(table, *schema.names[:-3])
