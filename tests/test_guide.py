"""The guide's first page, run as it is written."""

import csv
import re
import shlex
from pathlib import Path

import openpyxl

from tests.english import mixed

GUIDE = (Path(__file__).parents[1] / "docs/guide.md").read_text()


def test_assess_learn_review_tag(cli, english):
    texts = [" ".join(words).replace(" .", ".") for words in mixed(90)["tokens"].to_pylist()]
    with Path("tickets.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "text"), *enumerate(texts)])
    commands = re.findall(r"```sh\n(.*?)```", GUIDE.split("\n## ")[1], re.DOTALL)
    for command in commands:
        if "--answers" in command:
            workbook = openpyxl.load_workbook("questions.xlsx")
            phrase, _, _, answer, _ = workbook.active[2]
            answer.value = "O"
            workbook.save("questions.xlsx")
        result = cli(*shlex.split(command.replace("\\\n", ""))[1:])
        assert result.returncode == 0, result.stderr

    entities = list(csv.DictReader(Path("entities.csv").read_text("utf-8-sig").splitlines()))
    for row in entities:
        assert texts[int(row["id"])][int(row["start"]) : int(row["end"])] == row["text"]
    assert {"new york", "NEW YORK", "New York"} - {phrase.value} <= {e["text"] for e in entities}
    assert phrase.value not in {row["text"] for row in entities}
    assert "95%" in Path("measured/report.html").read_text()
