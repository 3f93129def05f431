"""Each command's flags come from the signature and the docstring of its function."""

import inspect
import re
from collections.abc import Sequence
from pkgutil import resolve_name

import pytest
from pydantic import PositiveInt

import dat_spark
from dat_spark.cli.commands import COMMANDS, Command
from dat_spark.cli.flags import flags_of
from dat_spark.cli.job import build
from dat_spark.workflows.runtime.corpora import Corpus
from dat_spark.workflows.runtime.job import running

each_command = pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)


def count(
    corpus: Corpus,
    *,
    min_words: PositiveInt = 1,
    keep: Sequence[str] = (),
    exact: bool = True,
    key: str | None = None,
    **options,
):
    """Count the sentences.

    Args:
        corpus: The text to count. In Python, a table will do too.
        min_words: Shorter sentences of `corpus` are
            not [counted].
        keep: Keep this column.
        exact: Count every sentence.
        key: A secret.
    """
    with running("count", options, locals()) as job:
        job.summary["got"] = f"{corpus!r} {min_words!r} {keep!r} {exact!r}"


@pytest.fixture
def run_count(monkeypatch, capsys):
    monkeypatch.setattr("dat_spark.workflows.tag.count", count, raising=False)
    monkeypatch.setattr("typer.rich_utils.MAX_WIDTH", 200)
    command = build(Command("count", "tag:count", {"corpus": "input"}, options=("encoding",)))

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            command.main(arguments, "count")
        return stop.value.code, "".join(capsys.readouterr())

    return run


def test_a_keyword_and_its_docstring_entry_make_a_flag(run_count):
    assert "got: 'a' 1 () True" in run_count("--input=a")[1]
    given = ("--input=a", "--input=b", "--min-words=3", "--keep=id", "--no-exact")
    assert "got: ['a', 'b'] 3 ['id'] False" in run_count(*given)[1]
    _, help = run_count("--help")
    assert "Shorter sentences of --input are not [counted]." in help
    assert "Python" not in help


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ([], "--input"),
        (["--input=a", "--min-words=0"], "--min-words"),
        (["--input=a", "--key=secret"], "--key"),
        (["--input=a", "--master=local"], "--master"),
    ],
)
def test_a_missing_wrong_or_unused_flag_is_refused(run_count, arguments, named):
    code, message = run_count(*arguments)
    assert (code, named in message) == (2, True)


@each_command
def test_each_flag_has_sentences_as_its_help(command):
    wrong = [flag.name for flag in flags_of(command) if not re.fullmatch(r"[A-Z].+\.", flag.help)]
    assert wrong == []
    assert build(command).help.startswith(command.summary())


@each_command
def test_each_command_is_a_public_function_with_an_example(command):
    function = resolve_name(command.path)
    assert getattr(dat_spark, function.__name__) is function
    assert "Example:" in function.__doc__
    keywords = inspect.signature(function).parameters
    assert {*command.renamed, *command.required, *command.defaults} <= set(keywords)


def test_a_command_that_reads_no_corpus_has_no_flags_for_one():
    flags = {flag.name for flag in build(COMMANDS["rollback"]).params}
    assert flags == {"name", "tracking", "experiment", "json", "verbose", "conf"}


def test_the_source_is_optional(target):
    assert dat_spark.learn(target=target).id == dat_spark.learn(None, target).id
