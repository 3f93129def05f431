"""What a model stores of the frozen model that it was learned with."""

from collections.abc import Callable, Sequence
from pathlib import PurePath

import pyarrow as pa

from dat_spark.corpus.schema import WORDS
from dat_spark.corpus.text.labels import types_of
from dat_spark.frozen.adapter import Adapter

# A model's table named `frozen_model`. Either is null where the frozen model does not say.
FROZEN_MODEL = pa.schema({"identity": pa.string(), "labels": WORDS})


def described(tagger: Adapter) -> pa.Table:
    return pa.table([[tagger.identity], [tagger.labels]], schema=FROZEN_MODEL)


def difference_from(stored: pa.Table, tagger: Adapter) -> str | None:
    """In plain words, or None if this may be the stored frozen model."""
    ((identity, labels),) = (row.values() for row in stored.to_pylist())
    if None not in (identity, tagger.identity) and identity != tagger.identity:
        return f"the model was learned with another frozen model than {PurePath(tagger.name).name}"
    if labels is None or (theirs := tagger.labels) is None:
        return None
    return difference_in_types(types_of(labels), lambda: types_of(theirs))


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
