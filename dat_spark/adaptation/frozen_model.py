"""What a model stores of the frozen models that it was learned with."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial

import pyarrow as pa

from dat_spark.adaptation.rescorers import RESCORERS
from dat_spark.corpus.schema import WORDS
from dat_spark.corpus.text.labels import types_of
from dat_spark.errors import DatSparkWarning
from dat_spark.frozen.adapter import Adapter

# A model's table named `frozen_model`, with a row for each. What one does not state is null.
FROZEN_MODEL = pa.schema({"identity": pa.string(), "labels": WORDS})


def described(tagger: Adapter) -> pa.Table:
    members = tagger.members.values()
    columns = [[member.identity for member in members], [member.labels for member in members]]
    return pa.table(columns, schema=FROZEN_MODEL)


def matching_members(stored: pa.Table, tagger: Adapter) -> list[str] | None:
    """The name of the member that may be each stored one, or None if one is missing."""
    free, names = {name: member.identity for name, member in tagger.members.items()}, []
    for identity in stored["identity"].to_pylist():
        same = [name for name, theirs in free.items() if theirs == identity]
        unknown = [name for name, theirs in free.items() if None in (theirs, identity)]
        if not (same or unknown):
            return None
        names.append(name := (same or unknown)[0])
        del free[name]
    return names


def difference_from(stored: pa.Table, tagger: Adapter) -> str | None:
    """In plain words, or None if the stored frozen models may be among the tagger's members."""
    if (names := matching_members(stored, tagger)) is None:
        others = "another frozen model" if len(stored) == 1 else "other frozen models"
        return f"the model was learned with {others} than {' + '.join(tagger.members)}"
    for name, labels in zip(names, stored["labels"].to_pylist(), strict=True):
        if labels is None or (theirs := tagger.members[name].labels) is None:
            continue
        if difference := _difference_in_types(types_of(labels), partial(types_of, theirs)):
            return difference
    return None


def tables_for_tagger(
    tables: dict[str, pa.Table],
    tagger: Adapter,
    met_types: Callable[[], list[str]],
    given_types: Callable[[], list[str] | None],
) -> dict[str, pa.Table] | None:
    """The tables that hold for any frozen model, or None if all hold for this one.

    Where no frozen model is stored, the types that the model has met are compared with those that
    the tagger gives.
    """
    tied = {name for kind in RESCORERS if kind.is_tied_to_tagger for name in kind.tables}
    difference = None
    if "frozen_model" in tables:
        difference = difference_from(tables["frozen_model"], tagger)
    elif not tied.isdisjoint(tables):
        difference = _difference_in_types(met_types(), given_types)
    if difference is None:
        return None
    remedy = "what it learned from that one is left out; learn it again with this one"
    warnings.warn(f"{difference}, so {remedy}", DatSparkWarning, stacklevel=3)
    tied |= {"frozen_model", "left_out"}
    return {name: table for name, table in tables.items() if name not in tied}


def _difference_in_types(
    learned: Sequence[str], given: Callable[[], list[str] | None]
) -> str | None:
    """As `difference_from`, by the types that the model has met and those that the tagger gives."""
    known = set(types_of(learned))
    if not known or (theirs := given()) is None or known.intersection(theirs):
        return None
    return (
        f"the model was learned with a frozen model that gives {', '.join(sorted(known))}, and "
        f"this one gives {', '.join(theirs) or 'no entity'}"
    )
