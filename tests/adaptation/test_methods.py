"""The rules that every registered method keeps."""

import pickle
import random

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dat_spark
from dat_spark.adaptation.part import WORD_PAIRS
from dat_spark.adaptation.settings import METHODS
from dat_spark.corpus.text.labels import bio_labels, entity_spans
from dat_spark.frozen.crf import Crf

pytestmark = pytest.mark.filterwarnings("ignore::dat_spark.errors.DatSparkWarning")


@pytest.fixture(scope="module")
def crf(source):
    return Crf.train(source, quick=True)


@pytest.fixture(scope="module", params=METHODS)
def learn(request, source, crf):
    return lambda rows: dat_spark.learn(source, rows, tagger=crf, method=request.param)


@pytest.fixture(scope="module")
def learned(learn, target):
    return learn(target)


def answers(model, sentences, tagger):
    rows = dat_spark.tag(model, sentences, tagger)
    return rows.select(["translation", "predicted_labels", "entities"]).to_pylist()


def test_the_target_s_labels_are_not_read(learn, learned, target):
    assert learn(target.select(["tokens"])).id == learned.id


def test_a_saved_or_shipped_model_gives_the_same_answers(learned, target, crf, tmp_path):
    learned.save(tmp_path / "model")
    assert {file.suffix for file in (tmp_path / "model").iterdir()} == {".parquet", ".json"}
    for copy in (dat_spark.load(tmp_path / "model"), pickle.loads(pickle.dumps(learned))):
        assert copy.id == learned.id
        assert answers(copy, target[:100], crf) == answers(learned, target[:100], crf)


def test_no_answer_depends_on_the_batch(learned, target, crf):
    sentences = random.Random(0).sample(target["tokens"].to_pylist(), 25)
    sentences += [[word.upper() for word in words] for words in sentences[:5]]
    alone = [answers(learned, [words], crf)[0] for words in sentences]
    assert alone == answers(learned, sentences, crf)


_WORDS = st.sampled_from(["the", "gene", "THE", "BRC1", "#wingCells", "-", "."]) | st.text()


@given(st.lists(st.lists(_WORDS, max_size=8), min_size=1, max_size=4))
def test_any_tokens_get_a_word_and_a_valid_label_each(learned, crf, sentences):
    table = pa.table({"tokens": pa.array(sentences, pa.list_(pa.string()))})
    for row in dat_spark.tag(learned, table, crf).to_pylist():
        assert len(row["translation"]) == len(row["predicted_labels"]) == len(row["tokens"])
        spans = sorted(entity_spans(row["predicted_labels"]))
        assert [(own["first_token"], own["last_token"] + 1) for own in row["entities"]] == [
            span[:2] for span in spans
        ]
        if learned.decoder is not None:
            assert bio_labels(spans, len(row["tokens"])) == row["predicted_labels"]


def test_control_lists_overrule_it(learned, target):
    words = target["tokens"][0].as_py()
    controlled = learned.controlled(never=set(words[1:]) - {words[0]}, force={words[0]: "forced"})
    assert controlled.translate([words]) == [["forced" if w == words[0] else w for w in words]]


def test_a_reviewer_s_answer_holds(learned, crf):
    sheet = pa.table({"phrase": ["adult eye"], "answer": ["TISSUE"]})
    words = "we studied PCR in the adult eye .".split()
    [row] = answers(learned.reviewed(sheet, ["TISSUE"]), [words], crf)
    assert row["predicted_labels"][5:7] == ["B-TISSUE", "I-TISSUE"]


def test_it_can_be_inspected(learned, target, crf):
    assert learned.table.schema.names[:3] == WORD_PAIRS.names
    words = target["tokens"][0].as_py()
    found = dat_spark.inspect(learned, sentence=" ".join(words), tagger=crf)
    assert found["labels"] == answers(learned, [words], crf)[0]["predicted_labels"]
    assert dat_spark.inspect(learned)["model"]["id"] == learned.id
