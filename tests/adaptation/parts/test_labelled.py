import numpy as np
import pyarrow as pa
import pytest

import dat_spark
from dat_spark.errors import ConfigError, DatSparkWarning, InputError, ModelError, OutputError
from dat_spark.spark.versions import from_arrow
from tests.english import capitals, english

pytestmark = pytest.mark.filterwarnings("ignore:the frozen model has no type")

SOURCE, SENTENCE = english(300), "It was Anna who asked about the station in Oslo .".split()


def ours(sentences, seed):
    """This user calls a person WHO, wants no places, and wants stations, which the model lacks."""
    rows = english(sentences, seed).to_pylist()
    for row in rows:
        row["labels"] = [
            "B-SITE"
            if word == "station"
            else "O"
            if "LOC" in label
            else label.replace("PER", "WHO")
            for word, label in zip(row["tokens"], row["labels"], strict=True)
        ]
    return pa.Table.from_pylist(rows)


TARGET = ours(300, 5)


def learned(labelled, tagger=capitals, **options):
    return dat_spark.learn(SOURCE, TARGET, tagger=tagger, labelled=labelled, **options)


def found(model, tagger=capitals):
    rows = dat_spark.tag(model, [SENTENCE], tagger, entities=True).to_pylist()
    return {(row["text"], row["label"]): row["confidence"] for row in rows}


@pytest.fixture(scope="module")
def model():
    return learned(ours(150, 6), method="repair")


def test_the_output_has_the_user_s_types_and_no_others(model):
    assert found(model).keys() == {("Anna", "WHO"), ("station", "SITE")}


@pytest.mark.parametrize("method", ["none", "paper", "pooled"])
def test_it_works_on_every_method_and_gives_a_voting_model_confidences(method):
    def voting(sentences):
        return capitals(sentences)

    confidences = found(learned(ours(150, 6), voting, method=method), voting)
    assert confidences.keys() == {("Anna", "WHO"), ("station", "SITE")}
    assert all(0.5 < confidence < 1 for confidence in confidences.values())


def test_a_few_labels_change_little():
    with pytest.warns(DatSparkWarning, match="whether you want LOC"):
        few = learned(
            pa.table({"tokens": [["We", "met", "Hugo"]], "labels": [["O", "O", "B-PER"]]}),
            method="repair",
        )
    assert found(few).keys() == {("Anna", "PER"), ("Oslo", "LOC")}


def test_a_type_stays_if_the_labels_only_correct_it():
    mistaken = pa.table(
        {"tokens": [["We", "met", "Hugo"]] * 9, "labels": [["O", "O", "B-LOC"]] * 9}
    )
    with pytest.warns(DatSparkWarning, match="whether you want PER"):
        assert ("Anna", "PER") in found(learned(mistaken, method="repair"))


def test_a_model_is_never_scored_on_what_it_was_fitted_to():
    draw = np.random.default_rng(0)
    words = ["".join(draw.choice(list("abcdefgh"), 7)).title() for _ in range(160)]
    labels = [["O", "O", f"B-{kind}"] for kind in draw.choice(["PER", "LOC"], len(words))]
    noise = pa.table({"tokens": [["We", "saw", word] for word in words], "labels": labels})
    fitted = dat_spark.learn(None, noise, tagger=capitals, labelled=noise, method="none")
    assert (
        np.mean(
            [
                a == b
                for a, b in zip(
                    dat_spark.tag(fitted, noise, capitals)["predicted_labels"].to_pylist(),
                    labels,
                    strict=True,
                )
            ]
        )
        > 0.9
    )
    assert dat_spark.evaluate(fitted, noise, capitals).after.f1 < 65
    with pytest.warns(DatSparkWarning, match="uniform"):
        assert (
            dat_spark.assess(
                noise.take(np.arange(0, 160, 2)), capitals, fitted, noise[::-1][:60]
            ).estimates.after.f1.value
            < 70
        )


def test_raw_documents_with_spans_teach_too():
    texts = [" ".join(words).replace(" .", ".") for words in TARGET["tokens"].to_pylist()]
    spans = [
        [{"start": at, "end": at + 7, "label": "SITE"}] if (at := text.find("station")) >= 0 else []
        for text in texts
    ]
    raw = learned(pa.table({"text": texts, "spans": spans}), method="repair")
    assert found(raw).keys() == {("station", "SITE")}


def test_spark_and_a_saved_model_give_the_same(model, spark, tmp_path):
    model.save(tmp_path / "model")
    on_spark = dat_spark.tag(tmp_path / "model", from_arrow(spark, TARGET[:40]), capitals)
    expected = dat_spark.tag(model, TARGET[:40], capitals)["predicted_labels"].to_pylist()
    assert [row.predicted_labels for row in on_spark.collect()] == expected


def test_an_answer_in_either_name_of_a_type_gives_the_user_s(model):
    sheet = pa.table({"phrase": [["Oslo"]], "suggested": ["PER"], "answer": ["PER"]})
    assert ("Oslo", "WHO") in found(model.reviewed(sheet))


def test_labels_patterns_and_answers_survive_learning_again_over_a_damaged_model(tmp_path):
    place, options = tmp_path / "model", {"method": "none", "overwrite": True}
    first, second = (pa.table({"phrase": [[word]], "answer": ["O"]}) for word in ("Hugo", "Greta"))
    before = learned(
        ours(100, 6), model=place, patterns=[("Oslo", "CITY")], answers=first, **options
    )
    (place / "frequencies.parquet").write_bytes(b"damaged")
    again = learned(ours(50, 7), model=place, answers=second, **options)
    assert len(again.answers) == 2
    assert len(again.labels) > len(before.labels)
    assert found(again).keys() == {("Anna", "WHO"), ("station", "SITE"), ("Oslo", "CITY")}
    (place / "labels.parquet").write_bytes(b"damaged")
    with pytest.raises(ModelError, match="a person's work"):
        learned(None, model=place, **options)


def test_another_model_is_not_saved_over_labels(model, unchanged, tmp_path):
    model.save(place := tmp_path / "model")
    with pytest.raises(OutputError, match="labels that the new model lacks"):
        dat_spark.control(unchanged, never=["Oslo"], output=place, overwrite=True)
    dat_spark.control(place, never=["Oslo"], output=place, overwrite=True)
    assert dat_spark.load(place).labels == model.labels


def test_a_model_that_a_kill_left_between_two_renames_comes_back(model, tmp_path):
    model.save(tmp_path / ".model.abcd1234" / "old")
    (tmp_path / ".model.abcd1234" / "new").mkdir()
    again = learned(None, model=tmp_path / "model", overwrite=True, method="none")
    assert again.labels.equals(model.labels)


def test_labels_that_teach_nothing_are_refused():
    with pytest.raises(ConfigError, match="needs a frozen model or an encoder"):
        learned(TARGET, tagger=None)
    with pytest.raises(InputError, match="mark no name"):
        learned(pa.table({"tokens": [["Hello"]], "labels": [["O"]]}), method="none")


def test_a_name_inside_a_hashtag_is_learned_as_the_tokeniser_will_cut_it():
    texts = [
        f"{' '.join(words)} #zork{n}" for n, words in enumerate(TARGET["tokens"][:80].to_pylist())
    ]
    spans = [[{"start": text.index("#") + 1, "end": len(text), "label": "TAG"}] for text in texts]
    model = learned(pa.table({"text": texts, "spans": spans}), method="none")
    rows = dat_spark.tag(
        model, pa.table({"text": ["We flew home . #zork999"]}), capitals, entities=True
    )
    assert rows["text"].to_pylist() == ["#zork999"]
