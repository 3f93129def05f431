"""The tables that follow from a stream's tagged sentences."""

from pyspark.sql import functions as sql

from dat_spark.divergence.names.mentions import has_entities
from dat_spark.spark.dataset import SparkDataset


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
