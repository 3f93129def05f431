"""Labels come back imperfect. Each fault gives the right estimate, or a message with its cause."""

import json
import shlex
import shutil
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest

import dat_spark
from dat_spark.corpus.writers import rendered
from dat_spark.errors import DatSparkWarning, InputError
from dat_spark.evaluation.assess.estimates import Estimate, EstimatedScore, Estimates
from dat_spark.evaluation.assess.verdict import Given, verdict_on
from tests.english import capitals, english, mixed

CORPUS = mixed(600)
GOLD = {tuple(row["tokens"]): row["labels"] for row in CORPUS.to_pylist()}


def write(path, rows):
    Path(path).write_bytes(rendered(pa.Table.from_pylist(rows), "conll", ["tokens", "labels"]))
    return path


def corrected(rows):
    return [{"tokens": row["tokens"], "labels": GOLD[tuple(row["tokens"])]} for row in rows]


@pytest.fixture(scope="module")
def first_draw(tmp_path_factory):
    folder = tmp_path_factory.mktemp("draw")
    return folder, dat_spark.assess(CORPUS, capitals, output=folder, to_label=120).to_label


@pytest.fixture
def drawn(first_draw, tmp_path, monkeypatch):
    shutil.copytree(first_draw[0], tmp_path / "assessment")
    monkeypatch.chdir(tmp_path)
    return first_draw[1].select(["tokens", "labels"]).to_pylist()


def assessed(rows, corpus=CORPUS, **options):
    return dat_spark.assess(corpus, capitals, gold=write("assessment/done.conll", rows), **options)


def test_a_sentence_that_stands_twice_is_scored_as_it_was_corrected(drawn):
    twice = [row for pair in zip(drawn, corrected(drawn), strict=True) for row in pair]
    assert assessed(twice).estimates.before == assessed(corrected(drawn)).estimates.before


def test_sentences_after_an_early_stop_are_left_out(drawn):
    with pytest.warns(DatSparkWarning, match="not to be corrected yet"):
        stopped = assessed(corrected(drawn[:60]) + drawn[60:]).estimates
    assert 50 <= stopped.labelled_sentences <= 60
    assert (
        stopped.before.f1.low
        < dat_spark.evaluate(None, CORPUS, capitals).before.f1
        < stopped.before.f1.high
    )


def test_an_untouched_file_is_named_as_such(drawn):
    with pytest.warns(DatSparkWarning, match="still the frozen model's own"):
        assert "mean nothing" in assessed(drawn).verdict.finding


def test_sentences_with_edited_words_count_as_they_were_drawn(drawn):
    done = corrected(drawn)
    edited = [
        row | {"tokens": ["Well", *row["tokens"][1:]]} if n % 4 == 1 else row
        for n, row in enumerate(done)
    ]
    assert assessed(edited).estimates == assessed(done).estimates


def test_two_names_for_one_type_are_refused_until_they_are_mapped(drawn):
    done = corrected(drawn)
    mixed_up = [
        row | {"labels": [x.replace("PER", "PERSON") for x in row["labels"]]} for row in done[:50]
    ] + done[50:]
    with pytest.raises(InputError, match="both PER and PERSON"):
        assessed(mixed_up)
    assert assessed(mixed_up, label_map="PERSON=PER").estimates == assessed(done).estimates


def test_the_draw_outlasts_a_change_to_the_corpus(drawn):
    found = assessed(corrected(drawn), pa.concat_tables([english(3, 9, str.swapcase), CORPUS[5:]]))
    assert (found.estimates.is_our_draw, found.estimates.labelled_sentences) == (True, 120)


def test_a_later_release_s_draw_is_not_called_damaged(drawn):
    Path("assessment/draw.json").write_text('{"format_version": 3}')
    with pytest.raises(InputError, match=r"draw\.json is of a later release; upgrade dat_spark$"):
        assessed(drawn)


def test_a_second_draw_has_new_sentences_and_adds_to_the_first(drawn):
    assessed(corrected(drawn), more=True, to_label=50, output="assessment", overwrite=True)
    second = corrected(dat_spark.read("assessment/to_label-2.conll").to_pylist())
    both = dat_spark.assess(
        CORPUS, capitals, gold=["assessment/done.conll", write("more.conll", second)]
    )
    assert (both.estimates.is_our_draw, both.estimates.labelled_sentences) == (True, 170)


def test_the_verdict_s_commands_lead_from_labels_to_tags(drawn, cli):
    write("text.conll", CORPUS.to_pylist())
    spec, flags = "tests.english:capitals", ["--in-process", "--no-tracking"]

    def follow(verdict, job):
        command = shlex.split(verdict.steps[0].command)
        assert command[:2] == ["dat-spark", job]
        assert (result := cli(*command[1:], *flags)).returncode == 0, result.stderr

    labels = write("assessment/to_label.conll", corrected(drawn))
    follow(dat_spark.assess("text.conll", spec).verdict, "learn")
    found = dat_spark.assess(
        "text.conll", spec, "model", labels, output="assessment", overwrite=True
    )
    follow(found.verdict, "tag")
    page = Path("assessment/report.html").read_text()
    assert page.index("dat-spark tag") < page.index("In short") < page.index("<mark>")
    assert found.changed_by_model == pytest.approx(found.overall.changed_by_repair)


