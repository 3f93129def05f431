import json
import socket
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement

from dat_spark.errors import SetupError
from dat_spark.spark import health
from dat_spark.spark.session import require_java, require_listening
from tests.test_layers import PACKAGE, imports_of


@pytest.fixture
def dead_address():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.versions
def test_a_sound_machine_passes(cli, spark):
    result = cli("doctor", "--json")
    assert result.returncode == 0, result.stderr
    assert {"Java", "master", "Delta jars", "MLflow"} < set(json.loads(result.stdout)["checks"])


def test_each_fault_comes_with_its_remedy(cli, dead_address, monkeypatch, tmp_path):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@{dead_address}")
    (tmp_path / "file").touch()
    result = cli("doctor", "--output=file/below")
    assert result.returncode == 6
    for remedy in ("install Java 17", "mend MLFLOW_TRACKING_URI", "choose another folder"):
        assert remedy in result.stderr
    assert "hunter2" not in result.stderr


def test_an_old_java_is_named(monkeypatch, tmp_path):
    java = tmp_path / "bin/java"
    java.parent.mkdir()
    java.write_text("#!/bin/sh\necho 'openjdk version \"1.8.0_392\"' >&2\n")
    java.chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(SetupError, match="Java 8 is too old"):
        require_java()


def test_a_dead_master_is_named(dead_address):
    with pytest.raises(SetupError, match="nothing answers"):
        require_listening(f"spark://{dead_address}")


def test_an_mlflow_outage_costs_only_a_warning(
    cli, dead_address, model_path, monkeypatch, tmp_path
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@{dead_address}")
    (tmp_path / "a.tok").write_text("a b\n")
    result = cli(
        "translate", "--model", model_path, "--input=a.tok", "--output=b.txt", "--in-process"
    )
    assert (result.returncode, (tmp_path / "b.txt").read_text()) == (0, "a b\n")
    assert result.stderr.count("MLflow failed") == 1
    assert "hunter2" not in result.stderr


def test_the_executors_packages_are_checked(spark, monkeypatch):
    wanted = ["scipy>=1", "pyarrow<2", "not-installed", "typer<0.1"]
    monkeypatch.setattr(health, "_dependencies", lambda: list(map(Requirement, wanted)))
    with pytest.raises(SetupError, match=r"pip install 'pyarrow<2' 'not-installed'$"):
        health.check_cluster(spark)


def test_a_cluster_of_another_version_is_named(spark, monkeypatch):
    monkeypatch.setattr(health, "_installed_on_an_executor", lambda *_: {"pyspark": "3.4.1"})
    with pytest.raises(SetupError, match=r"the cluster runs Spark 3\.4\.1"):
        health.check_cluster(spark)


def test_workers_import_nothing_that_is_left_unchecked():
    layers = ("io", "corpus", "lm", "frozen", "adaptation", "evaluation", "divergence", "mixture")
    files = [file for layer in layers for file in (PACKAGE / layer).rglob("*.py")]
    imported = {top for file in files for top, *_ in imports_of(file)}
    owners = packages_distributions()
    needed = {owner.lower() for name in imported for owner in owners.get(name, [])}
    assert "fastwarc" in needed
    assert needed & health.DRIVER_ONLY == set()
