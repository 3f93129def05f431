from pathlib import Path

import pyarrow as pa
import pytest

from dat_spark.errors import OutputError
from dat_spark.io.location import Location
from dat_spark.io.stored import Format
from tests.services.stores import contents

MODEL = Format("model", 1)
OLD, NEW = {"a": pa.table({"n": [1]}), "b": pa.table({"n": [2]})}, {"a": pa.table({"n": [3]})}


def test_a_stored_folder_is_replaced_whole(store):
    MODEL.require_free(store, overwrite=False)
    MODEL.save(store, {}, OLD)
    with pytest.raises(OutputError, match="exists already"):
        MODEL.save(store, {}, NEW)
    MODEL.save(store, {"new": True}, NEW, overwrite=True)
    assert (MODEL.load(store).tables, len(contents(store))) == (NEW, 2)


@pytest.mark.parametrize("stranger", ["manifest.json", "notes.txt", ".git/HEAD", "another kind"])
def test_only_a_folder_of_the_same_kind_is_replaced(stranger, store):
    if stranger == "another kind":
        Format("profile", 1).save(store, {}, OLD)
    else:
        MODEL.save(store, {}, OLD)
        (store / stranger).write_bytes(b'{"name": "my web app"}')
    before = contents(store)
    with pytest.raises(OutputError, match="not replaced"):
        MODEL.save(store, {}, NEW, overwrite=True)
    assert contents(store) == before


def test_a_write_that_dies_at_any_step_leaves_the_old_or_the_new(store, monkeypatch):
    """After the fatal step no request is served, as when the process has been killed."""
    steps_left = 0

    def mortal(method):
        def call(*arguments):
            nonlocal steps_left
            steps_left -= 1
            if steps_left < 0:
                raise KeyboardInterrupt
            return method(*arguments)

        return call

    found = []
    for steps in range(100):
        MODEL.save(store, {}, OLD, overwrite=True)
        assert len(contents(store)) == 3
        steps_left = steps
        with monkeypatch.context() as patch:
            for name in ("write_bytes", "copy_to", "remove"):
                patch.setattr(Location, name, mortal(getattr(Location, name)))
            try:
                MODEL.save(store, {}, NEW, overwrite=True)
                break
            except KeyboardInterrupt:
                found.append(MODEL.load(store).tables)
    assert found[0] == OLD
    assert all(tables in (OLD, NEW) for tables in found)
    assert MODEL.load(store).tables == NEW


@pytest.mark.parametrize("name", ["model", "m" * 200], ids=["short", "long"])
def test_a_folder_that_a_killed_job_moved_away_is_put_back(name, tmp_path, monkeypatch):
    MODEL.save(tmp_path / name, {}, OLD)
    rename, replace = Path.rename, Path.replace

    def unless_into_place(move):
        def call(source, target):
            if Path(target) == tmp_path / name:
                raise KeyboardInterrupt
            return move(source, target)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", unless_into_place(rename))
        patch.setattr(Path, "replace", unless_into_place(replace))
        with pytest.raises(KeyboardInterrupt):
            MODEL.save(tmp_path / name, {}, NEW, overwrite=True)
    assert not (tmp_path / name).exists()
    MODEL.require_free(tmp_path / name, overwrite=True)
    assert MODEL.load(tmp_path / name).tables == OLD
