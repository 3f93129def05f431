"""The guide's first pages and the README's quick start, run as they are written."""

import csv
import json
import re
import shlex
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest

import dat_spark
from dat_spark.corpus.writers import rendered
from tests.english import english as english_text
from tests.english import mixed, texts_of

ROOT = Path(__file__).parents[1]


def commands_in(page, sections):
    text = "".join((ROOT / page).read_text().split("\n## ")[sections])
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", "")
    return [shlex.split(line)[1:] for line in lines.splitlines() if line.startswith("dat-spark")]


def write_tickets(texts, name="tickets.csv"):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(texts)])


def entities(name="entities.csv"):
    return list(csv.DictReader(Path(name).read_text("utf-8-sig").splitlines()))


def test_assess_label_learn_tag_and_review(cli, english):
    gold = {tuple(row["tokens"]): row["labels"] for row in mixed(90).to_pylist()}
    write_tickets(texts := [" ".join(words).replace(" .", ".") for words in gold])
    for command in [
        *commands_in("docs/guide.md", slice(1, 2)),
        *commands_in("docs/guide.md", slice(3, 4)),
    ]:
        if "--labelled" in command:
            tokens = dat_spark.read("assessment/to_label.conll")["tokens"].to_pylist()
            done = pa.table({"tokens": tokens, "labels": [gold[tuple(words)] for words in tokens]})
            Path("assessment/to_label.conll").write_bytes(
                rendered(done, "conll", done.column_names)
            )
        if "--answers" in command:
            workbook = openpyxl.load_workbook("questions.xlsx")
            workbook.active["D2"] = "O"
            workbook.save("questions.xlsx")
        assert (result := cli(*command)).returncode == 0, result.stderr

    for row in entities():
        assert texts[int(row["id"])][int(row["start"]) : int(row["end"])] == row["text"]
    assert {("new york", "LOC"), ("ANNA", "PER")} <= {(e["text"], e["label"]) for e in entities()}
    assert "The adaptation gains" in Path("assessment/report.html").read_text()
    assert len(dat_spark.load("model").answers) == 1


def test_a_type_of_one_s_own_is_taught_from_start_to_end(cli, distilbert):
    pytest.importorskip("onnxruntime")
    drugs = "aspirin ibuprofen codeine morphine insulin penicillin warfarin tramadol".split()
    frames = "I took {} for the pain.", "Is {} safe at night?", "They gave her {} again."
    texts = texts_of(english_text(150))
    texts += [f"{frame.format(word)[:-1]} {n}." for n in "12" for frame in frames for word in drugs]
    texts += ["They gave her soup again.", "I took time for the pain."]
    write_tickets(texts, "posts.csv")
    gold = {tuple(row["tokens"]): row["labels"] for row in english_text(150).to_pylist()}
    for command in commands_in("docs/guide.md", slice(2, 3)):
        if "--labelled" in command:
            path = Path(command[command.index("--labelled") + 1])
            tokens = dat_spark.read(path)["tokens"].to_pylist()
            marked = [["B-DRUG" if word in drugs else "O" for word in words] for words in tokens]
            labels = list(map(gold.get, map(tuple, tokens), marked))
            done = pa.table({"tokens": tokens, "labels": labels})
            path.write_bytes(rendered(done, "conll", done.column_names))
        assert (result := cli(*command)).returncode == 0, result.stderr

    found = [row["text"] for row in entities("drugs.csv") if row["label"] == "DRUG"]
    assert sorted(found) == sorted(drugs * 6)
    assert "DRUG" in Path("drugs/report.html").read_text()
    unseen = dat_spark.pipeline("drug-model")("They gave her amoxicillin again.")
    assert [(entity["text"], entity["label"]) for entity in unseen] == [("amoxicillin", "DRUG")]


def test_the_readme_s_example_is_what_its_quick_start_gives(cli, english, shared):
    written, adapted = re.findall(
        r"^(?:spaCy alone|with dat_spark) +(.*)", (ROOT / "README.md").read_text(), re.MULTILINE
    )
    text = " ".join(re.sub(r"[][]", "", written).split())
    lines = (shared / "corpora/raw/tweets.jsonl").read_text().splitlines()
    write_tickets([text, *(json.loads(line)["text"] for line in lines[:300])])
    for command in commands_in("README.md", slice(1, 2)):
        assert (result := cli(*command, "--no-tracking")).returncode == 0, result.stderr
    assert [row["text"] for row in entities() if row["id"] == "0"] == re.findall(
        r"\[(.*?)]", adapted
    )
    assert [entity.text for entity in english(text).ents] == re.findall(r"\[(.*?)]", written)


def test_every_link_between_the_pages_leads_to_a_heading():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"]\(([\w./]*)#?([\w-]*)\)", page.read_text()):
            assert (linked := page.parent / (name or page.name)).exists(), (page.name, name)
            assert not anchor or anchor in anchors(linked), (page.name, name, anchor)
