import pyarrow as pa
import pyarrow.compute as pc
import pytest

import dat_spark
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.errors import InputError
from dat_spark.spark.dataset import SparkDataset

TABLE = pa.table({"key": [n % 3 for n in range(100)], "value": range(100)})


@pytest.fixture(params=["in process", "on Spark"])
def rows(request):
    if request.param == "in process":
        return LocalDataset.of(TABLE, batch_rows=7)
    return SparkDataset.of(request.getfixturevalue("spark").range(0)).distribute(TABLE, 3)


def test_order_is_kept(rows):
    assert rows.collect() == pa.concat_tables(rows.batches()) == TABLE
    assert rows.head(40) == TABLE[:40]
    assert rows.union([rows]).select("value").collect()["value"].to_pylist() == [*range(100)] * 2


def test_reductions(rows):
    assert rows.sum_by("key").collect().sort_by("key")["value"].to_pylist() == [1683, 1617, 1650]
    assert rows.smallest(2, "key", "value")["value"].to_pylist() == [0, 3]


def test_a_shard_is_in_one_batch(rows):
    def distinct(batch):
        return pa.table({"key": pc.unique(batch["key"])})

    with rows.cached("key", 3) as shards:
        keys = shards.map(distinct, pa.schema([("key", pa.int64())])).collect()
    assert sorted(keys["key"].to_pylist()) == [0, 1, 2]


def test_our_errors_come_back_from_workers(rows):
    def fail(batch):
        raise InputError("line 3: é")

    with pytest.raises(InputError, match=r"^line 3: é$"):
        rows.map(fail, rows.schema).collect()


def test_the_library_leaves_the_callers_session_as_it_was(spark, model, target):
    before = dict(spark.conf.getAll)
    frame = spark.createDataFrame(target.append_column("a.b c", [range(len(target))]))
    translated = dat_spark.translate(model, frame).toArrow().sort_by("a.b c")
    assert translated["translation"].to_pylist() == model.translate(target["tokens"].to_pylist())
    assert dict(spark.conf.getAll) == before
