"""Labels that are numbers get their names from a flag, or from Hugging Face's metadata."""

import json
from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa

from dat_spark.corpus.reading.records import BadRecordError
from dat_spark.corpus.text.labels import label_number

UNNAMED = "its labels are numbers with no names; give the names in order with --label-names"


def stored_names(schema: pa.Schema, column: str) -> tuple[str, ...]:
    """The names of a `ClassLabel` column, which the `datasets` library stores with a table."""
    with suppress(LookupError, TypeError, ValueError):
        feature = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"][column]
        inner = feature[0] if isinstance(feature, list) else feature["feature"]
        return tuple(map(str, inner["names"]))
    return ()


def named(labels: Sequence[str], names: Sequence[str]) -> Sequence[str] | None:
    """Labels that are no numbers stay. A test set whose labels are all -1 has none."""
    numbers = [number for number in map(label_number, labels) if number is not None]
    if not labels or len(numbers) < len(labels):
        return labels
    if max(numbers) < 0:
        return None
    for number in numbers:
        if not 0 <= number < len(names):
            raise BadRecordError(f"the label {number} is not among the {len(names)} label names")
    return [names[number] for number in numbers]
