"""Real kills and restarts. The tables are read back by the independent `deltalake` package."""

import random
import shutil
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from dat_spark.io.location import Location
from tests.archives import json_lines
from tests.services.kafka import Broker
from tests.services.processes import kill_tree, running, wait_until
from tests.services.s3 import column_of, failing_proxy, variables

pytestmark = pytest.mark.slow

KILLS = 20
# The command, with a lease that expires sooner than in a minute.
MAIN = """
import sys
from dat_spark.cli.main import main
from dat_spark.io import lease
lease.EXPIRY_SECONDS = 15
main(sys.argv[1:])
"""


@pytest.fixture
def stream(model_path, tmp_path):
    def start(*flags, **environment):
        command = [sys.executable, "-c", MAIN, "stream", "--model", model_path]
        command += ["--output=out", "--checkpoint=checkpoint", "--no-tracking"]
        command += ["--settle-seconds=0", "--interval-seconds=0.2", *flags]
        return running(command, tmp_path / "log", **environment)

    return start


def column(folder, table, name):
    return column_of(Location.of(folder) / "out" / table, name)


@pytest.mark.parametrize("store", ["local", "s3"], indirect=True)
def test_kills_at_random_moments_lose_and_repeat_nothing(stream, store, model, tmp_path, request):
    """On S3 nothing is in a local folder, and the job's server fails one request in ten."""
    draw, faults, environment = random.Random(0), random.Random(1), {}
    ids = [[f"{file}-{line}" for line in range(50)] for file in range(KILLS)]
    model.save(store / "model")
    flags = [f"--{name}={store / name}" for name in ("model", "input", "checkpoint")]
    flags += [f"--output={store / 'out'}", "--master=local[1]", "--tagger=first.py:tag"]
    first = "def tag(rows):\n    return [['B-X'] + ['O'] * len(r[1:]) for r in rows]\n"
    (tmp_path / "first.py").write_text(first)

    def log():
        return (tmp_path / "log").read_text()[-2000:]

    def steps():
        """Write-ahead records and commits."""
        names = [entry.location.uri for entry in (store / "out").walk()]
        return {
            n for n in names if "/pending/" in n or ("/_delta_log/0" in n and n[-5:] == ".json")
        }

    with ExitStack() as servers:
        if not store.is_local:
            direct = request.getfixturevalue("s3_variables")["AWS_ENDPOINT_URL"]
            proxy = failing_proxy(direct, lambda *_: faults.random() < 0.1)
            environment = variables(servers.enter_context(proxy))
        for number, own in enumerate(ids):
            content = json_lines(own) + f"bad line of {number}\n"
            (store / f"input/{number}.jsonl").write_bytes(content.encode())
            if number % 4 == 3:
                (store / "input/1.jsonl").copy_to(store / f"input/again-{number}.jsonl")
                (store / "checkpoint").remove()
            # A kill while Spark starts tests nothing, so each comes soon after a step of the work.
            seen = steps()
            wanted = len(seen) + draw.randint(1, 6)
            with stream(*flags, "--max-files-per-batch=2", **environment) as job:
                is_drained = False
                while len(seen) < wanted and not is_drained:
                    assert job.poll() is None, log()
                    time.sleep(0.5)
                    if new := steps() - seen:
                        seen |= new
                        is_drained = len(column(store, "files", "file")) == (number + 1) * 5 // 4
                time.sleep(draw.uniform(0, 1.5))
                assert job.poll() is None, log()
                kill_tree(job)
            found = column(store, "sentences", "document_id")
            assert len(found) == len(set(found))
            print(f"kill {number}: {len(found)} rows, {len(column(store, 'files', 'file'))} files")

        with stream(*flags, "--once", **environment) as job:
            assert job.wait() == 0, log()
    assert column(store, "sentences", "document_id") == sorted(i for own in ids for i in own)
    assert column(store, "entities", "document_id") == column(store, "sentences", "document_id")
    assert sum(column(store, "names", "mentions")) == 50 * KILLS
    assert column(store, "rejected", "place") == [51] * KILLS
    assert sum(column(store, "files", "read")) == 51 * KILLS


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_two_streams_and_a_killed_holder_leave_each_row_once(stream, store, tmp_path):
    for name in "abc":
        (store / f"in/{name}.jsonl").write_bytes(json_lines(name).encode())
    flags = [f"--input={store}/in", f"--output={store}/out", "--max-files-per-batch=2"]
    flags += ["--master=local[1]"]

    def log():
        return (tmp_path / "log").read_text()[-2000:]

    with stream(*flags) as one, stream(*flags) as other:
        wait_until(lambda: one.poll() is not None or other.poll() is not None)
        assert {one.poll(), other.poll()} == {5, None}, log()
        assert "in use" in log()
        # The holder is killed between the tables of its first batch.
        wait_until(lambda: column(store, "sentences", "document_id"))
    assert column(store, "sentences", "document_id") == ["a", "b"]

    with stream(*flags, "--once") as one, stream(*flags, "--once") as other:
        assert sorted([one.wait(), other.wait()]) == [0, 5], log()
    assert column(store, "sentences", "document_id") == ["a", "b", "c"]
    assert column(store, "files", "read") == [1, 1, 1]


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_a_file_that_the_store_withholds_is_never_recorded_as_read(
    stream, store, s3_variables, tmp_path
):
    for name in "ab":
        (store / f"in/{name}.jsonl").write_bytes(json_lines(name).encode())

    def fails(method, path):
        return method == "GET" and path.endswith("/a.jsonl")

    with failing_proxy(s3_variables["AWS_ENDPOINT_URL"], fails) as proxy:
        environment = variables(proxy) | {"DAT_SPARK_STORAGE_ATTEMPTS": "2"}
        with stream(f"--input={store}/in", "--once", **environment) as job:
            assert job.wait() == 6, (tmp_path / "log").read_text()[-2000:]
    assert column(tmp_path, "files", "status") == ["read", "unavailable"]
    with stream(f"--input={store}/in", "--once") as job:
        assert job.wait() == 0, (tmp_path / "log").read_text()[-2000:]
    assert column(tmp_path, "sentences", "document_id") == ["a", "b"]
    assert column(tmp_path, "rejected", "reason") == []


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


