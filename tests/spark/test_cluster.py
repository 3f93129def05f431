"""Jobs on executors that don't have the checkout, and on input in S3."""

import gzip
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pyspark
import pytest
from deltalake import DeltaTable

import dat_spark
from dat_spark import Crf
from dat_spark.io.location import Location
from dat_spark.spark.versions import package
from tests.archives import json_lines, wet_record
from tests.services import spark as servers
from tests.services.processes import running, wait_until
from tests.services.s3 import column_of, failing_proxy, s3_server, variables

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with servers.cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture
def submit(cluster, tmp_path):
    def start(job, *flags):
        command = [servers.SPARK_HOME / "bin/spark-submit", "--master", cluster.master]
        command += ["--packages", package("delta"), ROOT / f"jobs/{job}.py"]
        command += ["--conf", ROOT / "conf/cluster.yaml", "--no-tracking", *flags]
        pythons = {"PYSPARK_PYTHON": cluster.python, "PYSPARK_DRIVER_PYTHON": sys.executable}
        return running(command, tmp_path / "job.log", **servers.VARIABLES, **pythons)

    return start


def test_spark_submit_learns_what_one_process_learns(submit, source, target, tmp_path):
    pq.write_table(source, tmp_path / "source.parquet")
    pq.write_table(target, tmp_path / "target.parquet")
    with submit("learn", "--source=source.parquet", "--target=target.parquet", "--model=m") as job:
        assert job.wait() == 0, (tmp_path / "job.log").read_text()[-3000:]
    expected = dat_spark.learn(source, target).translate(target["tokens"])
    assert dat_spark.load(tmp_path / "m").translate(target["tokens"]) == expected


def test_a_killed_executor_loses_and_repeats_nothing(submit, cluster, model_path, tmp_path):
    (tmp_path / "in").mkdir()
    ids = [[f"{file}-{line}" for line in range(20_000)] for file in range(8)]
    for file, own in enumerate(ids):
        (tmp_path / f"in/{file}.jsonl").write_text(json_lines(own))
    flags = ("--input=in", "--output=out", "--checkpoint=c", "--once", "--max-files-per-batch=4")
    with submit("stream", "--model", model_path, *flags) as job:
        # Part files in the table's folder show that tasks are writing.
        wait_until(lambda: list(tmp_path.glob("out/sentences/*.parquet")) or job.poll() is not None)
        # An earlier job's executor may linger.
        children = psutil.Process(cluster.workers[0].pid).children()
        max(children, key=psutil.Process.create_time).kill()
        assert job.poll() is None
        assert job.wait() == 0, (tmp_path / "job.log").read_text()[-3000:]
    found = DeltaTable(tmp_path / "out/sentences").to_pyarrow_table(columns=["document_id"])
    assert sorted(found["document_id"].to_pylist()) == sorted(id for own in ids for id in own)


def test_the_library_works_over_spark_connect(source, target, tmp_path):
    pq.write_table(source, tmp_path / "source.parquet")
    pq.write_table(target, tmp_path / "target.parquet")
    script = """if True:
        import json, sys, dat_spark
        from pyspark.sql import SparkSession
        spark = SparkSession.builder.remote(sys.argv[1]).getOrCreate()
        source, target = map(spark.read.parquet, sys.argv[2:])
        for settings in ({}, {"method": "paper", "top_k": "all", "iterations": 2}):
            model = dat_spark.learn(source, target, **settings)
            rows = dat_spark.translate(model, target).orderBy("sentence_index").collect()
            print(json.dumps([row.translation for row in rows]))
    """
    with servers.connect_server(tmp_path) as address:
        paths = [tmp_path / f"{name}.parquet" for name in ("source", "target")]
        lines = subprocess.check_output(
            [sys.executable, "-c", script, address, *paths]
        ).splitlines()
    paper = {"method": "paper", "top_k": "all", "iterations": 2}
    for line, settings in zip(lines, ({}, paper), strict=True):
        expected = dat_spark.learn(source, target, **settings).translate(target["tokens"])
        assert json.loads(line) == expected.to_pylist()


