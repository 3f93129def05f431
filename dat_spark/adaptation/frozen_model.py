"""What a model stores of the frozen models that it was learned with."""

from collections.abc import Callable, Sequence
from functools import partial

import pyarrow as pa

from dat_spark.corpus.schema import WORDS
from dat_spark.corpus.text.labels import types_of
from dat_spark.frozen.adapter import Adapter

# A model's table named `frozen_model`, with a row for each. Null is what one does not say.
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
        if difference := difference_in_types(types_of(labels), partial(types_of, theirs)):
            return difference
    return None


def difference_in_types(
    learned: Sequence[str], given: Callable[[], list[str] | None]
) -> str | None:
    """The same, going by the types that the model has met and those that the tagger gives."""
    known = set(types_of(learned))
    if not known or (theirs := given()) is None or known.intersection(theirs):
        return None
    return (
        f"the model was learned with a frozen model that gives {', '.join(sorted(known))}, and "
        f"this one gives {', '.join(theirs) or 'no entity'}"
    )
