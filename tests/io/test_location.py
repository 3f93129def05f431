import itertools
import pickle
import sys

import pytest

from dat_spark.errors import SetupError, StorageError
from dat_spark.io import stores
from dat_spark.io.location import Location
from tests.services.s3 import failing_proxy, variables
from tests.services.stores import contents


def names(entries, folder):
    return [entry.location.uri.removeprefix(f"{folder}/") for entry in entries]


def test_every_store_lists_reads_and_removes_alike(store):
    files = {"a [1].txt": b"one", "ab/.hidden": b"", "ab/c/d#?.txt": b"0123456789", "abc": b"x"}
    for name, content in files.items():
        (store / name).write_bytes(content)
    assert contents(store) == files
    assert names(store.children(), store) == ["a [1].txt", "ab", "abc"]
    assert names(store.glob("*/c/*.txt"), store) == ["ab/c/d#?.txt"]
    assert (store / "abc").children() == (store / "none").children() == (store / "a").walk() == []
    assert ((store / "ab").is_folder(), (store / "abc").is_file()) == (True, True)
    assert (store / "abc").entry().modified_ns > 1e18
    with pickle.loads(pickle.dumps(store / "ab/c/d#?.txt")).open() as file:
        file.seek(-4, 2)
        assert (file.read(2), file.read(), file.tell()) == (b"67", b"89", 10)
    with pytest.raises(FileNotFoundError):
        (store / "none").open()
    (store / "abc").copy_to(store / "copy")
    for name in ("ab", "a [1].txt", "none"):
        (store / name).remove()
    assert contents(store) == {"abc": b"x", "copy": b"x"}


def test_two_spellings_name_one_place(tmp_path):
    assert Location.of("S3A://bucket/a/") == Location.of("s3://bucket/a")
    assert Location.of(f"file://{tmp_path}/a/../b/") == Location.of(tmp_path / "b")
    assert not Location.of("s3://bucket/a").holds(Location.of("s3://bucket/ab"))


def test_a_missing_driver_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "adlfs", None)
    with pytest.raises(SetupError, match=r"dat-spark\[azure\]"):
        Location.of("abfs://container/a").exists()


@pytest.mark.parametrize(
    ("fault", "waits"), [(OSError(16, "Slow down"), 7), (PermissionError(), 0)]
)
def test_only_a_fault_that_may_pass_is_retried(fault, waits, monkeypatch):
    waited = []
    monkeypatch.setattr(stores.time, "sleep", waited.append)

    def request():
        raise fault

    with pytest.raises(StorageError, match="s3://a"):
        stores.retried(request, "s3://a")
    assert len(waited) == waits
    assert waited[:6] == sorted(waited[:6])


def test_a_bad_number_of_attempts_names_its_variable(monkeypatch):
    monkeypatch.setenv(stores.ATTEMPTS_VARIABLE, "many")
    with pytest.raises(SetupError, match=f"{stores.ATTEMPTS_VARIABLE} must be a whole number"):
        stores.retried(list, "s3://a")


@pytest.mark.slow
def test_a_run_of_503s_is_ridden_out_and_never_looks_like_a_missing_file(s3_variables, monkeypatch):
    answers = itertools.cycle([True, True, True, False])
    with failing_proxy(s3_variables["AWS_ENDPOINT_URL"], lambda *_: next(answers)) as endpoint:
        for name, value in variables(endpoint).items():
            monkeypatch.setenv(name, value)
        file = Location.of("s3://bucket/written-while-busy")
        file.write_bytes(b"whole")
        assert file.open().read() == b"whole"
        answers = itertools.repeat(True)
        monkeypatch.setenv(stores.ATTEMPTS_VARIABLE, "2")
        with pytest.raises(StorageError, match="tried 2 times"):
            file.exists()
