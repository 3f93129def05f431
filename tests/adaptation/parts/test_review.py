import csv
import datetime
import json

import openpyxl
import pyarrow as pa
import pytest

import dat_spark
from dat_spark.errors import DatSparkWarning, InputError
from dat_spark.frozen.crf import Crf
from dat_spark.spark.versions import from_arrow
from dat_spark.synthetic import synthetic_corpus
from tests.english import capitals, english

# The frozen model takes Acme Corp for a person, and Monday too.
TEXT = [
    *(["We", "paid", "Acme", "Corp", str(day)] for day in range(12)),
    *(["See", "you", "Monday", "at", str(hour)] for hour in range(8)),
    *english(12)["tokens"].to_pylist(),
]


@pytest.fixture(scope="module")
def plain():
    return dat_spark.learn(None, TEXT, method="none")


def sheet_of(**answers):
    phrases = [phrase.replace("_", " ") for phrase in answers]
    return pa.table(
        {"phrase": phrases, "suggested": ["PER"] * len(answers), "answer": [*answers.values()]}
    )


def labels(model, sentence, tagger=capitals):
    return " ".join(dat_spark.tag(model, [sentence.split()], tagger)["predicted_labels"][0].as_py())


def test_the_most_used_phrases_are_asked_first_and_only_once(plain):
    first, second = dat_spark.review(plain, TEXT, capitals, 2).to_pylist()
    assert (first["phrase"], first["count"], first["suggested"]) == (["Acme", "Corp"], 12, "PER")
    assert "We paid [Acme Corp] 0" in first["examples"]
    assert second["phrase"] == ["Monday"]
    reviewed = plain.reviewed(sheet_of(Acme_Corp="ORG", Monday=""), ["ORG"])
    asked = dat_spark.review(reviewed, TEXT, capitals)["phrase"].to_pylist()
    assert asked[0] == ["Monday"]
    assert ["Acme", "Corp"] not in asked


def test_a_type_is_asked_about_under_any_usual_name(plain):
    asked = dat_spark.review(plain, TEXT, capitals, types=["PER"])
    assert len(asked)
    assert dat_spark.review(plain, TEXT, capitals, types=["PERSON"]) == asked
    with pytest.warns(DatSparkWarning, match="names PERSONS, and the sample has only LOC, PER"):
        dat_spark.review(plain, TEXT, capitals, types=["PERSONS"])


def test_a_common_word_that_was_marked_once_is_not_asked_first(plain):
    def tagger(sentences):
        return [["B-X" if w == "Acme" or s == ["the"] else "O" for w in s] for s in sentences]

    text = [["the"], *(["the", str(number)] for number in range(300)), *TEXT]
    assert dat_spark.review(plain, text, tagger, 1)["phrase"].to_pylist() == [["Acme"]]


def test_answers_hold_and_a_longer_name_keeps_its_parts(plain):
    model = plain.reviewed(sheet_of(Acme_Corp="org", Monday="o", anna="B-PER"), ["ORG"])
    assert labels(model, "Acme Corp met anna on Monday") == "B-ORG I-ORG O B-PER O O"
    assert labels(model, "We met Joe Monday") == "O O B-PER I-PER"
    assert model.id != plain.id


def test_similar_phrases_move_too(plain):
    days = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"]
    answers = dict.fromkeys(days, "O") | dict.fromkeys(["Anna", "Boris", "Carla", "Elena"], "PER")
    rows = dat_spark.tag(
        plain.reviewed(sheet_of(**answers)), [["on", "Sunday", "or", "Hugo"]], capitals
    )
    confidence = {own["text"]: own["confidence"] for own in rows["entities"][0].as_py()}
    assert confidence.get("Sunday", 0) < confidence["Hugo"] - 0.1


def test_a_word_refused_alone_becomes_the_head_of_longer_names():
    def tagger(sentences):
        return [["B-CELL" if word == "cells" else "O" for word in words] for words in sentences]

    model = dat_spark.learn(None, english(50), method="none")
    model = model.reviewed(sheet_of(cells="O", stem_cells="CELL"), ["CELL"])
    assert labels(model, "the cells and tumour cells", tagger) == "O O O B-CELL I-CELL"


def test_a_model_whose_rewrites_are_refused_makes_no_more(source, target):
    model, crf = dat_spark.learn(source, target), Crf.train(source, quick=True)
    sheet = dat_spark.review(model, target, crf, 15).to_pandas().assign(answer="O")
    assert model.translate(target["tokens"]) != target["tokens"]
    assert model.reviewed(sheet).translate(target["tokens"]) == target["tokens"]


