"""Spark and one process give the same rows."""

import gzip
import json

import pyarrow as pa
import pytest
from deltalake import DeltaTable

import dat_spark
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.plan import Plan
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.reading import delta_sentences, file_sentences
from dat_spark.spark.versions import from_arrow
from tests.corpus.samples import SAMPLES, lines, parquet, written

pytestmark = pytest.mark.filterwarnings("ignore::dat_spark.errors.DatSparkWarning")


def through_the_jvm(spark, plan):
    return SparkDataset.of(file_sentences(spark, plan).frame).collect().to_pylist()


@pytest.mark.versions
def test_every_layout(spark, tmp_path):
    for name, (content, _) in SAMPLES.items():
        # These have columns whose types differ from those of the same name in other samples.
        is_apart = name in ("types.parquet", "count.parquet", "ids.parquet", "spans.parquet")
        written(tmp_path, f"{'apart' if is_apart else 'rest'}/kind={name[0]}/{name}", content)
    for folder in ("apart", "rest"):
        rows = through_the_jvm(spark, Plan.of(tmp_path / folder, ReadOptions()))
        assert rows == dat_spark.read(tmp_path / folder).to_pylist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_large_files_that_must_not_be_split(spark, encoding, tmp_path):
    records = [{"tokens": [f"w{number}", "é" * 30]} for number in range(4_000)]
    text = lines(*records)
    contents = [text, text.replace("\n", "\r"), json.dumps(records), json.dumps(records, indent=0)]
    contents = [content.encode(encoding) for content in contents]
    for number, content in enumerate([*contents, gzip.compress(contents[0], 0)]):
        plan = Plan.of(
            written(tmp_path, f"{number}.jsonl", content), ReadOptions(encoding=encoding)
        )
        assert sum(map(len, plan.tasks(2))) == 2
        rows = file_sentences(spark, plan).collect()
        assert rows.select(["tokens"]).to_pylist() == records
        assert rows == dat_spark.read(tmp_path / f"{number}.jsonl", encoding=encoding)


def test_delta_with_column_mapping_and_deletion_vectors(spark, tmp_path):
    rows = pa.table({"id": ["a", "b", "c"], "text": ["One.", "Two.", "Three."], "my n": [1, 2, 3]})
    features = {"delta.columnMapping.mode": "name", "delta.enableDeletionVectors": "true"}
    from_arrow(spark, rows).coalesce(1).write.format("delta").options(**features).save(
        str(tmp_path)
    )
    spark.sql(f"DELETE FROM delta.`{tmp_path}` WHERE id = 'b'")
    assert list(tmp_path.rglob("deletion_vector*"))
    local = dat_spark.read(tmp_path)
    assert local["my n"].to_pylist() == [1, 3]
    assert local == delta_sentences(spark, str(tmp_path), ReadOptions()).collect()


@pytest.mark.slow
def test_no_file_blocks_a_stream(spark, model_path, tmp_path):
    for name, (content, _) in SAMPLES.items():
        written(tmp_path, f"in/site=a/{name}", content)
    bad = {
        "cut.json": '[{"text": "a',
        "cut.parquet": SAMPLES["types.parquet"][0][:-9],
        "cut.xlsx": SAMPLES["book.xlsx"][0][:-99],
        "cut.zip": SAMPLES["several.zip"][0][:-9],
        "late.parquet": parquet({"text": ["A."], "at": pa.array([2**62], pa.timestamp("us"))}),
        "old.arc": "filedesc://old.arc\n",
        "table/_delta_log/0.json": "{}",
    }
    for name, content in bad.items():
        written(tmp_path, f"in/{name}", content)
    output = tmp_path / "out"
    dat_spark.stream(model_path, tmp_path / "in", output, once=True, settle_seconds=0)
    files, rejected, sentences = (
        DeltaTable(output / name).to_pyarrow_table() for name in ("files", "rejected", "sentences")
    )
    assert len(files) == len(SAMPLES) + len(bad)
    assert sorted(rejected["file"].to_pylist()) == [f"{tmp_path}/in/{name}" for name in bad]
    assert set(sentences["site"].to_pylist()) == {"a"}
