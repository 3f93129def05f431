"""Labels teach a user's own types from the hidden states of a frozen model or an encoder."""

import shlex
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dat_spark
from dat_spark.adaptation.parts.labelled import learning
from dat_spark.adaptation.parts.labelled.part import Reranker
from dat_spark.errors import ConfigError, DatSparkWarning
from dat_spark.frozen.protocol import Projection
from dat_spark.frozen.specs import load_tagger
from tests.english import capitals, english, entities_in, texts_of
from tests.frozen.small_models import save_transformer, small_encoder

SENTENCE = "It was Anna who asked about the station in Oslo .".split()
NAMES = [("Anna", "PER"), ("the station", "SITE"), ("Oslo", "LOC")]


def with_sites(sentences, seed):
    """A site has no capital and no rare word, and the frozen model never marks it."""
    rows = english(sentences, seed).to_pylist()
    for row in rows:
        for place in (n for n, word in enumerate(row["tokens"]) if word == "station"):
            row["labels"][place - 1 : place + 1] = ["B-SITE", "I-SITE"]
    return pa.Table.from_pylist(rows)


TARGET, LABELLED = with_sites(200, 5), with_sites(100, 6)


def learned(tagger=capitals, **options):
    options = {"labelled": LABELLED, "encoder": small_encoder()} | options
    return dat_spark.learn(None, TARGET, tagger=tagger, **options)


def found(model, tagger=None):
    return entities_in(dat_spark.tag(model, [SENTENCE], tagger))[0]


@pytest.fixture(scope="module")
def model():
    return learned()


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    save_transformer("Bert", folder := tmp_path_factory.mktemp("classifier"), always="O")
    return str(folder)


def test_the_probe_alone_finds_a_new_type(model):
    reranker = model.part(Reranker)
    alone = replace(reranker, trust={kind: [0, 0, 1] for kind in reranker.trust}, pool=None)
    assert found(model, capitals) == found(model.with_parts(alone), capitals) == NAMES
    assert reranker.trust["SITE"][2] > 0.3


def test_with_an_encoder_no_tagger_is_needed(tmp_path):
    learned(tagger=None, model=tmp_path / "model")
    assert found(tmp_path / "model") == NAMES


@pytest.mark.parametrize("runtime", ["hf", "onnx", "onnx-int8"])
def test_a_transformer_gives_its_own_vectors_in_the_pass_that_gives_its_answers(
    classifier, runtime, monkeypatch
):
    model = learned(spec := f"{runtime}:{classifier}", encoder=None)
    assert (model.encoders, model.part(Reranker).probe.source) == ([], model.frozen[0])
    assert found(model) == NAMES

    adapter, read = type(load_tagger(spec)), []
    answers = adapter.text_answers
    monkeypatch.setattr(adapter, "text_answers", lambda *a: read.extend(a[1]) or answers(*a))
    entities = dat_spark.pipeline(model)(text := " ".join(SENTENCE))
    assert [(entity["text"], entity["label"]) for entity in entities] == NAMES
    assert read.count(text) == 1


def test_every_runtime_gives_the_same_vectors():
    def vectors(runtime):
        encoder = load_tagger(f"{runtime}:{small_encoder()}#encoder")
        return replace(encoder, projection=Projection()).answers([SENTENCE])[0].vectors

    assert vectors("hf").shape == (len(SENTENCE), 3 * 128)
    np.testing.assert_allclose(vectors("onnx"), vectors("hf"), atol=1e-4)
    np.testing.assert_allclose(vectors("onnx-int8"), vectors("hf"), atol=0.1)


@settings(max_examples=10)
@given(st.lists(st.text("Anna the station.\n\U0001f600 ", max_size=40), min_size=1, max_size=4))
def test_an_answer_does_not_depend_on_its_batch(model, texts):
    def spans(entities):
        return [(entity["start"], entity["end"], entity["label"]) for entity in entities]

    find = dat_spark.pipeline(model, capitals)
    assert list(map(spans, find(texts))) == [spans(find(text)) for text in texts]


def test_another_encoder_is_refused(model):
    with pytest.raises(ConfigError, match="does not give those"):
        found(model, [capitals, f"{small_encoder(seed=1)}#encoder"])


def test_an_encoder_needs_labels():
    with pytest.raises(ConfigError, match="is for learning from labels"):
        learned(labelled=None)


def test_a_model_does_not_grow_with_the_text_whose_vectors_it_saw(model):
    more = learned(labelled=with_sites(300, 7))
    assert more.part(Reranker).probe.probe_weights.nbytes == (
        model.part(Reranker).probe.probe_weights.nbytes
    )


def test_the_probe_is_fitted_on_a_bounded_part_of_many_labels(monkeypatch):
    sizes, examples_of = [], learning.Examples.of
    monkeypatch.setattr(learning, "_PROBE_TOKENS", 500)
    monkeypatch.setattr(
        learning.Examples, "of", lambda *a: sizes.append(len(a[1])) or examples_of(*a)
    )
    assert found(learned(labelled=with_sites(200, 6)), capitals) == NAMES
    assert 300 < sizes[0] < 700


def test_the_probe_is_never_scored_on_what_it_was_fitted_to():
    draw = np.random.default_rng(0)
    words = ["".join(draw.choice(list("aehnorst"), 7)) for _ in range(160)]
    labels = [["O", "O", f"B-{kind}"] for kind in draw.choice(["X", "Y"], len(words))]
    noise = pa.table({"tokens": [["We", "met", word] for word in words], "labels": labels})
    model = dat_spark.learn(None, noise, labelled=noise, encoder=small_encoder())
    fitted = dat_spark.tag(model, noise)["predicted_labels"].to_pylist()
    assert np.mean([a == b for a, b in zip(fitted, labels, strict=True)]) > 0.8
    assert dat_spark.evaluate(model, noise).after.f1 < 65


def test_a_student_learns_the_new_type_and_then_needs_no_encoder(monkeypatch):
    model = learned(budget=0)
    monkeypatch.setattr(type(load_tagger(f"{small_encoder()}#encoder")), "answers", None)
    assert found(model, capitals) == NAMES


def test_learn_and_the_verdict_say_how_to_add_an_encoder():
    with pytest.warns(DatSparkWarning, match="no type SITE.*encoder. onnx-int8:"):
        plain = learned(encoder=None)
    raw = pa.table({"text": texts_of(TARGET)})
    with pytest.warns(DatSparkWarning, match="uniform"):
        step = dat_spark.assess(raw, capitals, plain, LABELLED).verdict.steps[0]
    assert "--encoder" in shlex.split(step.command)
