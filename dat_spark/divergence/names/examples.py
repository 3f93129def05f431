"""A sentence in which each of some names occurs."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial

import pyarrow as pa

from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.divergence.names.counting import NAME, Name
from dat_spark.divergence.names.mentions import mention_columns, mentions
from dat_spark.divergence.words import CONTEXT_TOKENS, Context

_EXAMPLES = pa.schema(dict.fromkeys([*NAME, *Context._fields], pa.string()))


def examples_of(
    tagged: Dataset,
    names: Collection[Name],
    aliases: Mapping[Name, str],
    merged_types: Mapping[str, str],
) -> dict[Name, Context]:
    """The first mention of each name or of its acronym, under any of its merged types."""
    wanted = {name: name for name in names}
    wanted |= {short: (short[0], key) for short, key in aliases.items() if (short[0], key) in names}
    wanted |= {
        (own, key): name
        for own, merged in merged_types.items()
        for (kind, key), name in wanted.items()
        if kind == merged
    }
    rows = tagged.select(*mention_columns(tagged.schema))
    found = rows.then(partial(_first_mentions, rows.share(wanted)), _EXAMPLES).collect().to_pylist()
    return {
        (row["label"], row["name"]): Context(*(row[part] for part in Context._fields))
        for row in reversed(found)
    }


def _first_mentions(
    shared: Shared[Mapping[Name, Name]], batches: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    wanted, found = shared(), dict[Name, dict[str, str]]()
    for batch in batches:
        for mention in mentions(batch):
            if (name := wanted.get((mention.label, mention.key))) and name not in found:
                tokens = batch["tokens"][mention.row].as_py()
                start, stop = mention.first_token, mention.last_token + 1
                parts = tokens[:start][-CONTEXT_TOKENS:], tokens[start:stop]
                texts = map(" ".join, [*parts, tokens[stop:][:CONTEXT_TOKENS]])
                found[name] = dict(zip(_EXAMPLES.names, [*name, *texts], strict=True))
    if found:
        yield pa.Table.from_pylist(list(found.values()), _EXAMPLES)
