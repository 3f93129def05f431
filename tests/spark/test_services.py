"""A service's limits hold over all of Spark's workers, whatever fails."""

import json
import random
import sys
from collections import Counter
from functools import partial

import pyarrow as pa
import pytest

import dat_spark
from dat_spark import from_texts
from dat_spark.errors import ConfigError, DatSparkWarning
from tests.english import english, texts_of
from tests.services.processes import kill_tree, running, wait_until
from tests.services.taggers import capitalised, service

TEXTS = [f"{text} It is number {n}." for n, text in enumerate(texts_of(english(600)))]


def write_texts(folder, texts, files):
    folder.mkdir()
    for file in range(files):
        rows = ({"id": text[-6:], "text": text} for text in texts[file::files])
        (folder / f"{file}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder


@pytest.mark.versions
def test_limits_counts_and_rejects_are_of_the_whole_job(spark, unchanged, tmp_path):
    frame = spark.createDataFrame(pa.table({"id": TEXTS[:60], "text": TEXTS[:60]}).to_pandas())

    def refused(body):
        return (400, {}) if TEXTS[7] in body["texts"] else None

    with service(fault=refused, seconds=0.1) as server:
        tagger = from_texts(server.function, batch_size=2, concurrency=3)
        places = {"output": tmp_path / "out", "rejected": tmp_path / "bad.jsonl"}
        with pytest.warns(DatSparkWarning, match="always fails on 1 texts"):
            summary = dat_spark.tag(unchanged, frame, tagger, **places)
        assert (summary["calls"], server.most_at_once) == (len(server.requests), 3)
        assert json.loads(places["rejected"].read_text())["file"] == TEXTS[7]
        server.requests.clear()
        with pytest.raises(ConfigError, match="would pass 5 calls"):
            dat_spark.tag(unchanged, frame, tagger, output=tmp_path / "capped", max_calls=5)
        assert len(server.requests) <= 5


@pytest.mark.slow
def test_failures_and_a_kill_change_no_entity_and_cost_only_the_calls_in_flight(
    unchanged, tmp_path, pytestconfig
):
    rate, concurrency, batch_size, draw = 20, 4, 2, random.Random(0)
    unchanged.save(tmp_path / "model")
    texts = write_texts(tmp_path / "in", TEXTS, 4)

    def failing(_):
        return (
            draw.choice([(500, {}), (429, {"Retry-After": "1"})]) if draw.random() < 0.2 else None
        )

    with service(fault=failing, seconds=0.05) as server:
        (tmp_path / "service.py").write_text(
            "import dat_spark, functools, tests.services.taggers as taggers\n"
            f"post = functools.partial(taggers.posted, {server.url!r})\n"
            f"tagger = dat_spark.from_texts(post, {batch_size=}, {rate=}, {concurrency=})\n"
        )
        command = [sys.executable, "-m", "dat_spark", "tag", "--model=model", "--input=in"]
        command += ["--tagger=service.py:tagger", "--cache=answers", "--output=out.jsonl"]
        command += ["--documents", "--master=local[2]", "--no-tracking"]
        started = partial(
            running, command, tmp_path / "job.log", PYTHONPATH=str(pytestconfig.rootpath)
        )
        with started() as job:
            wait_until(lambda: len(server.paid) > len(TEXTS) / 2 or job.poll() is not None)
            assert job.poll() is None, (tmp_path / "job.log").read_text()
            kill_tree(job)
        with started() as job:
            assert job.wait() == 0, (tmp_path / "job.log").read_text()

    rows = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    expected = dat_spark.tag(unchanged, texts, from_texts(capitalised), documents=True).to_pylist()
    assert [row["entities"] for row in rows] == [row["entities"] for row in expected]
    statuses, again = Counter(r.status for r in server.requests), len(server.paid) - len(TEXTS)
    print(f"{statuses}, {again} texts paid again, at most {server.most_within(2) / 2} a second")
    assert statuses[200] < 0.85 * statuses.total()
    assert again <= concurrency * batch_size
    assert server.most_at_once <= concurrency
    # A request may reach the server a moment later than the next.
    assert server.most_within(2) <= 2 * rate + 2
