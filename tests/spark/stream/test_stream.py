import gzip
import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

import dat_spark
from dat_spark.spark.stream.state import State
from tests.archives import json_lines, wet_record

CONF = Path(__file__).parents[3] / "conf/stream.yaml"


@pytest.fixture
def drain(cli, spark, model_path, tmp_path):
    shutil.copytree(model_path, tmp_path / "model")
    (tmp_path / "in/deep").mkdir(parents=True)

    def run(*flags):
        common = ("--model=model", "--input=in", "--settle-seconds=0", "--max-rejected-share=0.5")
        result = cli("stream", "--conf", CONF, "--no-tracking", *common, *flags)
        return json.loads(result.stdout) if result.stdout else result.stderr

    return run


def rows(name):
    return DeltaTable(f"out/crawl/{name}").to_pyarrow_table().to_pylist()


def ids():
    return sorted(row["document_id"] for row in rows("sentences"))


def test_every_record_lands_once(drain, model, source, target):
    whole = json_lines("abc")
    Path("in/growing.jsonl").write_text(whole[:-9])
    Path("in/deep/_late.jsonl.gz").write_bytes(gzip.compress(json_lines("d").encode()))
    shutil.copy("in/deep/_late.jsonl.gz", "in/twin.jsonl.gz")
    pages = wet_record("e", "Yes.", "eng") + wet_record("x", "Ja.", "deu") + wet_record("y", "Cut.")
    Path("in/cut.wet").write_bytes(pages[:-7])
    pq.write_table(pa.table({"id": ["f"], "text": ["Fine."], "rank": [3]}), "in/table.parquet")
    first = drain()
    assert ids() == ["<urn:e>", "a", "b", "d", "f"], first
    assert [first[f"records_{name}"] for name in ("read", "filtered", "rejected")] == [8, 1, 2]
    assert sorted((Path(r["file"]).name, r["place"]) for r in rows("rejected")) == [
        ("cut.wet", 3),
        ("growing.jsonl", 3),
    ]
    assert all(r["read"] == r["accepted"] + r["filtered"] + r["rejected"] for r in rows("files"))
    assert '"rank": 3' in next(r["other_fields"] for r in rows("sentences") if r["text"] == "Fine.")

    shutil.rmtree("out/checkpoint")
    Path("in/growing.jsonl").write_text(whole)
    shutil.copy("in/cut.wet", "in/deep/again.wet")
    other = dat_spark.learn(source, target, method="paper", top_k="all", iterations=1)
    other.save("model", overwrite=True)
    second = drain("--profile=out/profile")
    assert ids() == ["<urn:e>", "a", "b", "c", "d", "f"], second
    assert [Path(row["file"]).name for row in rows("rejected")] == ["cut.wet"]
    models = {row["document_id"]: row["model_id"] for row in rows("sentences")}
    assert (models["d"], models["c"], second["duplicate_files"]) == (model.id, other.id, 1)
    assert drain()["batches"] == 0


def test_a_batch_cut_off_between_its_tables_is_finished(drain):
    Path("in/a.jsonl").write_text(json_lines("a") + "oops\n" * 2)
    Path("out/crawl").mkdir(parents=True)
    Path("out/crawl/rejected").write_text("in the way of the second table")
    drain()
    assert (ids(), Path("out/crawl/files").exists()) == (["a"], False)
    Path("out/crawl/rejected").unlink()
    assert drain()["batches"] == 0
    assert (ids(), len(rows("rejected")), len(rows("files"))) == (["a"], 2, 1)

    # A job with a stale ledger, as a second one would have where files can't be locked.
    shutil.rmtree("out/crawl/files")
    assert "batch 1 was written already" in drain()["error"]
    assert ids() == ["a"]


def test_too_many_rejects_fail_the_job_after_they_are_listed(drain):
    Path("in/a.jsonl").write_text("oops\n")
    assert drain()["exit_code"] == 8
    assert len(rows("rejected")) == 1


def test_what_would_spoil_the_output_is_refused(drain):
    assert "inside the landing folder" in drain("--output=in/out")["error"]
    with State("out/crawl").locked():
        assert "in use by another stream" in drain()["error"]
    Path("out/crawl/_stream/stream.json").write_text('{"format_version": 2, "id": "a"}')
    assert "upgrade dat_spark" in drain()["error"]


def test_a_stream_tags_and_keeps_its_divergence(drain):
    Path("frozen.py").write_text("def tag(rows):\n    return [['B-X'] * len(r) for r in rows]\n")
    Path("known.tok").write_text("One page .\nAnother page .\n")
    flags = ("--tagger=frozen.py:tag", "--history=out/history", "--source=known.tok")
    for name in "ab":
        Path(f"in/{name}.jsonl").write_text(json_lines(name))
        assert drain(*flags)["batches"] == 1
    assert all(row["predicted_labels"] == ["B-X"] * len(row["tokens"]) for row in rows("sentences"))
    history = DeltaTable("out/history").to_pyarrow_table().to_pylist()
    assert len({row["batch_id"] for row in history if row["measure"] == "jensen_shannon"}) == 2
