"""Bring the tables of a pooled model of an earlier format version up to date."""

import pyarrow as pa

from dat_spark.adaptation.span_tagger.constants import VERSION_1

_TABLES = {"history": "label_statistics", "reader": "span_tagger"}
_DESIGN = {"register": "similarity", "boldness": "form_variety"}


def migrated(tables: dict[str, pa.Table], version: int) -> dict[str, pa.Table]:
    if version > 1:
        return tables
    renamed = {_TABLES.get(name, name): table for name, table in tables.items()}
    design = tables["design"].rename_columns(_DESIGN)
    return renamed | {"design": design, "constants": VERSION_1.to_table()}
