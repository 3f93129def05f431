import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dat_spark
from dat_spark.errors import ModelError
from dat_spark.frozen.crf import Crf
from dat_spark.spark.versions import from_arrow, to_arrow

PIECES = [*"aZ9.-'#\u00a0\u2003\u2028\u200b\t\n ", "\r\n", "e\u0301", "👩‍👩‍👧", "🇫🇷", "𝒳", ". The "]  # noqa: RUF001


def all_names(sentences):
    return [["B-X"] * len(words) for words in sentences]


@pytest.fixture(scope="module")
def crf(source):
    return Crf.train(source, quick=True)


@given(st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=40))
def test_offsets_slice_the_untouched_text(model, pieces):
    text = "".join(pieces) + " the FLD4 gene is expressed"
    rows = dat_spark.tag(model, pa.table({"text": [text]}), all_names).to_pylist()
    assert rows[-1]["tokens"][-1] == "expressed"
    for row in rows:
        bounds = zip(row["starts"], row["ends"], strict=True)
        assert [text[row["text_start"] :][start:end] for start, end in bounds] == row["tokens"]
        assert [text[e["start"] : e["end"]] for e in row["entities"]] == row["tokens"]


def test_labels_of_the_translation_go_on_the_original_words(model, target, crf):
    rows = dat_spark.tag(model, target, crf)
    assert rows["tokens"] == target["tokens"]
    assert rows["predicted_labels"].to_pylist() == crf(rows["translation"].to_pylist())
    assert any(e["text"].isupper() for found in rows["entities"].to_pylist() for e in found)


@pytest.mark.versions
def test_spark_tags_the_same(spark, model, target, crf):
    columns = ["predicted_labels", "entities"]
    rows = to_arrow(dat_spark.tag(model, from_arrow(spark, target), crf))
    expected = dat_spark.tag(model, target, crf).select(columns).to_pylist()
    assert rows.sort_by("sentence_index").select(columns).to_pylist() == expected


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda words: 1 / 0, "raised ZeroDivisionError"),
        (lambda words: ["O"], "1 labels for 2 tokens"),
        (lambda words: [0, 1], "not a str"),
        (lambda words: "OO", "a str in place of a list"),
    ],
)
def test_a_failure_names_its_sentence(model, answer, cause):
    def tagger(sentences):
        return [answer(words) if "bad" in words else ["O"] * len(words) for words in sentences]

    with pytest.raises(ModelError, match=rf"{cause}.*'a bad'"):
        dat_spark.tag(model, [["fine"]] * 5 + [["a", "bad"]] + [["fine"]] * 3, tagger)


def test_the_command_writes_labels_last(cli, model_path, crf, tmp_path):
    crf.save(tmp_path / "crf")
    (tmp_path / "in.txt").write_text("Then  the FLD4 gene is expressed in liver cells.\n")
    flags = ["tag", "--model", model_path, "--tagger", "crf", "--input", "in.txt"]
    assert "FLD4\tB-GENE\n" in cli(*flags).stdout
    [entity, *_] = json.loads(cli(*flags, "--output-format", "jsonl").stdout)["entities"]
    assert (entity["text"], entity["start"], entity["end"]) == ("FLD4", 10, 14)
    assert cli(*flags, "--output", "out.txt").returncode == 2
