import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pyspark.sql.functions import spark_partition_id

import dat_spark
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.errors import InputError
from dat_spark.spark import versions
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.versions import from_arrow, partitioned_by_id, to_arrow

TABLE = pa.table({"key": [n % 3 for n in range(100)], "value": range(100)})


@pytest.fixture(params=["process", "spark"])
def rows(request):
    if request.param == "process":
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


@pytest.mark.versions
@pytest.mark.parametrize("version", [versions.SPARK, (3, 5, 0)], ids=["installed", "oldest"])
def test_each_shard_has_a_partition_of_its_own(spark, version, monkeypatch):
    monkeypatch.setattr(versions, "SPARK", version)
    shards = partitioned_by_id(spark.range(7).selectExpr("int(id) as shard"), 7, "shard")
    assert dict(shards.select("shard", spark_partition_id()).collect()) == {n: n for n in range(7)}


def test_our_errors_come_back_from_workers(rows):
    def fail(batch):
        raise InputError("line 3: é")

    with pytest.raises(InputError, match=r"^line 3: é$"):
        rows.map(fail, rows.schema).collect()


def test_the_library_leaves_the_callers_session_as_it_was(spark, model, target):
    before = dict(spark.sql("SET").collect())
    frame = from_arrow(spark, target.append_column("a.b c", [range(len(target))]))
    translated = to_arrow(dat_spark.translate(model, frame)).sort_by("a.b c")
    assert translated["translation"].to_pylist() == model.translate(target["tokens"].to_pylist())
    assert dict(spark.sql("SET").collect()) == before
