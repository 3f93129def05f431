import json
import shutil

import pyarrow as pa
import pytest

import dat_spark
from dat_spark.errors import ConfigError, InputError, ModelError, OutputError


def test_lists_and_arrow_arrays_come_back_as_they_came(model, target):
    sentences = target["tokens"].to_pylist()[:50]
    expected = model.translate(sentences)
    assert expected != sentences
    assert list(map(len, expected)) == list(map(len, sentences))
    for kind in (pa.list_(pa.string()), pa.large_list(pa.large_string())):
        array = pa.array([["x"], *sentences, None, []], kind)[1:]
        assert model.translate(array) == pa.array([*expected, None, []], kind)
    assert model.translate(target["tokens"][:50]).to_pylist() == expected
    assert model.translate([]) == []


@pytest.mark.parametrize("sentences", [["not split"], [["a", None]], [[1, 2]]])
def test_what_is_not_a_list_of_words_is_refused(model, sentences):
    with pytest.raises(InputError):
        model.translate(sentences)


def test_a_saved_model_is_the_same_model(model, model_path, target):
    loaded = dat_spark.load(model_path)
    assert (loaded.id, loaded.settings, loaded.table) == (model.id, model.settings, model.table)
    assert loaded.translate(target["tokens"]) == model.translate(target["tokens"])


def test_saving_replaces_only_a_model_and_only_when_asked(model, tmp_path):
    model.save(tmp_path / "model")
    with pytest.raises(OutputError, match="exists already"):
        model.save(tmp_path / "model")
    model.save(tmp_path / "model", overwrite=True)
    with pytest.raises(OutputError, match="is not a translation model"):
        model.save(tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "table.parquet").write_bytes(b"PAR1"), "checksum of table"),
        (lambda folder: (folder / "bigrams.parquet").unlink(), "bigrams.parquet is missing"),
        (lambda folder: (folder / "manifest.json").write_text("{"), "manifest.json is damaged"),
        (lambda folder: edit_manifest(folder, details={}), "checksum does not match"),
        (lambda folder: edit_manifest(folder, format_version=99), "version 99, newer"),
        (shutil.rmtree, "no translation model here"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(damage, cause, model_path, tmp_path):
    folder = shutil.copytree(model_path, tmp_path / "model")
    damage(folder)
    with pytest.raises(ModelError, match=cause):
        dat_spark.load(folder)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"top_k": 0}, "top_k is 0"), ({"method": "best"}, "'paper'"), ({"bean": 2}, "not a setting")],
)
def test_bad_settings_are_named(source, target, settings, cause):
    with pytest.raises(ConfigError, match=cause):
        dat_spark.learn(source, target, **settings)
