"""Plant personal data in every column and file name, run the jobs, and search what they wrote."""

import csv
import gzip
import io
import json
import random
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from stdnum import iban, luhn

from tests.english import english, mixed, texts_of

TAGGER = "--tagger", "tests.english:capitals"
# The user's own files are in `given`, and outputs that are meant to hold the text in `shown`.
MAY_HOLD_TEXT = ("given", "shown")


def invented_person(draw):
    def word():
        return "".join(draw.choice("bdgkvz") + draw.choice("aiou") for _ in range(4))

    def digits(count):
        return "".join(draw.choices("123456789", k=count))

    card, account = f"4{digits(14)}", digits(18)
    return {
        "name": f"{word().title()} {word().title()}",
        "email": f"{word()}.{word()}@example.org",
        "phone": f"312-555-{digits(4)}",
        "card": card + luhn.calc_check_digit(card),
        "account": f"DE{iban.calc_check_digits(f'DE00{account}')}{account}",
        "host": f"198.51.100.1{digits(2)}",
        "handle": f"@{word()}",
    }


def planted(draw):
    """Write a folder of tickets, and return each string that would give a customer away.

    Each customer writes three times, and each file is there twice, so no floor of counts saves one.
    """
    people, folder = [invented_person(draw) for _ in range(3)], Path("given/tickets")
    folder.mkdir(parents=True)
    for number, person in enumerate(people):
        details = " , ".join(value for key, value in person.items() if key != "name")
        rows = [
            {"id": f"{person['email']}/{n}", "text": f"{opening} {person['name']} of {details} ."}
            | person
            for n, opening in enumerate(["Yesterday we met", "It was", "The letter was sent to"])
        ]
        rows += [{"text": text} for text in texts_of(mixed(45, number))]
        for stem in (person["name"].replace(" ", "_"), person["email"]):
            with (folder / f"{stem}.csv").open("w", newline="") as file:
                writer = csv.DictWriter(file, ["id", "text", *person])
                writer.writeheader()
                writer.writerows(rows)
    gold = [
        {"tokens": ["Ask", *p["name"].split(), p["email"]], "labels": ["O", "B-PER", "I-PER", "O"]}
        for p in people
    ]
    # `paper` learns only if the source has words of its own, in the places of the target's.
    own = {"tokens": "It was Quentin Young of Leeds .".split(), "labels": ["O"] * 7}
    source = [*english(200).to_pylist(), own, own]
    corpora = {"source": source, "gold": 2 * gold + mixed(30, 9).to_pylist()}
    for name, rows in corpora.items():
        Path(f"given/{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    values = (value for person in people for value in person.values())
    return [part for value in values for part in telling_parts(value)]


def telling_parts(value):
    local = value.lower().lstrip("@").partition("@")[0]
    return local.replace(".", " ").split() if local[0].isalpha() else [local]


def unpacked(data):
    """All that a file holds, with whatever is compressed in it unpacked."""
    if data.startswith(b"PAR1"):
        table = pq.read_table(pa.BufferReader(data))
        return f"{table.schema.metadata} {table.to_pydict()}".encode()
    if data.startswith(b"\x1f\x8b"):
        return unpacked(gzip.decompress(data))
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return b" ".join(unpacked(archive.read(name)) for name in archive.namelist())
    # NumPy stores a string with four bytes for each letter.
    return data.replace(b"\0", b"")


def leaks(secrets, folders):
    """The secrets that each file under these folders has, in its name or its content."""
    files = [file for folder in folders for file in (folder, *folder.rglob("*")) if file.is_file()]
    contents = {str(file): (bytes(file) + unpacked(file.read_bytes())).lower() for file in files}
    found = {name: [s for s in secrets if s.encode() in data] for name, data in contents.items()}
    return {name: own for name, own in found.items() if own}


def run_and_search(cli, seed, jobs):
    secrets = planted(random.Random(seed))
    Path("shown").mkdir()
    for job in jobs:
        done = cli(*job, "--in-process")
        assert done.returncode == 0, done.stderr
    assert any(Path().rglob("artifacts/**/*.parquet")), "MLflow has the model"
    found = leaks(secrets, [path for path in Path().iterdir() if path.name not in MAY_HOLD_TEXT])
    assert not found, "\n".join(f"{name} has {own[:4]}" for name, own in found.items())
    return secrets


LEARN = "learn", "--target", "given/tickets", "--model", "model", *TAGGER


@pytest.mark.parametrize(
    "flags",
    [
        ["--budget", "0.5"],
        # Such a model holds its labelled sentences, and its copy in MLflow must not.
        ["--labelled", "given/gold.jsonl", "--model", "shown/model"],
        ["--source", "given/source.jsonl"],
        ["--source", "given/source.jsonl", "--method", "pooled"],
        ["--source", "given/source.jsonl", "--method", "paper"],
    ],
    ids=" ".join,
)
def test_no_model_holds_personal_data(cli, flags):
    run_and_search(cli, str(flags), [[*LEARN, *flags]])


def test_only_outputs_that_are_meant_to_hold_the_text_have_personal_data(cli):
    uses = "--model", "model", "--input", "given/tickets"
    scores = "--model", "model", "--input", "given/gold.jsonl"
    compares = "--source", "given/source.jsonl", "--target", "given/tickets"
    jobs = [
        LEARN,
        ["redact", *uses, *TAGGER, "--output", "safe", "--rejected", "rejected.jsonl"],
        ["redact", *uses, *TAGGER, "--output", "safe.csv"],
        ["tag", *uses, *TAGGER, "--output", "shown/tagged"],
        ["translate", *uses, "--output", "shown/translated"],
        ["assess", *uses, *TAGGER, "--output", "shown/assessment"],
        ["review", *uses, *TAGGER, "--output", "shown/review.csv"],
        ["evaluate", *scores, *TAGGER],
        ["compare", *scores, *TAGGER, "--output", "shown/ranking"],
        ["divergence", *compares, "--output", "shown/divergence", "--profiles", "profiles"],
    ]
    secrets = run_and_search(cli, 0, jobs)
    # The search does find them where they are.
    assert {s for own in leaks(secrets, [Path("shown/tagged")]).values() for s in own} == {*secrets}