def test_a_crawl_on_s3(program, model_path, tmp_path):
    (tmp_path / "s3").mkdir()
    with s3_server(tmp_path / "s3", "crawl") as (client, environment):
        files = {f"data/{name}.warc.wet.gz": wet_record(name, "A page.") for name in "ab"}
        files["lists/wet.paths.gz"] = "\n".join(files).encode()
        for name, content in files.items():
            with client.open_output_stream(f"crawl/{name}", compression=None) as file:
                file.write(gzip.compress(content))
        common = ("--model", model_path, "--no-tracking")
        batch = ("translate", "--input=s3://crawl/lists/wet.paths.gz", "--output=batch")
        stream = ("stream", "--input=s3://crawl/data", "--output=out", "--checkpoint=c", "--once")
        for command in (batch, stream):
            result = program(*command, *common, **environment)
            assert result.returncode == 0, result.stderr
            assert environment["AWS_SECRET_ACCESS_KEY"] not in result.stderr
    streamed = DeltaTable(tmp_path / "out/sentences").to_pyarrow_table()
    for table in (pq.read_table(tmp_path / "batch"), streamed):
        assert sorted(table["document_id"].to_pylist()) == ["<urn:a>", "<urn:b>"]


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_every_job_on_s3_alone(program, store, s3_variables, source, target, tmp_path):
    """On Spark, with no local file, through a server that fails one request in ten."""
    for name, table in {"source": source, "target": target.drop_columns("labels")}.items():
        pq.write_table(table, tmp_path / "table")
        (store / f"{name}.parquet").upload(tmp_path / "table")
    Crf.train(source).save(store / "crf")
    known, new, model = f"{store}/source.parquet", f"{store}/target.parquet", f"{store}/model"
    commands = [
        ["learn", "--source", known, "--target", new, "--model", model],
        ["tag", "--model", model, "--tagger", store / "crf", "--input", new],
        ["divergence", "--source", known, "--target", f"new={new}", "--output", store / "report"],
    ]
    commands[1] += ["--output", store / "tagged", "--output-format=delta"]
    commands[2] += ["--profiles", store / "profiles", "--history", store / "history"]
    draw = random.Random(0)
    with failing_proxy(s3_variables["AWS_ENDPOINT_URL"], lambda *_: draw.random() < 0.1) as proxy:
        for command in commands:
            result = program(*command, "--master=local[2]", "--no-tracking", **variables(proxy))
            assert result.returncode == 0, result.stderr

    expected = dat_spark.tag(model, target, str(store / "crf"))["predicted_labels"]
    assert column_of(store / "tagged", "sentence_index") == list(range(len(target)))
    assert column_of(store / "tagged", "predicted_labels") == sorted(expected.to_pylist())
    measures = dat_spark.measure_divergence(known, {"new": store / "profiles/new"})
    # A history also has each run's number of records. Ten sentences of one long document are one.
    values = [*measures["value"].to_pylist(), len(target) // 10]
    assert column_of(store / "history", "value") == sorted(values)
    assert b"is far from" in (store / "report/report.html").read_bytes()


def test_the_docs_packed_environment(cluster, model_path, tmp_path):
    """The manual's commands, as they stand, in a copy of the checkout."""
    section = (ROOT / "docs/operations.md").read_text().partition("## A packed environment")[2]
    commands = section.partition("```sh\n")[2].partition("```")[0]
    for name in ("dat_spark", "jobs"):
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(model_path, tmp_path / "data/model")
    (tmp_path / "data/landing").mkdir()
    for name in "abc":
        (tmp_path / f"data/landing/{name}.jsonl").write_text(json_lines(name))
    path = [servers.SPARK_HOME / "bin", Path(sys.executable).parent, os.environ["PATH"]]
    given = {"MASTER": cluster.master, "SPARK": pyspark.__version__, "DATA": f"{tmp_path}/data"}
    given |= {"PATH": os.pathsep.join(map(str, path)), **servers.VARIABLES}
    with running(["bash", "-e", "-c", commands], tmp_path / "log", **given) as shell:
        assert shell.wait() == 0, (tmp_path / "log").read_text()[-3000:]
    assert column_of(Location.of(tmp_path / "data/crawl/sentences"), "document_id") == list("abc")


def test_batch_jobs_do_without_persist_and_a_stream_says_why_not(program, model_path, tmp_path):
    (tmp_path / "in").mkdir()
    for name, ids in (("a", range(300)), ("b", range(300, 400))):
        (tmp_path / f"in/{name}.jsonl").write_text(json_lines(ids))
    with servers.connect_server(tmp_path) as direct, servers.without_persist(direct) as master:
        flags = ("--model", model_path, "--input=in", "--master", master, "--no-tracking")
        translated = program("translate", *flags, "--output=out.jsonl")
        streamed = program("stream", *flags, "--output=crawl", "--once")
    assert translated.returncode == 0, translated.stderr
    rows = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert [row["document_id"] for row in rows] == list(map(str, range(400)))
    assert (streamed.returncode, "persist" in streamed.stderr) == (6, True), streamed.stderr
