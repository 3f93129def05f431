"""`--overwrite` replaces only what the same kind of job wrote, and only with a whole result."""

import io
import json
import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

import dat_spark
from tests.archives import json_lines
from tests.services.processes import kill_tree, wait_until
from tests.services.stores import contents

SENTENCES = pa.table({"tokens": [["one", "two"], ["three"]]})
BAD_LINE = b"{oops\n"


def parquet(table=SENTENCES):
    sink = io.BytesIO()
    pq.write_table(table, sink)
    return sink.getvalue()


def rows_in(folder):
    parts = [content for name, content in contents(folder).items() if name.endswith(".parquet")]
    return sum(pq.read_metadata(io.BytesIO(part)).num_rows for part in parts)


@pytest.fixture
def translate(cli, model_path):
    Path("in.jsonl").write_text(json_lines(range(3)))

    def run(*flags, input="in.jsonl", engine=("--in-process",)):
        common = ("--model", model_path, "--no-tracking", "--overwrite", "--json", *engine)
        return cli("translate", *common, "--input", input, *flags)

    return run


def assert_refused(result, cause):
    assert (result.returncode, json.loads(result.stdout)["exit_code"]) == (5, 5), result.stderr
    assert cause in result.stderr


def test_a_folder_with_some_manifest_is_not_taken_for_a_model(cli, model, store):
    (store / "manifest.json").write_bytes(b'{"name": "my web app"}')
    (store / "index.html").write_bytes(b"mine")
    Path("a.jsonl").write_text(json_lines(range(3)))
    before = contents(store)
    flags = ("--source=a.jsonl", "--method=paper", "--in-process", "--no-tracking", "--json")
    assert_refused(cli("learn", *flags, "--model", store, "--overwrite"), "not a translation model")
    with pytest.raises(dat_spark.DatSparkError, match="not replaced"):
        model.save(str(store), overwrite=True)
    assert contents(store) == before


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"_posts/a.md": b"mine", ".git/HEAD": b"main"}, "other things"),
        ({"sales.parquet": parquet()}, "other things"),
        ({"part-00000-1.snappy.parquet": parquet(), "_SUCCESS": b""}, "this job did not write"),
        ({"part-000000.parquet": b"not Parquet"}, "is not Parquet"),
        ({"_delta_log/0.json": b"{}", "part-0.parquet": parquet()}, "is a Delta table"),
    ],
)
def test_a_strangers_folder_is_kept(files, cause, translate, store):
    for name, content in files.items():
        (store / name).write_bytes(content)
    assert_refused(translate("--output", store), cause)
    assert contents(store) == files


def test_a_folder_that_holds_an_input_is_kept(translate, store):
    assert translate("--output", store).returncode == 0
    before = contents(store)
    part = next(store / name for name in before if name.endswith(".parquet"))
    for input in (part, store):
        assert_refused(translate("--output", store, input=input), "holds the input")
    assert contents(store) == before


@pytest.mark.parametrize("flag", ["--rejected", "--output"])
def test_an_input_file_is_kept(flag, translate, store):
    file, content = store / "in.jsonl", json_lines(range(3)).encode() + BAD_LINE
    file.write_bytes(content)
    other = "--output=out" if flag == "--rejected" else "--rejected=bad"
    assert_refused(translate(flag, file, other, input=file), "is an input of this job")
    assert file.read_bytes() == content


def test_an_input_is_known_under_another_name(translate):
    Path("link.jsonl").symlink_to("in.jsonl")
    assert_refused(translate("--output=link.jsonl"), "is an input")
    assert_refused(translate("--output=in.jsonl", input="link.jsonl"), "is an input")


@pytest.mark.parametrize("name", ["out", "out.jsonl"])
def test_the_last_result_is_replaced_only_by_a_whole_one(name, translate, store):
    assert translate("--output", store / name).returncode == 0
    before = contents(store)
    Path("late.jsonl").write_bytes(json_lines(range(20_000)).encode() + BAD_LINE)
    assert translate("--output", store / name, input="late.jsonl").returncode == 3
    strict = ("--rejected=bad", "--max-rejected-share=0")
    assert translate("--output", store / name, *strict, input="late.jsonl").returncode == 8
    assert contents(store) == before

    done = translate("--output", store / name, "--rejected=bad", input="late.jsonl")
    written = rows_in(store) if name == "out" else (store / name).read_bytes().count(b"\n")
    assert json.loads(done.stdout)["sentences"] == written == 20_000


def test_one_jobs_table_is_not_replaced_by_anothers(translate, model):
    dat_spark.tag(model, SENTENCES, lambda batch: [["O"] * len(s) for s in batch], output="tagged")
    assert_refused(translate("--output=tagged"), "is the result of tag")
    assert translate("--output=out", "--rejected=bad").returncode == 0
    assert_refused(translate("--output=bad"), "is a list of rejected records")
    assert_refused(translate("--output=new", "--rejected=out"), "is the result of translate")
    assert translate("--output=out", "--rejected=out/bad.jsonl").returncode == 2


def test_counts_are_those_of_the_pass_that_wrote_the_rows(model, tmp_path):
    """The second file changes while the first is being tagged."""
    for name in ("a", "b"):
        (tmp_path / f"{name}.jsonl").write_text(json_lines(range(12_000 if name == "a" else 3)))

    def tagger(sentences):
        (tmp_path / "b.jsonl").write_bytes(json_lines([0]).encode() + BAD_LINE)
        return [["O"] * len(words) for words in sentences]

    places = {"output": tmp_path / "out", "rejected": tmp_path / "bad"}
    summary = dat_spark.tag(model, tmp_path / "*.jsonl", tagger, **places)
    assert summary["records_accepted"] == pq.read_table(tmp_path / "out").num_rows == 12_001
    assert summary["records_rejected"] == pq.read_table(tmp_path / "bad").num_rows == 1


