"""Which acronyms stand for a name even in the documents that do not define them."""

from collections import Counter, defaultdict
from functools import partial

import pyarrow.compute as pc

from dat_spark.corpus.dataset import Dataset
from dat_spark.divergence.names.counting import NAME, Name, among

# So many of an acronym's definitions must agree.
_AGREEING = 0.8
# One page must not decide what an acronym means on more than so many others.
_MOST_USES_A_DEFINITION = 20


def aliases_in(counts: Dataset) -> dict[Name, str]:
    """For each such acronym, the key of its name. `counts` are `NAME_COUNTS`."""
    defining = counts.map(lambda batch: batch.filter(pc.field("acronym") != ""), counts.schema)
    rows = defining.select(*NAME, "acronym", "documents").sum_by(*NAME, "acronym").collect()
    meanings = defaultdict[Name, Counter[str]](Counter)
    for row in rows.to_pylist():
        meanings[row["label"], row["acronym"]][row["name"]] = row["documents"]
    acronyms = counts.share(rows.select(["label", "acronym"]).rename_columns(NAME))
    alone = counts.map(partial(among, acronyms), counts.schema).select(*NAME, "documents")
    uses = {
        (row["label"], row["name"]): row["documents"]
        for row in alone.sum_by(*NAME).collect().to_pylist()
    }
    return {
        acronym: name
        for acronym, names in sorted(meanings.items())
        for name, count in names.most_common(1)
        if count >= _AGREEING * names.total()
        and count * _MOST_USES_A_DEFINITION >= uses.get(acronym, 0)
    }
