"""The tables that follow from a stream's tagged sentences."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa
from pyspark.sql import functions as sql

from dat_spark.adaptation.prediction.entity_rows import entity_rows
from dat_spark.corpus.schema import input_name
from dat_spark.divergence.names.counting import count_names
from dat_spark.divergence.names.mentions import has_entities
from dat_spark.spark.dataset import SparkDataset

# By these, a batch's rows are found and a grown file's are replaced.
_MARKS = ("batch", "delivery_id")


def entity_counts(sentences: SparkDataset) -> dict[str, int]:
    """Of the entities, and of the sentences that were left untagged for each reason."""
    if not has_entities(sentences.schema):
        return {}
    reason = "untagged" if "untagged" in sentences.schema.names else sql.lit(None).cast("string")
    groups = sentences.frame.groupBy(reason).agg(sql.count("*"), sql.sum(sql.size("entities")))
    return dict(
        (f"untagged_{cause}", rows) if cause else ("entities", entities or 0)
        for cause, rows, entities in groups.collect()
    )


def _entities(sentences: SparkDataset) -> SparkDataset:
    return sentences.map(_entity_rows, _entity_rows(sentences.schema.empty_table()).schema)


def _entity_rows(sentences: pa.Table) -> pa.Table:
    """Delta ignores case, so a folder named `Label=x` must not give a second `label`."""
    rows, names = entity_rows(sentences), list[str]()
    for name in rows.column_names:
        is_taken = name.lower() in map(str.lower, names)
        names.append(input_name(name, names + rows.column_names) if is_taken else name)
    return rows.rename_columns(names)


DERIVED: dict[str, Callable[[SparkDataset], SparkDataset]] = {
    "entities": _entities,
    "names": partial(count_names, by=_MARKS),
}
