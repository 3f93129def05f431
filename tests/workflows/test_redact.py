import csv
import json
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dat_spark
from dat_spark.adaptation.redaction.recall import LabelledNames
from dat_spark.adaptation.serving import served_columns
from dat_spark.errors import ConfigError, InputError, ModelError
from dat_spark.frozen.specs import as_tagger
from dat_spark.spark.versions import from_arrow
from tests.english import GERMAN, PEOPLE, RUSSIAN, capitals, english, german, mixed, texts_of
from tests.stored import has_key, tables_of


@pytest.fixture(scope="module")
def repair():
    return dat_spark.learn(english(300), mixed(300), tagger=capitals, method="repair")


def redacted(model, texts, *arguments, **options):
    rows = dat_spark.redact(model, pa.table({"text": texts}), capitals, *arguments, **options)
    return rows["redacted_text"].to_pylist()


def test_only_the_chosen_types_are_hidden(repair):
    text = " Yesterday we met Anna in New York .\r\n\tit was boris who asked .\n"
    assert redacted(repair, [text]) == [
        text.replace("Anna", "[PERSON]").replace("boris", "[PERSON]")
    ]
    assert redacted(repair, [text], ["LOC"], replacement="mask") == [
        text.replace("New York", "*** ****")
    ]
    with pytest.raises(ConfigError, match="names PERSONS, and the model gives only LOC, PER"):
        redacted(repair, [text], ["PERSONS"])


def test_a_server_redacts_at_the_threshold_that_it_is_given(repair):
    text = "Yesterday we met Anna in New York with the zorp ."

    def served(threshold):
        columns = served_columns(repair, as_tagger(capitals), [None], [text], threshold, "PERSON")
        return columns["redacted_text"]

    assert served("0.001") == redacted(repair, [text], threshold=0.001) != served("0.01")
    with pytest.raises(ConfigError, match="one number"):
        served("PERSON=0.2")


def test_a_name_found_once_is_hidden_throughout_its_document(unchanged):
    texts = ["Zoltan left . We met Zoltan .", "Zoltan left ."]
    assert redacted(unchanged, texts) == ["[PERSON] left . We met [PERSON] .", "Zoltan left ."]


def test_a_pseudonym_depends_on_the_name_and_the_key_alone(repair, monkeypatch):
    texts = ["We met Anna .", "WE MET ANNA .", "We met Boris ."]
    first, second = (
        [t.split()[2] for t in redacted(repair, texts, replacement="pseudonym", key=k)]
        for k in "ab"
    )
    assert first[0] == first[1] != first[2]
    assert not {*first} & {*second}
    monkeypatch.delenv("DAT_SPARK_SECRET", raising=False)
    with pytest.raises(ConfigError, match="secret key"):
        redacted(repair, texts, replacement="pseudonym")


def test_the_users_patterns_count(repair):
    model = repair.controlled(patterns=[(r"\d{4}( \d{4})+", "CARD"), ("Hugo", "O")])
    assert redacted(model, ["We met Hugo and Anna with 4111 1111 ."]) == [
        "We met Hugo and [PERSON] with [CARD] ."
    ]


def test_to_answer_that_handles_or_numbers_are_no_names_does_not_uncover_them(repair):
    model = repair.reviewed(pa.table({"phrase": [r"pattern: \B@\w+"], "answer": ["O"]}))
    assert len(model.patterns) == 1
    assert redacted(model, ["We met @nora_bell ."]) == ["We met [HANDLE] ."]
    assert redacted(model, ["We met @nora_bell ."], keep_types="HANDLE") == ["We met @nora_bell ."]
    model = repair.controlled(patterns=[(r"\d+", "O")])
    assert redacted(model, ["We paid with 4111111111111111 ."]) == ["We paid with [CARD] ."]


PIECES = st.sampled_from(
    [*PEOPLE, "we", "met", " ", " ", ". ", "\n", "\r\n\n", "\xa0", "\u200b", "&amp;", "😀", "#"]
)


@given(
    st.lists(
        st.lists(PIECES | st.text(max_size=3)).map(lambda p: "a" + "".join(p)),
        min_size=1,
        max_size=4,
    )
)
def test_a_text_differs_from_its_original_only_in_the_hidden_spans(repair, texts):
    rows = dat_spark.redact(repair, pa.table({"text": texts}), capitals).to_pylist()
    for text, row in zip(texts, rows, strict=True):
        for span in reversed(row["hidden"]):
            text = f"{text[: span['start']]}[{span['label']}]{text[span['end'] :]}"
        assert row["redacted_text"] == text


