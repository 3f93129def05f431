import csv

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dat_spark
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.errors import ConfigError, OutputError
from dat_spark.workflows.output.destination import Output
from dat_spark.workflows.runtime.corpora import as_dataset

words = st.text("aZ1#é-.,\"'\\😀", min_size=1, max_size=4).map("w{}".format)
labelled = st.lists(st.tuples(words, st.sampled_from(["O", "B-X", "I-X"])), min_size=1, max_size=5)


@pytest.mark.parametrize("name", ["a.conll", "a.jsonl", "a.txt", "a.JSONL.gz", "folder"])
@given(sentences=st.lists(labelled, min_size=1, max_size=4))
def test_what_is_written_reads_back(name, sentences, tmp_path):
    tokens, labels = ([[pair[side] for pair in s] for s in sentences] for side in (0, 1))
    rows = as_dataset(pa.table({"tokens": tokens, "labels": labels}))
    totals = Output.of(str(tmp_path / name), None, overwrite=True).write(rows, ["tokens", "labels"])
    table = dat_spark.read(tmp_path / name, format="tokens" if name == "a.txt" else None)
    assert table["tokens"].to_pylist() == tokens
    assert name == "a.txt" or table["labels"].to_pylist() == labels
    assert (totals.sentences, totals.tokens) == (len(tokens), sum(map(len, tokens)))


def test_conllu_has_the_predictions_and_not_the_input_annotation(tmp_path):
    gold = {"labels": [["X", "X"]], "heads": [[0, 1]], "relations": [["root", "dep"]]}
    rows = as_dataset([["Dogs", "bark"]]).collect()
    rows = pa.table(rows.to_pydict() | gold | {"predicted_labels": [["NOUN", "VBP"]]})
    Output.of(str(tmp_path / "a.conllu"), None).write(LocalDataset.of(rows), ["tokens"])
    assert (tmp_path / "a.conllu").read_text().splitlines()[-3:-1] == [
        "1\tDogs\t_\tNOUN\t_\t_\t_\t_\t_\t_",
        "2\tbark\t_\t_\tVBP\t_\t_\t_\t_\t_",
    ]


@pytest.mark.parametrize(("name", "ending"), [("a.XLSX", "xlsx"), ("a.jsonl.zst", "zst")])
def test_a_name_that_promises_another_format_is_refused(name, ending, tmp_path):
    with pytest.raises(ConfigError, match=f"{ending} is not written"):
        Output.of(str(tmp_path / name), None)
    assert Output.of(str(tmp_path / ending), None).format == "parquet"


def test_a_file_in_two_inputs_has_its_bad_records_listed_once(tmp_path):
    (given := tmp_path / "in.jsonl").write_text('{"text": "a b"}\n' * 3 + "{oops\n")
    dat_spark.learn(given, given, method="none", rejected=(listed := tmp_path / "bad.jsonl"))
    assert len(listed.read_text().splitlines()) == 1


@pytest.mark.parametrize(
    ("name", "token"), [("a.txt", "New York"), ("a.conll", "a\tb"), ("a.conllu", "a\tb")]
)
def test_a_failed_write_leaves_the_old_output(name, token, tmp_path):
    (tmp_path / name).write_text("old")
    with pytest.raises(OutputError, match="can't hold the token"):
        Output.of(str(tmp_path / name), None, overwrite=True).write(
            as_dataset([[token]]), ["tokens"]
        )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_folder_of_other_things_is_never_replaced(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(OutputError, match="other things"):
        Output.of(str(tmp_path), None, overwrite=True)


def test_a_negative_number_stays_a_number_in_csv(model, tmp_path):
    cells = ["-5", "-0.25", "-1e-3", "-5+1", "-", "+44", "-2\n=1"]
    with (tmp_path / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "amount"), *(("a b", cell) for cell in cells)])
    dat_spark.translate(model, tmp_path / "in.csv", output=tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        written = [row["amount"] for row in csv.DictReader(file)]
    assert written == [*cells[:3], *(f"'{cell}" for cell in cells[3:])]