def test_tag_still_finds_the_new_names_that_refusals_say_nothing_of(target):
    source = synthetic_corpus("target", 60, seed=1)
    words, tags = (source[name].combine_chunks().flatten() for name in ("tokens", "labels"))
    known = dict(zip(words.to_pylist(), tags.to_pylist(), strict=True))

    def by_heart(sentences):
        return [[known.get(word, "O") for word in sentence] for sentence in sentences]

    model = dat_spark.learn(source, target)
    sheet = dat_spark.review(model, target, by_heart, 15).to_pandas()
    reviewed = model.reviewed(sheet.assign(suggested="O", answer="O"))
    found = set(dat_spark.tag(reviewed, target, by_heart, entities=True)["text"].to_pylist())
    assert reviewed.translate(target["tokens"]) == target["tokens"]
    assert len(found - known.keys()) > 30
    assert found.isdisjoint(" ".join(phrase) for phrase in sheet["phrase"])


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_a_file_comes_back_and_a_formula_stays_text(plain, name, tmp_path):
    def tagger(sentences):
        return [["O" if word == "a" else "B-X" for word in words] for words in sentences]

    phrases, path = ["=SUM(A1)", "@anna", "-x", "SEPT2", 'a"b,c'], tmp_path / name
    dat_spark.review(plain, [["a", phrase] for phrase in phrases], tagger, output=path)
    if name.endswith("csv"):
        header, *rows = csv.reader(path.read_text("utf-8-sig").splitlines())
        assert not any(cell.startswith(("=", "@", "-")) for row in rows for cell in row)
        with path.open("w", newline="") as file:
            filled = [[*row[:3], " o ", row[4]] for row in rows]
            csv.writer(file, delimiter=";").writerows([["Questions"], [], header, *filled])
    else:
        page = (workbook := openpyxl.load_workbook(path)).active
        assert "f" not in {cell.data_type for row in page.iter_rows() for cell in row}
        for row in page.iter_rows(min_row=2):
            row[3].value = "O"
        workbook.save(path)
    assert plain.reviewed(path).answers["phrase"].to_pylist() == [[own] for own in sorted(phrases)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["Anna", "PER", "PRE", ""]], "row 2: 'PRE' is not a known type; answer PER or O"),
        ([["Anna", "PER", "PER", ""], ["Anna", "PER", "O", ""]], "row 3: 'Anna' .* PER at .*row 2"),
        ([["2-Sep", "PER", "O", "the [SEPT2] gene"]], "row 2: .* date .* type 'SEPT2' again"),
        ([[datetime.date(2026, 9, 2), "PER", "O", ""]], "row 2: .* date"),
        ([["", "PER", "O", ""]], "row 2: it has an answer and no phrase"),
    ],
)
def test_a_bad_row_is_named(plain, rows, message, tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["Phrase", "Suggested", "Answer", "Examples"], *rows]:
        workbook.active.append(row)
    workbook.save(tmp_path / "sheet.xlsx")
    with pytest.raises(InputError, match=message):
        plain.reviewed(tmp_path / "sheet.xlsx")


def test_a_blank_sheet_changes_nothing(plain):
    with pytest.warns(DatSparkWarning, match="no answers"):
        assert plain.reviewed(dat_spark.review(plain, TEXT, capitals)) is plain


def test_answers_survive_learning_again(plain, tmp_path):
    reviewed = plain.reviewed(sheet_of(Acme_Corp="ORG"), ["ORG"])
    reviewed.save(tmp_path / "model")
    for keywords in ({"model": tmp_path / "model", "overwrite": True}, {"answers": reviewed}):
        model = dat_spark.learn(None, TEXT, tagger=capitals, **keywords)
        assert labels(model, "We paid Acme Corp") == "O O B-ORG I-ORG"


def test_the_command_asks_on_spark_and_stores(cli, spark, plain, tmp_path):
    frame = from_arrow(spark, pa.table({"tokens": TEXT}))
    on_spark, in_process = (dat_spark.review(plain, own, capitals) for own in (frame, TEXT))
    assert on_spark.drop_columns("examples") == in_process.drop_columns("examples")

    plain.save("model")
    (tmp_path / "text.txt").write_text("\n".join(map(" ".join, TEXT)))
    common = ["review", "--model=model", "--no-tracking", "--json"]
    asked = cli(*common, "--input=text.txt", "--tagger=tests.english:capitals", "--output=q.csv")
    assert json.loads(asked.stdout)["questions"] > 2, asked.stderr
    (tmp_path / "q.csv").write_text("phrase,answer\nMonday,O\n")
    assert cli(*common, "--answers=q.csv", "--output=model", "--overwrite").returncode == 0
    assert labels(dat_spark.load("model"), "See you Monday") == "O O O"
