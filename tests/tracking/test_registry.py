import shutil
import socket

import pytest

import dat_spark
from dat_spark.errors import ConfigError, ModelError, SetupError
from dat_spark.tracking.client import connect
from dat_spark.tracking.pyfunc import log_model
from dat_spark.tracking.registry import Alias, register_model
from dat_spark.tracking.runs import Run


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Making a database takes seconds, so the tests share one and use different names."""
    folder = tmp_path_factory.mktemp("store")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/mlflow.db")
        Run.start("first")
    return folder


@pytest.fixture(autouse=True)
def _in_store(store, cli, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{store}/mlflow.db")


@pytest.fixture(scope="module")
def models(model):
    return [model.controlled(force={"liver": word}) for word in ("gut", "eye", "wing")]


def registered(models, name):
    return [register_model(model, name, Run.start("register")) for model in models]


def test_every_kind_of_location_opens_the_same_model(models):
    run = Run.start("learn")
    log_model(run, models[0])
    Alias("found", "live").promote(register_model(models[0], "found", run))
    folder = connect().download_artifacts(run.id, "model")
    for location in (f"runs:/{run.id}/model", "models:/found/1", "models:/found@live", folder):
        assert dat_spark.load(location).id == models[0].id
        assert dat_spark.load(location) is dat_spark.load(location)


def test_a_folder_is_read_again_when_it_changes(models, tmp_path):
    for model in models:
        model.save(tmp_path / "model", overwrite=True)
        assert dat_spark.load(tmp_path / "model").id == model.id
    (tmp_path / "model/table.parquet").write_bytes(b"cut")
    with pytest.raises(ModelError, match="damaged"):
        dat_spark.load(tmp_path / "model")


def test_each_rollback_goes_one_step_back(models):
    alias = Alias("steps", "live")
    assert registered([*models, models[0]], "steps") == [1, 2, 3, 1]
    for version in (2, 1, 3, 3):
        alias.promote(version)
    assert dat_spark.load(str(alias)).id == models[2].id
    assert [alias.roll_back(), alias.roll_back()] == [1, 2]
    assert dat_spark.load(str(alias)).id == models[1].id
    with pytest.raises(ModelError, match="is version 2, and has no earlier one"):
        alias.roll_back()

    alias.promote(1)
    connect().set_registered_model_alias("steps", "live", "3")
    connect().delete_model_version("steps", "1")
    assert alias.roll_back() == 2


def test_a_model_that_does_not_load_is_not_registered(models, store):
    run = Run.start("learn")
    log_model(run, models[0])
    with pytest.raises(ModelError, match="does not answer as"):
        register_model(models[1], "broken", run)
    shutil.rmtree(next(store.rglob(f"{run.id}/artifacts/model/artifacts/translation")))
    with pytest.raises(ModelError, match="does not load"):
        register_model(models[0], "broken", run)
    assert not connect().search_registered_models("name = 'broken'")


@pytest.mark.parametrize(
    ("location", "error"),
    [
        ("models:/nothing@live", ModelError),
        ("models:/nothing/1", ModelError),
        ("runs:/0123/model", ModelError),
        ("models:/nothing", ConfigError),
        ("models:/nothing@latest", ConfigError),
    ],
)
def test_a_wrong_location_is_named(location, error):
    with pytest.raises(error, match=r"nothing|0123|latest"):
        dat_spark.load(location)


def test_a_server_that_is_down_is_not_a_missing_model(monkeypatch):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{held.getsockname()[1]}")
        with pytest.raises(SetupError, match=r"MLflow at http://127\.0\.0\.1"):
            dat_spark.load("models:/genes@live")


def test_commands_register_and_roll_back(cli, models):
    for model in models[:2]:
        model.save("model", overwrite=True)
        assert cli("register", "--model", "model", "--name", "typed@live").returncode == 0
    assert models[1].id in cli("inspect", "--model", "models:/typed@live").stdout
    assert "to version: 1" in cli("rollback", "--name", "typed@live").stderr
    assert models[0].id in cli("inspect", "--model", "models:/typed@live").stdout
    assert cli("rollback", "--name", "typed@live").returncode == ModelError.exit_code
    untracked = cli("register", "--model", "model", "--name", "typed", "--no-tracking")
    assert untracked.returncode == SetupError.exit_code