def test_a_promised_recall_holds_although_a_documents_names_fare_alike():
    kept = []
    for draw in map(np.random.default_rng, range(200)):
        documents = np.repeat(np.arange(150), draw.geometric(0.3, 150))
        names = LabelledNames(draw.random(150)[documents], documents, np.empty(0))
        kept.append(1 - names.threshold_for(0.8) >= 0.8)
    assert np.mean(kept) >= 0.93


def test_labels_choose_the_threshold_or_say_what_can_be_had(repair, tmp_path):
    output, rows = tmp_path / "safe.jsonl", pa.table({"text": ["We met Anna ."]})
    summary = dat_spark.redact(
        repair, rows, capitals, recall=0.9, labelled=mixed(300, 7), output=output
    )
    assert summary["least_recall"] >= 0.9
    assert json.loads(output.read_text())["redacted_text"] == "We met [PERSON] ."
    with pytest.raises(
        InputError, match=r"can't be promised from \d+ names .* the most is 0\.[678]"
    ):
        redacted(repair, ["a"], recall=0.95, labelled=english(20, 7))
    with pytest.raises(ConfigError, match="needs labels"):
        redacted(repair, ["a"], recall=0.95)


TICKETS = pa.table(
    {
        "id": ["nora.bell@example.org", "t2", "t3", "t4"],
        "text": ["We met Nora Bell .", "", None, " \n"],
        "subject": ["re: nora_bell.pdf", "From Boris", None, "the bell"],
        "phone": [3125550188, 7, None, 2],
        "stars": [3.5, 4.0, None, 1.0],
        "meta": [{"cc": ["a@example.org", "nobody"], "seen": True}, None, None, None],
        "calls": pa.array(
            [[("312-555-0188", 1), ("312-555-0199", 2)], [], None, None],
            pa.map_(pa.string(), pa.int64()),
        ),
    }
)
HIDDEN_IN_TICKETS = {
    "calls": {"PHONE": 2},
    "document_id": {"EMAIL": 1},
    "id": {"EMAIL": 1},
    "meta": {"EMAIL": 1},
    "phone": {"PHONE": 1},
    "redacted_text": {"PERSON": 1},
    "subject": {"PERSON": 2},
}


def test_every_row_and_column_comes_back_redacted(unchanged):
    found = dat_spark.redact(unchanged, TICKETS, capitals)
    assert found.drop_columns("hidden").to_pydict() == {
        "document_id": ["[EMAIL]", "t2", "t3", "t4"],
        "redacted_text": ["We met [PERSON] .", "", None, " \n"],
        "id": ["[EMAIL]", "t2", "t3", "t4"],
        "subject": ["re: [PERSON].pdf", "From [PERSON]", None, "the bell"],
        "phone": [None, 7, None, 2],
        "stars": [3.5, 4.0, None, 1.0],
        "meta": [{"cc": ["[EMAIL]", "nobody"], "seen": True}, None, None, None],
        "calls": [[("[PHONE]", 1), ("[PHONE] 1", 2)], [], None, None],
    }
    assert found.column_names[:4] == ["document_id", "redacted_text", "hidden", "id"]


def test_named_columns_and_identifiers_are_kept(unchanged):
    keep = {"keep_columns": ["id", "subject"], "keep_types": "phone"}
    found = dat_spark.redact(unchanged, TICKETS, capitals, **keep)
    for name in ("id", "subject", "phone", "calls"):
        assert found[name] == TICKETS[name]
    assert found["document_id"] == TICKETS["id"]
    assert found["meta"][0]["cc"][0].as_py() == "[EMAIL]"
    for wrong, cause in ({"keep_columns": "sbject"}, "no such"), ({"keep_types": "PER"}, "choose"):
        with pytest.raises(ConfigError, match=cause):
            dat_spark.redact(unchanged, TICKETS, capitals, **wrong)