def test_the_verdict_s_command_learns_the_model_as_it_was_learned(cli):
    sentences = [" ".join(words) for words in CORPUS["tokens"][:60].to_pylist()]
    Path("text.csv").write_text("\n".join(["body", *sentences]))
    source, spec = write("source.conll", english(100).to_pylist()), "tests.english:capitals"
    options = {"text_column": "body", "model": "model"}
    first = dat_spark.learn(
        source, "text.csv", tagger=spec, method="repair", min_documents=3, **options
    )
    found = dat_spark.assess("text.csv", spec, output="assessment", **options)
    write("assessment/to_label.conll", corrected(found.to_label.to_pylist()))
    command = shlex.split(found.verdict.steps[0].command.replace("SAME_SOURCE", source))
    assert (result := cli(*command[1:], "--no-tracking")).returncode == 0, result.stderr
    again = dat_spark.load("model")
    assert (again.settings, again.parts[0].source.words) == (
        first.settings,
        first.parts[0].source.words,
    )
    assert len(again.labels)


def test_a_gain_whose_interval_holds_0_is_no_gain():
    score = EstimatedScore(*[Estimate(50, 40, 60)] * 3)
    estimates = Estimates(80, True, score, score, Estimate(0.9, -8, 10), {})
    verdict = verdict_on(estimates, None, Given(["a b; rm.csv"], "spec", "model", ["done"], "out"))
    assert verdict.finding.startswith("No gain is shown")
    assert "a b; rm.csv" in shlex.split(verdict.steps[0].command)


def test_learn_says_when_most_entities_are_not_the_frozen_model_s():
    model = dat_spark.learn(
        english(300), english(100, 1, str.lower), tagger=capitals, method="repair"
    )
    assert "dat-spark review" in model.facts["needs_review"]


def region(start, end, *labels, text=None):
    return {"start": start, "end": end, "labels": list(labels)} | ({"text": text} if text else {})


def annotation(*regions, **more):
    return {"result": [{"value": each} for each in regions], **more}


def labels_in(tmp_path, *records):
    (tmp_path / "export.json").write_text(json.dumps(records))
    return dat_spark.read(tmp_path / "export.json")["labels"].to_pylist()


def test_label_studio_tasks_have_labels_only_where_someone_gave_them(tmp_path):
    data, anna = {"text": "Hi Anna"}, region(3, 7, "PER")
    assert labels_in(
        tmp_path,
        {"id": 1, "data": data, "annotations": []},
        {"id": 2, "data": data, "annotations": [annotation(was_cancelled=True)]},
        {"id": 3, "data": data, "annotations": [annotation(), annotation(anna, ground_truth=True)]},
        {"id": 4, "data": data, "completions": [annotation()]},
    ) == [None, None, ["O", "B-PER"], ["O", "O"]]
    with pytest.warns(DatSparkWarning, match="skipped or never annotated.*of 1, 2"):
        dat_spark.learn(
            None, english(5), tagger=capitals, labelled=tmp_path / "export.json", method="none"
        )


def test_a_json_min_export_tells_no_names_from_no_annotation(tmp_path):
    done = {"text": "Hi Anna", "annotator": 1, "annotation_id": 7}
    assert labels_in(tmp_path, done | {"label": [region(3, 7, "PER")]}, done, {"text": "Hi"}) == [
        ["O", "B-PER"],
        ["O", "O"],
        None,
    ]


def test_a_region_with_odd_offsets_is_read_or_refused_and_never_dropped(tmp_path):
    def task(start):
        return {"data": {"text": "Hi Anna"}, "annotations": [annotation(region(start, 7, "PER"))]}

    assert labels_in(tmp_path, task(3.0), task("3")) == [["O", "B-PER"]] * 2
    with pytest.raises(InputError, match="no whole start"):
        labels_in(tmp_path, task(None))


def test_a_region_with_two_labels_is_refused(tmp_path):
    with pytest.raises(InputError, match="several labels, PER and also ORG"):
        labels_in(
            tmp_path,
            {"data": {"text": "Anna"}, "annotations": [annotation(region(0, 4, "PER", "ORG"))]},
        )


@pytest.mark.parametrize("stated", ["Anna", None])
@pytest.mark.parametrize(
    ("text", "start"), [("😀😀 Anna is in", 5), ("Hi\r\nyou\r\nAnna is in", 7)]
)
def test_offsets_that_count_otherwise_mark_the_right_word(tmp_path, text, start, stated):
    labels = labels_in(
        tmp_path, {"text": text, "spans": [region(start, start + 4, "PER", text=stated)]}
    )
    assert labels[-1][-3:] == ["B-PER", "O", "O"]


def test_a_workbook_s_filled_tab_is_read_without_excel_s_escapes(tmp_path):
    book = openpyxl.Workbook()
    for page, answer in ((book.active, None), (book.create_sheet("mine"), "O_x000D_")):
        page.append(["phrase", "answer"])
        page.append(["New_x000D_\nYork", answer])
    book.save(tmp_path / "sheet.xlsx")
    model = dat_spark.learn(None, english(5), method="none").reviewed(tmp_path / "sheet.xlsx")
    assert model.answers.to_pylist() == [
        {"phrase": ["New", "York"], "suggested": None, "answer": "O"}
    ]
