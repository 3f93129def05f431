"""Real pretrained models, and small transformers of the families whose tokenisers are odd."""

import pickle
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import pyarrow as pa
import pytest

import dat_spark
from dat_spark._util.garbage import collection_paused
from dat_spark.errors import DatSparkWarning, SetupError
from dat_spark.frozen.onnx_graph import quantised
from dat_spark.frozen.specs import as_tagger, load_tagger
from tests.frozen.small_models import TEXTS, WORDS, save_transformer


def entities_of(model, tagger):
    rows = dat_spark.tag(model, pa.table({"id": ["0", "1"], "text": TEXTS}), tagger).to_pylist()
    return [(int(row["document_id"]), entity) for row in rows for entity in row["entities"]]


@pytest.fixture(scope="module")
def keeps_text(model):
    return model.controlled(never=sorted(set(model.table["target"].to_pylist())))


def test_spacy_gives_its_own_entities_on_raw_text(english, keeps_text):
    expected = {
        (number, entity.start_char, entity.end_char, entity.label_)
        for number, document in enumerate(english.pipe(TEXTS))
        for entity in document.ents
    }
    found = entities_of(keeps_text, english)
    assert {(number, e["start"], e["end"], e["label"]) for number, e in found} == expected
    assert len(expected) > 5
    assert all(0 < entity["confidence"] <= 1 for _, entity in found)


def test_spacys_marginals_come_with_its_own_labels(english):
    tagger, sentences = as_tagger(english), [text.split() for text in TEXTS] + [["Oslo"], WORDS]
    answers = tagger.answers(sentences)
    assert [answer.labels for answer in answers] == tagger(sentences)
    for words, answer in zip(sentences, answers, strict=True):
        for place in range(len(words)):
            over = [p for span, p in answer.probabilities.items() if span.start <= place < span.end]
            assert sum(over) < 1.001


def test_spacy_keeps_no_activations_of_the_text_that_it_has_read(english):
    tagger, sentences = as_tagger(english), [WORDS] * (2_000 // len(WORDS))
    tagger.answers(sentences)
    with collection_paused():
        tracemalloc.start()
        tagger.answers(sentences)
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert kept < peak / 10


def test_spacy_parses_only_if_asked(english, model):
    assert "predicted_heads" in dat_spark.tag(model, [WORDS], "en_core_web_sm").column_names
    assert "predicted_heads" not in dat_spark.tag(model, [WORDS], "en_core_web_sm#ner").column_names


def test_a_transformer_reads_sub_words_long_sentences_and_text(distilbert, keeps_text):
    short, long = load_tagger(distilbert)([WORDS, WORDS * 60])
    assert short[:2] + short[3:] == ["B-PER", "I-PER", "O", "O", "B-LOC", "O"]
    assert long[5::7].count("B-LOC") > 50
    found = {(entity["text"], entity["label"]) for _, entity in entities_of(keeps_text, distilbert)}
    assert {("Barack Obama", "PER"), ("Reuters", "ORG")} <= found


@pytest.fixture(scope="module", params=["GPT2", "XLNet", "Bertweet", "Bert"])
def small_transformer(request, tmp_path_factory):
    # With this seed, each family's random weights find some entity.
    save_transformer(request.param, folder := tmp_path_factory.mktemp(request.param), seed=1)
    return folder


def test_each_family_labels_every_word_whatever_its_batch(small_transformer, keeps_text):
    tagger = load_tagger(str(small_transformer))
    short, long = tagger([WORDS, WORDS * 20])
    assert (len(long), [short]) == (140, tagger([WORDS]))
    assert (found := list(entities_of(keeps_text, tagger)))
    assert all(TEXTS[n][e["start"] : e["end"]] == e["text"] for n, e in found)


@pytest.mark.parametrize("small_transformer", ["Bert"], indirect=True)
def test_a_loaded_transformer_is_a_tagger(small_transformer):
    import transformers

    pipeline = transformers.pipeline("token-classification", str(small_transformer))
    expected = load_tagger(str(small_transformer))([WORDS])
    for given in (pipeline, pipeline.model, (pipeline.model, pipeline.tokenizer)):
        assert as_tagger(given)([WORDS]) == expected


@pytest.mark.parametrize("small_transformer", ["Bert"], indirect=True)
def test_onnx_agrees_and_travels_without_torch(small_transformer, tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    original, exported, int8 = (
        load_tagger(f"{kind}:{small_transformer}") for kind in ("hf", "onnx", "onnx-int8")
    )
    sentences = [WORDS, *(text.split() for text in TEXTS)]
    assert exported(sentences) == original(sentences)
    [alone], [together, *_] = int8.answers([WORDS]), int8.answers(sentences)
    assert alone.probabilities == pytest.approx(together.probabilities, abs=1e-3)
    assert int8.checked_on(lambda: sentences) is int8

    worker = (
        "import pickle, sys; sys.modules.update(torch=None, transformers=None);"
        f"print(pickle.load(sys.stdin.buffer)([{WORDS!r}]))"
    )
    done = subprocess.run(
        [sys.executable, "-c", worker], input=pickle.dumps(int8), capture_output=True, check=True
    )
    assert done.stdout.decode().strip() == str([alone.labels])

    def spoiled(graph, bits):
        """It finds nothing. Other random weights might by chance be as good as the original's."""
        return quantised(replace(graph, weights={n: 0 * w for n, w in graph.weights.items()}), bits)

    monkeypatch.setattr("dat_spark.frozen.onnx.quantised", spoiled)
    next(tmp_path.rglob("int?.npz")).unlink()
    # A file that was cut short is made again.
    whole = (cached := next(tmp_path.rglob("float.npz"))).read_bytes()
    cached.write_bytes(whole[: len(whole) // 2])
    dat_spark.frozen.adapter._loaded.cache_clear()
    with pytest.warns(DatSparkWarning, match="in int8, .* runs in float"):
        checked = load_tagger(f"onnx-int8:{small_transformer}").checked_on(lambda: sentences * 20)
    assert checked(sentences) == original(sentences)

    # Only a sound export that has passed on enough text is spared the next text's check.
    assert not list(tmp_path.rglob("passed-*"))
    monkeypatch.setattr(type(int8), "_loss", lambda *_: 0.0)
    assert int8.checked_on(lambda: sentences * 99) is int8
    assert int8.checked_on(pytest.fail) is int8

    monkeypatch.setenv("XDG_CACHE_HOME", str(next(tmp_path.rglob("float.npz"))))
    with pytest.raises(SetupError, match="XDG_CACHE_HOME"):
        load_tagger(f"onnx:{small_transformer}")
