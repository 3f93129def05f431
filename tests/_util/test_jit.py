import subprocess
import sys

import pytest

pytestmark = pytest.mark.versions

KERNEL = """
from dat_spark._util.jit import jit

@jit
def total(values):
    return values[0] + values[1] + {}
"""
HELPER = """
import dat_spark
dat_spark.__version__ = "{0}.0"
from dat_spark._util.jit import jit

@jit
def extra():
    return {0}
"""
# With "interrupted", a second worker runs just before the first puts its machine code in place.
WORKER = """
import subprocess, sys
import numpy as np
from kernel import total

def run_another(event, arguments):
    if event == "os.rename" and arguments[1].endswith(".nbc"):
        subprocess.run([sys.executable, __file__, sys.argv[1]], check=True)

if "interrupted" in sys.argv:
    sys.addaudithook(run_another)
print(total(np.array([-1, -2], sys.argv[1])), "loaded" if total.stats.cache_hits else "compiled")
"""


@pytest.fixture
def worker(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL.format(0))
    (tmp_path / "worker.py").write_text(WORKER)

    def run(*arguments):
        command = [sys.executable, "-B", tmp_path / "worker.py", *arguments]
        return subprocess.check_output(command, text=True).splitlines()

    return run


def test_each_signature_is_compiled_once(worker):
    lines = [line for dtype in ("float64", "int64") * 2 for line in worker(dtype)]
    assert lines == ["-3.0 compiled", "-3 compiled", "-3.0 loaded", "-3 loaded"]


@pytest.mark.parametrize("earlier", ["int32", "float64", "int64"])
def test_workers_that_start_together_after_an_upgrade_load_no_old_code(worker, tmp_path, earlier):
    worker(earlier)
    (tmp_path / "kernel.py").write_text(KERNEL.format(10))
    answers = [line.split()[0] for line in worker("int64", "interrupted")]
    assert answers == ["7", "7"]


def test_an_upgrade_that_changes_only_a_called_function_is_compiled_anew(worker, tmp_path):
    (tmp_path / "kernel.py").write_text("from helper import extra" + KERNEL.format("extra()"))
    for release in (1, 2):
        (tmp_path / "helper.py").write_text(HELPER.format(release))
        assert worker("int64") == [f"{release - 3} compiled"]
