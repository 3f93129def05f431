"""The shell and Python examples of the README and the docs, run page by page.

Each page starts in a folder with the files that the examples name, and a cheap frozen model stands
in for the pretrained ones. An example that needs Spark, MLflow, a download or minutes is not run,
but its flags must parse and its imports must succeed.
"""

import ast
import csv
import json
import re
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

import dat_spark
from dat_spark.cli.commands import COMMANDS
from dat_spark.cli.job import build
from dat_spark.corpus.writers import rendered
from dat_spark.synthetic import synthetic_corpus
from dat_spark.workflows.runtime.corpora import as_dataset
from tests.english import english, mixed, texts_of
from tests.frozen.small_models import small_encoder

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)

# A saved CRF, since a model remembers that, and no function.
TAGGER = "./names"
PRETRAINED = re.compile(r"\b[a-z]{2}_core_\w+|(onnx(-int8)?:)?dslim/[\w-]+")
ENCODER = re.compile(r"(?<=--encoder )\S*sentence-transformers/\S+")
SLOW_COMMAND = re.compile(
    r"^(demo|doctor|fetch|mixture|register|rollback|stream|upkeep)\b"
    r"|--(history|promote|predictor|answers|output-format delta)\b|out/human|drug"
)
SLOW_PYTHON = re.compile(r"\bspark\b|mlflow|spacy|presidio|_mixture\(|from_texts")

# Bash expands the variables and loops. It finds no program, and prints each command's arguments.
RECORDER = r"""
PATH=/nonexistent
command_not_found_handle() { :; }
dat-spark() { printf '%s\0' "$@" >&3; printf '\1' >&3; }
spark-submit() {
    until [[ $1 == jobs/* ]]; do shift; done
    job=${1#jobs/}; shift; dat-spark "${job%.py}" "$@"
}
exec 3>&2 2>/dev/null
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """What the examples take for granted: the user's corpora, and what earlier pages have made."""
    folder = tmp_path_factory.mktemp("examples")

    def write(name, rows, format):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(rendered(rows, format, ["tokens", "labels"]))

    texts = texts_of(mixed(90))
    with (folder / "tickets.csv").open("w", newline="") as file:
        rows = [(number, text, "mail") for number, text in enumerate(texts)]
        csv.writer(file).writerows([("id", "text", "channel"), *rows])
    for name in ("crawl/2024-05-07", "a-good-week"):
        (folder / name).mkdir(parents=True)
        pages = (json.dumps({"url": "https://example.com/", "text": text}) for text in texts)
        (folder / name / "pages.jsonl").write_text("\n".join(pages))
    write("assessment/to_label.conll", mixed(90), "conll")
    write("english/text/a.txt", english(60), "txt")
    write("news.conllu", as_dataset(english(60)).collect(), "conllu")
    write("web.conllu", as_dataset(mixed(60)).collect(), "conllu")
    write("genes/mouse/a.conll", source := synthetic_corpus("source", 200), "conll")
    write("genes/human/a.conll", target := synthetic_corpus("target", 200), "conll")
    write("genes/human/b.conll", synthetic_corpus("target", 100, seed=1), "conll")

    tickets = folder / "tickets.csv"
    dat_spark.Crf.train(english(200), quick=True).save(folder / TAGGER)
    model = dat_spark.learn(target=tickets, tagger=folder / TAGGER, model=folder / "model")
    model.save(folder / "demo/model")
    for day in ("monday", "tuesday"):
        dat_spark.tag(model, tickets, output=folder / "tagged" / day)
    dat_spark.learn(source, target, model=folder / "out/model")
    dat_spark.Crf.train(source).save(folder / "out/crf")
    return folder


def commands_in(script):
    done = subprocess.run(["bash", "-c", RECORDER + script], capture_output=True, check=False)
    return [line.split("\0")[:-1] for line in done.stderr.decode().split("\1")[:-1]]


def run_command(cli, arguments):
    name = " ".join(arguments[: 2 if arguments[0] == "mixture" else 1])
    if name == "jars":
        assert cli(*arguments).returncode == 0
        return
    command = build(COMMANDS[name])
    values = command.make_context(name, arguments[len(name.split()) :]).params
    reads_standard_input = COMMANDS[name].is_filter and not values["input"]
    if not reads_standard_input and not SLOW_COMMAND.search(" ".join(arguments)):
        more = {"overwrite": "--overwrite", "tracking": "--no-tracking"}
        result = cli(*arguments, *(flag for key, flag in more.items() if key in values))
        assert result.returncode == 0, (arguments, result.stderr)


def run_python(program, names):
    tree = ast.parse(program)
    if "presidio" in program and not find_spec("presidio_analyzer"):
        return
    if SLOW_PYTHON.search(program):
        tree.body = [line for line in tree.body if ast.unparse(line).startswith("from dat_spark")]
    exec(compile(tree, "example", "exec"), names)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_of_a_page_run(page, files, cli):
    shutil.copytree(files, Path.cwd(), dirs_exist_ok=True)
    names = {"dat_spark": dat_spark, "frame": pd.read_json("a-good-week/pages.jsonl", lines=True)}
    text = PRETRAINED.sub(TAGGER, page.read_text())
    for language, example in BLOCK.findall(ENCODER.sub(lambda _: small_encoder(), text)):
        if language == "python":
            run_python(example, names)
            continue
        commands = commands_in(example)
        assert len(commands) >= len(re.findall(r"^dat-spark ", example, re.MULTILINE))
        for arguments in commands:
            run_command(cli, arguments)
