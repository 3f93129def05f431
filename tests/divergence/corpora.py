import pyarrow as pa

from dat_spark.corpus.dataset import LocalDataset
from dat_spark.corpus.schema import WORDS


def corpus(sentences, batch_rows=1000, **columns):
    """Sentences are lists of words, or strings to split."""
    tokens = [line.split() if isinstance(line, str) else line for line in sentences]
    return LocalDataset.of(pa.table({"tokens": pa.array(tokens, WORDS), **columns}), batch_rows)


def values(comparison, column="value", **where):
    rows = comparison.table.to_pylist()
    where = {"group": None} | where
    return {r["measure"]: r[column] for r in rows if all(r[k] == v for k, v in where.items())}


def as_dict(counts):
    rows = counts.collect().to_pylist()
    return {(r["translator"], r["group"], r["kind"], r["key"]): r["count"] for r in rows}
