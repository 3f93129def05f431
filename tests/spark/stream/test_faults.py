"""Real kills and restarts. The tables are read back by the independent `deltalake` package."""

import random
import shutil
import sys
import time

import pytest
from deltalake import DeltaTable

from tests.archives import json_lines
from tests.services.kafka import Broker
from tests.services.processes import kill_tree, running, wait_until

pytestmark = pytest.mark.slow

KILLS = 20


@pytest.fixture
def stream(model_path, tmp_path):
    def start(*flags):
        command = [sys.executable, "-m", "dat_spark", "stream", "--model", model_path, *flags]
        command += ["--output=out", "--checkpoint=checkpoint", "--no-tracking"]
        return running([*command, "--settle-seconds=0", "--interval-seconds=0.2"], tmp_path / "log")

    return start


def column(folder, table, name):
    path = folder / "out" / table
    if not DeltaTable.is_deltatable(str(path)):
        return []
    return sorted(DeltaTable(path).to_pyarrow_table(columns=[name])[name].to_pylist())


def test_kills_at_random_moments_lose_and_repeat_nothing(stream, tmp_path):
    draw, landing, pending = random.Random(0), tmp_path / "in", tmp_path / "out/_stream/pending"
    landing.mkdir()
    ids = [[f"{file}-{line}" for line in range(50)] for file in range(KILLS)]

    def commits():
        return len(list(tmp_path.glob("out/*/_delta_log/*.json")))

    for number, own in enumerate(ids):
        (landing / f"{number}.jsonl").write_text(json_lines(own) + f"bad line of {number}\n")
        if number % 4 == 3:
            shutil.copy(landing / "1.jsonl", landing / f"again-{number}.jsonl")
            shutil.rmtree(tmp_path / "checkpoint", ignore_errors=True)
        known, before = set(pending.glob("*")), commits()
        # A kill while Spark starts tests nothing, so each comes soon after a step of the work.
        steps = draw.randrange(4)
        with stream("--input=in", "--max-files-per-batch=2") as job:
            wait_until(
                lambda: (
                    (commits() >= before + steps if steps else set(pending.glob("*")) - known)  # noqa: B023
                    or job.poll() is not None
                )
            )
            time.sleep(draw.uniform(0, 1.5))
            assert job.poll() is None, (tmp_path / "log").read_text()[-2000:]
            kill_tree(job)
        found = column(tmp_path, "sentences", "document_id")
        assert len(found) == len(set(found))

    with stream("--input=in", "--once") as job:
        assert job.wait() == 0, (tmp_path / "log").read_text()[-2000:]
    assert column(tmp_path, "sentences", "document_id") == sorted(i for own in ids for i in own)
    assert column(tmp_path, "rejected", "place") == [51] * KILLS
    assert sum(column(tmp_path, "files", "read")) == 51 * KILLS


def test_kafka_through_a_broker_restart_a_stop_and_a_lost_checkpoint(stream, tmp_path):
    broker, ids = Broker(tmp_path), [f"{number:03}" for number in range(300)]
    flags = (f"--input=kafka://{broker.address}/pages", "--max-records-per-batch=120")

    def has(job, count):
        assert job.poll() is None, (tmp_path / "log").read_text()[-2000:]
        return sum(column(tmp_path, "files", "accepted")) >= count

    with broker.started() as first:
        broker.send("pages", [*json_lines(ids[:100]).splitlines(), "{bad", b"\xff"])
        with stream(*flags) as job:
            wait_until(lambda: has(job, 100))
            first.terminate()
            first.wait()
            with broker.started():
                broker.send("pages", json_lines(ids[100:200]).splitlines())
                wait_until(lambda: has(job, 200))
                job.terminate()
                assert job.wait() == 0

                shutil.rmtree(tmp_path / "checkpoint")
                broker.send("pages", json_lines(ids[200:]).splitlines())
                with stream(*flags, "--once") as again:
                    assert again.wait() == 0, (tmp_path / "log").read_text()[-2000:]
    assert column(tmp_path, "sentences", "document_id") == ids
    assert len(column(tmp_path, "rejected", "reason")) == 2