def test_kafkas_options_odd_messages_and_a_remade_topic(model_path, tmp_path):
    """The steps share one process, so that Spark starts once."""
    script = """if True:
        import shutil, sys, pytest, dat_spark
        from pathlib import Path
        from dat_spark.errors import InputError
        from dat_spark.spark.session import start_session
        from tests.archives import json_lines
        from tests.services.kafka import Broker

        def drain(**properties):
            uri = f"kafka://{broker.address}/pages"
            dat_spark.stream(sys.argv[1], uri, "out", once=True, kafka_properties=properties)

        def send(ids, prefix=b"", **options):
            broker.send("pages", [prefix + json_lines([id]).encode() for id in ids], **options)

        start_session(master="local[2]", connectors=["delta", "kafka"])
        broker = Broker(Path.cwd())
        with broker.started():
            send("xy")
            drain(startingOffsets="latest")
            send("ab", prefix=bytes([0, 0, 0, 0, 7]))
            send("c", timestamp=1_700_000_000_000_000)
            drain(startingOffsets="latest")

            send("zzzzzz")
            broker.drop_messages("pages")
            send("d")
            with pytest.raises(InputError, match="failOnDataLoss"):
                drain()
            shutil.rmtree("out/_stream/checkpoint")
            with pytest.raises(InputError, match="failOnDataLoss"):
                drain()
            drain(failOnDataLoss="false")

            broker.remake("pages")
            send([f"e{number:02}" for number in range(30)], timestamp=1_000)
            drain(startingOffsets="latest")
            drain()
    """
    command = [sys.executable, "-c", script, model_path]
    with running(command, tmp_path / "log", PYTHONPATH=str(Path(__file__).parents[3])) as job:
        assert job.wait() == 0, (tmp_path / "log").read_text()[-3000:]
    expected = [*"abcd", *(f"e{number:02}" for number in range(30))]
    assert column(tmp_path, "sentences", "document_id") == expected