def test_naming_types_switches_off_neither_identifiers_nor_patterns(unchanged):
    model = unchanged.controlled(patterns=[(r"C-\d+", "CUSTOMER")])
    rows = pa.table({"text": ["We met Anna in Oslo , a@example.org , C-12"], "ref": ["C-7"]})
    for types, place in ("LOC", "[LOC]"), ("EMAIL", "Oslo"):
        (row,) = dat_spark.redact(model, rows, capitals, types).to_pylist()
        assert row["redacted_text"] == f"We met Anna in {place} , [EMAIL] , [CUSTOMER]"
        assert row["ref"] == "[CUSTOMER]"


def test_nested_json_and_the_files_name_are_redacted(unchanged, tmp_path):
    record = {"text": "We met Nora Bell .", "user": {"login": "nbell", "a@example.org": [1, "x"]}}
    (given := tmp_path / "nora-bell.jsonl").write_text(json.dumps(record))
    (row,) = dat_spark.redact(unchanged, given, capitals).to_pylist()
    assert "[PERSON].jsonl" in row["document_id"]
    assert json.loads(row["other_fields"]) == {"user": {"login": "[PERSON]", "[EMAIL]": [1, "x"]}}


def test_the_summary_counts_by_column_and_type(unchanged, tmp_path):
    summary = dat_spark.redact(unchanged, TICKETS, capitals, output=tmp_path / "safe")
    assert (summary["documents"], summary["hidden"]) == (4, HIDDEN_IN_TICKETS)
    assert pq.read_table(tmp_path / "safe") == dat_spark.redact(unchanged, TICKETS, capitals)


def test_a_language_with_no_frozen_model_is_redacted_and_counted(tmp_path):
    taggers = {"en": capitals, "de": german}
    texts = pa.table({"text": [*texts_of(english(30)), *GERMAN, f"{RUSSIAN} a@example.org"]})
    model = dat_spark.learn(None, texts, tagger=taggers)
    summary = dat_spark.redact(model, texts, taggers, output=tmp_path / "safe")
    last = pq.read_table(tmp_path / "safe").to_pylist()[-1]
    assert (summary["untagged_language"], last["untagged"]) == (1, "language")
    assert last["redacted_text"].endswith("[EMAIL]")
    assert "Анной" not in last["redacted_text"]


def test_spark_gives_the_same_table_and_summary(spark, unchanged, tmp_path):
    frame = from_arrow(spark, TICKETS).repartition(2)
    summary = dat_spark.redact(unchanged, frame, capitals, output=tmp_path / "safe")
    assert summary["hidden"] == HIDDEN_IN_TICKETS
    rows = pq.read_table(tmp_path / "safe").sort_by("id").to_pylist()
    assert rows == dat_spark.redact(unchanged, TICKETS, capitals).to_pylist()


def test_a_failure_does_not_quote_the_text(unchanged):
    def failing(sentences):
        if ["Zoltan"] in sentences:
            raise ValueError(sentences)
        return capitals(sentences)

    with pytest.raises(ModelError) as caught:
        dat_spark.redact(unchanged, pa.table({"text": ["Zoltan"]}), failing)
    assert "Zoltan" not in str(caught.value)
    assert (caught.value.__cause__, caught.value.__suppress_context__) == (None, True)


def test_a_reject_file_does_not_quote_the_text(unchanged, tmp_path):
    spans = [[], [{"start": 0, "end": 3, "text": "Zoltan", "label": "PER"}]]
    good = {"text": "We met Anna", "spans": [{"start": 7, "end": 11, "label": "PER"}]}
    records = [good, *({"text": "Zoltan left", "spans": each} for each in spans)]
    (given := tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, records)))
    dat_spark.redact(unchanged, given, capitals, rejected=(listed := tmp_path / "bad.jsonl"))
    assert ("its own text" in listed.read_text(), "Zol" in listed.read_text()) == (True, False)


def test_spark_hides_the_same(spark, repair):
    texts = texts_of(mixed(30, 4))
    frame = spark.createDataFrame(list(enumerate(texts)), "id long, text string")
    rows = dat_spark.redact(repair, frame, capitals).orderBy("id").collect()
    assert [row.redacted_text for row in rows] == redacted(repair, texts) != texts


def contents_of(file):
    return (
        str(pq.read_table(file).to_pydict()).encode()
        if file.suffix == ".parquet"
        else file.read_bytes()
    )


