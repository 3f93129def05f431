import re
import shutil
import socket

import pytest
from mlflow.entities.model_registry import ModelVersionSearch
from mlflow.environment_variables import MLFLOW_HTTP_REQUEST_TIMEOUT
from mlflow.store.entities import PagedList
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore

import dat_spark
from dat_spark.errors import ConfigError, ModelError, SetupError
from dat_spark.tracking import registry
from dat_spark.tracking.client import connect
from dat_spark.tracking.pyfunc import log_model
from dat_spark.tracking.registry import Alias, register_model
from dat_spark.tracking.runs import Run


@pytest.fixture(scope="module")
def store(tmp_path_factory, empty_store):
    """The tests share it, and use different names."""
    folder = tmp_path_factory.mktemp("store")
    shutil.copy(empty_store, folder / "mlflow.db")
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


def test_making_a_version_may_take_as_long_as_mlflow_allows(models, monkeypatch):
    create, timeouts = SqlAlchemyStore.create_model_version, []

    def timed(*arguments, **keywords):
        timeouts.append(MLFLOW_HTTP_REQUEST_TIMEOUT.get())
        return create(*arguments, **keywords)

    monkeypatch.setattr(SqlAlchemyStore, "create_model_version", timed)
    assert registered(models[:1], "large") == [1]
    assert timeouts == [MLFLOW_HTTP_REQUEST_TIMEOUT.default]


@pytest.mark.versions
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


def test_the_past_versions_that_release_1_listed_are_read(models):
    registered(models[:1], "old")
    client = connect()
    for _ in range(2):
        client.create_model_version("old", client.get_model_version("old", "1").source)
    client.set_registered_model_alias("old", "live", "3")
    client.set_registered_model_tag("old", "dat_spark.history.live", "[2, 1, 3]")
    assert [Alias("old", "live").roll_back() for _ in range(2)] == [1, 2]


@pytest.fixture
def _unity_catalog_rules(monkeypatch):
    """The real local registry, held to the limits that Unity Catalog's client and manual state."""
    search = SqlAlchemyStore.search_model_versions

    def one_at_a_time(store, filter_string, max_results, order_by, page_token):
        assert re.fullmatch(r"name = '[^']+'", filter_string)
        assert not order_by
        page = search(store, filter_string, 1, None, page_token)
        return PagedList([ModelVersionSearch(v.name, v.version, 0) for v in page], page.token)

    def checked(method):
        def set_tag(store, *arguments):
            assert not set(arguments[-1].key) & set(".,-=/:")
            assert len(arguments[-1].value) <= 256
            return method(store, *arguments)

        return set_tag

    monkeypatch.setattr(registry, "is_unity_catalog", lambda: True)
    monkeypatch.setattr(SqlAlchemyStore, "search_model_versions", one_at_a_time)
    for name in ("set_registered_model_tag", "set_model_version_tag"):
        monkeypatch.setattr(SqlAlchemyStore, name, checked(getattr(SqlAlchemyStore, name)))


@pytest.mark.usefixtures("_unity_catalog_rules")
def test_register_promote_and_roll_back_keep_to_unity_catalogs_rules(models):
    alias = Alias("main.nlp.genes", "blue-green")
    assert registered([*models[:2], models[0]], alias.model) == [1, 2, 1]
    alias._remember([1000] * 99)
    alias.promote(1)
    alias.promote(2, {"score": "61.5", "reason": "it is better " * 30})
    version = connect().get_model_version(alias.model, "2")
    assert version.tags["score"] == "61.5"
    assert version.description.startswith("Promoted to @blue-green (score: 61.5; reason: it is")
    assert alias.roll_back() == 1
    assert dat_spark.load(str(alias)).id == models[0].id