@pytest.mark.parametrize("name", ["in.jsonl/out", "in.jsonl/out.conll"])
def test_an_unwritable_place_is_found_before_the_input_is_read(name, translate):
    Path("broken.jsonl").write_bytes(BAD_LINE)
    assert_refused(translate("--output", name, input="broken.jsonl"), "can't write here")


@pytest.mark.versions
def test_delta_replaces_only_its_own_table_and_counts_as_it_writes(translate, spark):
    flags, engine = ("--output-format=delta", "--output=table"), ()
    write_deltalake("table", SENTENCES)
    assert_refused(translate(*flags, engine=engine), "this job did not write")
    assert DeltaTable("table").version() == 0

    flags = ("--output-format=delta", "--output=own")
    assert translate(*flags, engine=engine).returncode == 0
    assert_refused(translate(*flags, input="own", engine=engine), "is an input")
    Path("in.jsonl").write_bytes(json_lines(range(5)).encode() + BAD_LINE)
    strict = ("--rejected=bad", "--max-rejected-share=0")
    assert translate(*flags, *strict, engine=engine).returncode == 8
    assert DeltaTable("own").version() == 0
    summary = json.loads(translate(*flags, "--rejected=bad", engine=engine).stdout)
    table = DeltaTable("own").to_pyarrow_table()
    assert (summary["sentences"], summary["records_read"], table.num_rows) == (5, 6, 5)
    assert table.column_names[-1] == "model_id"


@pytest.mark.versions
def test_a_store_that_only_hadoop_knows_is_as_safe(translate, spark, tmp_path):
    (tmp_path / "mount/theirs").mkdir(parents=True)
    (tmp_path / "mount/theirs/notes.txt").write_text("mine")
    spark.conf.set("fs.viewfs.mounttable.test.link./data", f"file://{tmp_path}/mount")
    assert_refused(translate("--output=viewfs://test/data/theirs", engine=()), "other things")
    output = "--output=viewfs://test/data/out"
    assert translate(output, engine=()).returncode == 0
    Path("late.jsonl").write_bytes(json_lines(range(20_000)).encode() + BAD_LINE)
    assert translate(output, input="late.jsonl", engine=()).returncode == 3
    assert pq.read_table("mount/out").num_rows == 3
    assert translate(output, "--rejected=bad", input="late.jsonl", engine=()).returncode == 0
    assert pq.read_table("mount/out").num_rows == 20_000
    assert sorted(path.name for path in Path("mount").iterdir()) == ["out", "theirs"]


@pytest.mark.slow
def test_executors_write_to_s3_and_a_failed_job_keeps_the_last_result(
    program, model_path, s3_variables, monkeypatch, tmp_path
):
    from dat_spark.io.location import Location

    for name, value in s3_variables.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "good.jsonl").write_text(json_lines(range(20_000)))
    (tmp_path / "late.jsonl").write_bytes(json_lines(range(20_000)).encode() + BAD_LINE)
    command = ("translate", "--model", model_path, "--master=local[2]", "--no-tracking")
    command += ("--overwrite", "--output=s3a://bucket/spark")
    assert program(*command, "--input=good.jsonl").returncode == 0
    before = contents(folder := Location.of("s3://bucket/spark"))
    assert program(*command, "--input=late.jsonl").returncode == 3
    assert (contents(folder), rows_in(folder)) == (before, 20_000)


@pytest.mark.parametrize("name", ["out", "out.jsonl"])
def test_a_full_disk_exits_5_and_leaves_nothing(name, model_path, tmp_path):
    """A limit on the size of files gives the same kind of error as a full disk."""
    (tmp_path / "in.jsonl").write_text(json_lines(range(20_000)))
    command = [sys.executable, "-m", "dat_spark", "translate", f"--model={model_path}", "--json"]
    result = subprocess.run(
        [*command, "--input=in.jsonl", f"--output={name}", "--in-process", "--no-tracking"],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
        check=False,
    )
    assert_refused(result, "a disk is full")
    assert [path.name for path in tmp_path.iterdir()] == ["in.jsonl"]


@pytest.mark.slow
def test_ctrl_c_on_spark_exits_130_with_a_summary(model_path, tmp_path):
    (tmp_path / "in.jsonl").write_text(json_lines(range(3)))
    (tmp_path / "slow.py").write_text(
        "import pathlib, time\n"
        "def tag(sentences):\n"
        f"    pathlib.Path({str(tmp_path / 'started')!r}).touch()\n"
        "    time.sleep(600)\n"
    )
    command = [sys.executable, "-m", "dat_spark", "tag", f"--model={model_path}", "--json"]
    command += ["--tagger=slow.py:tag", "--input=in.jsonl", "--output=out", "--master=local[1]"]
    job = subprocess.Popen(
        [*command, "--no-tracking"], cwd=tmp_path, stdout=subprocess.PIPE, start_new_session=True
    )
    try:
        wait_until(lambda: (tmp_path / "started").exists() or job.poll() is not None)
        os.killpg(job.pid, signal.SIGINT)  # As a terminal does.
        summary = json.loads(job.communicate(timeout=60)[0])
    finally:
        kill_tree(job)
    assert (job.returncode, summary["exit_code"], summary["status"]) == (130, 130, "failed")
    assert not list(tmp_path.glob("*out*"))
