import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import dat_spark

PACKAGE = Path(dat_spark.__file__).parent
KERNEL = "from dat_spark._util.jit import jit\n@jit\ndef twice(n):\n    return 2 * n\n"
JOB = "from dat_spark.kernel import twice; print(twice(2), sum(twice.stats.cache_hits.values()))"


def test_code_from_a_zip_is_compiled_once_for_all_jobs(tmp_path):
    def job(name, scratch="scratch"):
        """Spark puts the same zip in a new folder for each job."""
        archive = shutil.copy(tmp_path / "package.zip", tmp_path / name)
        (tmp_path / scratch).mkdir(exist_ok=True)
        variables = os.environ | {"PYTHONPATH": str(archive), "TMPDIR": str(tmp_path / scratch)}
        command = [sys.executable, "-c", JOB]
        return subprocess.check_output(command, env=variables, cwd=tmp_path, text=True).split()

    with zipfile.ZipFile(tmp_path / "package.zip", "w") as archive:
        archive.writestr("dat_spark/kernel.py", KERNEL)
        for file in PACKAGE.rglob("*.py"):
            archive.write(file, file.relative_to(PACKAGE.parent))
    assert job("first.zip") == ["4", "0"]
    next(tmp_path.glob("scratch/*/*/dat_spark/kernel.py")).unlink()
    assert job("second.zip") == ["4", "1"]

    open_to_all = tmp_path / f"other/dat_spark-code-{os.getuid()}"
    open_to_all.mkdir(parents=True)
    open_to_all.chmod(0o777)
    assert job("third.zip", "other")[0] == "4"
    assert not list(open_to_all.iterdir())
