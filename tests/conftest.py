import gc
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import dat_spark
from dat_spark.synthetic import synthetic_corpus
from tests.services.stores import s3_variables, store  # noqa: F401

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

os.environ["MLFLOW_DISABLE_TELEMETRY"] = os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ.update(MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR="0", MLFLOW_HTTP_REQUEST_BACKOFF_JITTER="0")
# The tests' jobs are too short to repay an optimising compiler, or the code that Spark generates.
JAVA_OPTIONS = [
    *("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"),
    "-Dspark.sql.codegen.wholeStage=false",
    "-Dspark.sql.codegen.factoryMode=NO_CODEGEN",
    "-Dspark.sql.adaptive.enabled=false",
]
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("JAVA_TOOL_OPTIONS", " ".join(JAVA_OPTIONS))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker runs all that needs the tests' Spark, so that it starts once."""
    # The libraries that the tests have imported last to the end, so no collection need visit them.
    gc.freeze()
    for item in items:
        needs_spark = "spark" in item.fixturenames or "[spark" in item.name
        item.add_marker(pytest.mark.xdist_group("spark" if needs_spark else item.module.__name__))


@pytest.fixture(scope="session")
def shared():
    """The folder of real corpora and exact cases."""
    if "DAT_SHARED" not in os.environ:
        pytest.skip("DAT_SHARED does not name the folder of real data")
    return Path(os.environ["DAT_SHARED"])


@pytest.fixture(scope="session")
def spark():
    from dat_spark.spark.session import start_session

    session = start_session("tests", "local[2]", ["delta"])
    yield session
    session.stop()


@pytest.fixture(scope="session")
def source():
    return synthetic_corpus("source", 600)


@pytest.fixture(scope="session")
def target():
    return synthetic_corpus("target", 600)


@pytest.fixture(scope="session")
def model(source, target):
    return dat_spark.learn(source, target, method="paper", top_k="all")


@pytest.fixture(scope="session")
def unchanged():
    """A model that rewrites nothing."""
    return dat_spark.learn(None, [["Hello"]], method="none")


@pytest.fixture(scope="session")
def model_path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model"
    model.save(path)
    return path


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """MLflow takes seconds to lay out a database, so each test gets a copy of one."""
    from mlflow import MlflowClient

    path = tmp_path_factory.mktemp("store") / "mlflow.db"
    MlflowClient(f"sqlite:///{path}").search_registered_models()
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("delete from experiments")  # It names the folder in which it was made.
    return path


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd, empty_store, request):
    """Runs a command in this process, in `tmp_path`, on the tests' Spark if it needs one."""
    from dat_spark.cli.main import main

    if "spark" not in request.fixturenames:
        # A small job would otherwise use the session that an earlier test left running.
        monkeypatch.setattr("dat_spark.workflows.runtime.engine._has_spark", lambda: False)
    monkeypatch.chdir(tmp_path)
    shutil.copy(empty_store, tmp_path / "mlflow.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")

    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return subprocess.CompletedProcess(arguments, stop.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def program(tmp_path):
    """Runs a command as a user would: in a process of its own, in `tmp_path`."""

    def run(*arguments, stdin="", **variables):
        return subprocess.run(
            [sys.executable, "-m", "dat_spark", *map(str, arguments)],
            input=stdin,
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=os.environ | variables,
            timeout=300,
            check=False,
        )

    return run


@pytest.fixture(scope="session")
def english():
    """A real spaCy pipeline."""
    return pytest.importorskip("en_core_web_sm").load()


@pytest.fixture(scope="session")
def distilbert():
    """The name of a real transformer, which is downloaded once."""
    from dat_spark.errors import ModelError
    from dat_spark.frozen.hugging_face import pinned

    pytest.importorskip("transformers")
    try:
        return pinned("dslim/distilbert-NER")[0]
    except ModelError:
        if "DAT_SHARED" in os.environ:
            raise
        pytest.skip("the model hub can't be reached")
