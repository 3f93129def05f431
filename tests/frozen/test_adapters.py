import pickle
import sys
import weakref

import pytest

import dat_spark
from dat_spark.errors import ConfigError, DatSparkWarning, ModelError, SetupError
from dat_spark.frozen.adapter import CALL_SENTENCES
from dat_spark.frozen.specs import load_tagger
from tests.frozen.small_models import save_udpipe


@pytest.mark.parametrize("spec", ["by_module:tag", "by_file.py:tag", "python:by_prefix:tag"])
def test_a_function_is_found_in_the_working_folder(spec, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    name = spec.split(":")[-2].removesuffix(".py")
    (tmp_path / f"{name}.py").write_text("tag = lambda s: [[w.upper() for w in x] for x in s]")
    assert pickle.loads(pickle.dumps(load_tagger(spec)))([["a"]]) == [["A"]]


@pytest.mark.parametrize(
    ("spec", "error", "cause"),
    [
        ("./nothing", ModelError, "no such tagger"),
        (".", ModelError, "is not a tagger"),
        ("no_such_module:tag", ModelError, "No module named"),
        ("math:pi", ModelError, "not a function"),
        ("missing.udpipe", ModelError, "no such UDPipe model"),
        ("a.udpipe#lemma", ConfigError, "upos, xpos"),
    ],
)
def test_a_wrong_spec_says_why(spec, error, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error, match=cause):
        load_tagger(spec)


@pytest.mark.parametrize(
    ("spec", "module", "extra"),
    [("some/model", "torch", "transformers"), ("en_core_web_sm", "spacy", "spacy")],
)
def test_a_missing_library_gets_the_install_command(spec, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SetupError, match=rf"pip install 'dat-spark\[{extra}\]'"):
        load_tagger(spec)


def test_udpipe_gives_trees(model, tmp_path):
    path, _ = save_udpipe(tmp_path)
    [row] = dat_spark.tag(model, [["dogs", "bark"]], f"{path}#xpos").to_pylist()
    assert row["predicted_labels"] == ["NNS", "VBP"]
    assert (row["predicted_heads"], row["predicted_relations"]) == ([2, 0], ["nsubj", "root"])


def test_the_cycles_that_a_frozen_model_leaves_are_freed_before_its_next_call(unchanged):
    class Activations:
        def __init__(self):
            self.itself = self

    alive, counts = weakref.WeakSet(), []

    def tagger(sentences):
        counts.append(len(alive))
        alive.add(Activations())
        return [["O"] * len(words) for words in sentences]

    dat_spark.tag(unchanged, [[f"word{n}"] for n in range(3 * CALL_SENTENCES)], tagger)
    assert counts[-2:] == [0, 0]


def test_spacy_labels_our_tokens(tmp_path):
    pipeline = pytest.importorskip("spacy").blank("en")
    pipeline.add_pipe("entity_ruler").add_patterns([{"label": "LOC", "pattern": "New York"}])
    pipeline.to_disk(tmp_path)
    assert load_tagger(str(tmp_path))([["isn't", "New", "York"]]) == [["O", "B-LOC", "I-LOC"]]


def test_spacy_parses_a_sentence_as_one_tree(model, tmp_path):
    pipeline = pytest.importorskip("spacy").blank("en")
    pipeline.add_pipe("parser").add_label("nsubj")
    pipeline.initialize()
    pipeline.to_disk(tmp_path)
    [row] = dat_spark.tag(model, [["dogs", "bark", ".", "So", "do", "I"]], tmp_path).to_pylist()
    assert row["predicted_heads"].count(0) == 1


def test_files_of_one_name_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for file in ("a/tagger.py", "b/tagger.py", "code.py"):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text(f"tag = lambda s: [[{file!r}] * len(x) for x in s]")
        assert load_tagger(f"{file}:tag")([["word"]]) == [[file]]


def test_numbered_labels_are_named_after_the_spec(model, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "numbers.py").write_text("tag = lambda s: [['LABEL_0', 'LABEL_1'] for _ in s]")
    spec, sentences = f"{tmp_path}/numbers.py:tag", [["met", "Ann"]]
    with pytest.warns(DatSparkWarning, match="LABEL_0.*no entities"):
        dat_spark.tag(model, sentences, spec)
    [[entity]] = dat_spark.tag(model, sentences, f"{spec}#O,B-PER")["entities"].to_pylist()
    assert (entity["label"], entity["text"]) == ("PER", "Ann")


@pytest.mark.parametrize("number", [-1, 2])
def test_a_label_number_that_has_no_name_is_refused(unchanged, number):
    def tagger(sentences):
        return [[number] * len(words) for words in sentences]

    tagger.label_names = ["O", "B-PER"]
    with pytest.raises(ModelError, match=f"the label {number}, though it has 2 label_names"):
        dat_spark.tag(unchanged, [["a"]], tagger)
