import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from dat_spark.errors import OutputError
from dat_spark.io import lease
from dat_spark.io.lease import leased

remote = pytest.mark.parametrize(
    "store", ["memory", pytest.param("s3", marks=pytest.mark.slow)], indirect=True
)


@pytest.fixture(autouse=True)
def _quick_polls(monkeypatch):
    monkeypatch.setattr(lease, "_POLL_SECONDS", 0.01)


def test_a_living_holder_turns_a_second_job_away(store, monkeypatch):
    monkeypatch.setattr(lease, "_RENEWALS_AN_EXPIRY", 600)
    with leased(store), pytest.raises(OutputError, match="in use"), leased(store, wait=False):
        pass
    with leased(store, wait=False) as confirm:
        confirm()
    assert len(store.walk()) <= 1


@pytest.mark.parametrize(
    "store", ["local", pytest.param("s3", marks=pytest.mark.slow)], indirect=True
)
def test_writers_that_start_together_take_turns(store):
    (store / "count").write_bytes(b"0")
    start = threading.Barrier(4)

    def add_one(_):
        start.wait()
        with leased(store):
            count = int((store / "count").read_bytes())
            time.sleep(0.02)
            (store / "count").write_bytes(b"%d" % (count + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(12)))
    assert (store / "count").read_bytes() == b"12"


@remote
def test_a_stalled_holder_is_replaced_and_can_commit_no_more(store, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.1)
    monkeypatch.setattr(lease._Lease, "_keep_renewing", lambda _: None)
    with leased(store) as confirm_stalled, leased(store, wait=False) as confirm_next:
        for _ in range(3):
            with pytest.raises(OutputError, match="another took over"):
                confirm_stalled()
            confirm_next()


@remote
def test_a_write_whose_answer_is_lost_still_takes_the_lease(store, monkeypatch):
    real = lease.file_system

    class Forgetful:
        def __init__(self, inner):
            self.inner, self.exists = inner, inner.exists

        def pipe_file(self, *arguments, **options):
            self.inner.pipe_file(*arguments, **options)
            raise TimeoutError

    monkeypatch.setattr(lease, "file_system", lambda uri: (Forgetful(real(uri)[0]), real(uri)[1]))
    with leased(store, wait=False) as confirm:
        confirm()
    assert [entry.location.read_bytes() for entry in store.walk()] == [b"free"]