@pytest.mark.parametrize(
    "flags",
    [["--budget", "0.5"], ["--method", "none"], ["--source", "source.jsonl", "--method", "pooled"]],
)
def test_no_file_that_learn_or_redact_wrote_has_a_secret(cli, flags):
    draw = random.Random(str(flags))
    secrets = ["".join(draw.choices("bcdfgkxz", k=9)).title() for _ in range(3)]
    planted = [
        f"Yesterday we met {name} . It was {name} who asked about the letter ." for name in secrets
    ]
    with Path("in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate([*texts_of(mixed(120)), *planted])])
    Path("source.jsonl").write_text("\n".join(map(json.dumps, english(200).to_pylist())))
    common = "--model", "model", "--tagger", "tests.english:capitals", "--in-process"
    done = cli("learn", "--target", "in.csv", *common, *flags)
    assert done.returncode == 0, done.stderr
    hidden = cli(
        "redact", "--input", "in.csv", "--output", "safe", "--rejected", "bad.jsonl", *common
    )
    assert hidden.returncode == 0, hidden.stderr

    files = [file for file in Path().rglob("*") if file.is_file() and file.name != "in.csv"]
    assert any("artifacts" in file.parts and file.suffix == ".parquet" for file in files)
    written = b"".join(map(contents_of, files)) + (done.stderr + hidden.stderr).encode()
    assert [name for name in secrets if name.lower().encode() in written.lower()] == []


def test_the_floor_can_be_moved_and_no_sentence_can_be_read_back():
    rows = pa.table(
        {"text": [*texts_of(english(60)), "We met Zoltan in Oslo .", "It was Zoltan who asked ."]}
    )
    for fewest, is_kept in ((2, True), (3, False)):
        tables = tables_of(dat_spark.learn(None, rows, tagger=capitals, min_documents=fewest))
        found = (has_key(tables[name], "zoltan") for name in ("pool", "words"))
        assert set(found) == {is_kept}
        assert not any(len(tables.get(name, ())) for name in ("bigrams", "trigrams", "pairs"))


def test_one_switch_keeps_text_out_of_mlflow(cli):
    Path("in.jsonl").write_text("\n".join(map(json.dumps, mixed(60).to_pylist())))
    common = (
        "--model",
        "model",
        "--tagger",
        "tests.english:capitals",
        "--in-process",
        "--no-log-text",
    )
    for job in (["learn", "--target"], ["evaluate", "--input"], ["assess", "--input"]):
        assert (done := cli(*job, "in.jsonl", *common)).returncode == 0, done.stderr
    assert [file for file in Path().rglob("artifacts/**/*") if file.is_file()] == []
    assert b"f1_after" in (store := Path("mlflow.db").read_bytes())
    assert b"Dmitri" not in store


@pytest.mark.parametrize(("name", "cause"), [("B-GUEST", "name GUEST in"), ("O", "find no PER")])
def test_a_type_that_the_labels_renamed_or_dropped_is_refused(name, cause):
    rows = english(60, 2).to_pylist()
    for row in rows:
        row["labels"] = [name if label == "B-PER" else label for label in row["labels"]]
    model = dat_spark.learn(None, english(60), tagger=capitals, labelled=pa.Table.from_pylist(rows))
    with pytest.raises(ConfigError, match=cause):
        dat_spark.pipeline(model, capitals).redact("We met Boris")
    with pytest.raises(ConfigError, match="names PER, and the model gives only"):
        dat_spark.pipeline(model, capitals, threshold={"PER": 0.2})
    if name != "O":
        found = dat_spark.pipeline(model, capitals).redact("Yesterday we met Boris .", "GUEST")
        assert found == "Yesterday we met [GUEST] ."


def test_a_hide_pattern_uncovers_no_name_and_cancels_no_other_pattern(repair):
    model = repair.controlled(patterns=[(r"Anna|ID-\d+", "hide"), (r"ID-\d+", "CLIENT")])
    assert redacted(model, ["We met Anna about ID-42 ."]) == ["We met [PERSON] about [CLIENT] ."]


@pytest.mark.filterwarnings("ignore:the agreement rests")
def test_a_budget_changes_no_redaction(repair):
    cheap = dat_spark.learn(english(300), mixed(300), tagger=capitals, method="repair", budget=0)
    texts = ["They think that the Zebedee is better than the Quirinal .", "Nobody has Xu seen ."]
    assert redacted(cheap, texts) == redacted(repair, texts) != texts
