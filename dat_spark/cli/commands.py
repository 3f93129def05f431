"""The list of commands, in the order and the groups in which `dat-spark --help` shows them.

A command takes its flags and their help from its function. An entry here says only how the
command differs from that function.
"""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from dat_spark.cli import terminal

# The options that jobs share, as `JobOptions` describes them. `READING` stands for all of those
# that say how a corpus is read.
ENGINE = ("master", "in_process")
TRACKING = ("tracking", "experiment", "log_text")
REJECTS = ("rejected", "max_rejected_share")
READING = "reading"
# A command has these too if it reads a corpus and takes a `tagger`.
COSTS = ("cache", "max_calls", "max_characters")


@dataclass(frozen=True, eq=False)
class Command:
    """A command that calls one function of `dat_spark.workflows`.

    Args:
        name: What the user types, such as `tag` or `mixture fit`.
        function: The module and the function, such as `tag:tag`.
        renamed: The flags that are not named after their keywords, by keyword.
        required: The optional keywords without which the command's result would be lost.
        defaults: The defaults that differ from the function's.
        is_filter: It reads standard input and writes standard output, unless files are named.
        options: The shared options that have an effect on this job.
        show: Prints the function's result for a person. It is not called with `--json`.
    """

    name: str
    function: str
    renamed: Mapping[str, str] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    is_filter: bool = False
    options: tuple[str, ...] = (READING, *REJECTS, *ENGINE, *TRACKING)
    show: Callable[[Any, Mapping[str, Any]], None] | None = None

    @property
    def path(self) -> str:
        return f"dat_spark.workflows.{self.function}"

    def summary(self) -> str:
        """The first line of the function's docstring.

        It is read from the source, because importing every job would make `--help` take seconds.
        """
        module, name = self.function.split(":")
        source = files("dat_spark.workflows") / f"{module.replace('.', '/')}.py"
        statements = ast.parse(source.read_bytes()).body
        (function,) = (s for s in statements if isinstance(s, ast.FunctionDef) and s.name == name)
        return (ast.get_docstring(function) or "").partition("\n")[0]


_INPUT = {"corpus": "input"}
_OUTPUT = ("output",)

GROUPS = {
    "Everyday": [
        Command("learn", "learn:learn", required=("model",)),
        Command("tag", "tag:tag", _INPUT, is_filter=True),
        Command("redact", "redact:redact", _INPUT, is_filter=True),
        Command(
            "assess",
            "assess:assess",
            _INPUT,
            defaults={"output": "assessment"},
            show=terminal.show_assessment,
        ),
        Command("evaluate", "evaluate:evaluate", {"gold": "input"}, show=terminal.show_evaluation),
    ],
    "Get started": [
        Command("demo", "demo:demo", options=(*ENGINE, *TRACKING), show=terminal.show_demo),
        Command("fetch", "fetch:fetch", options=(*ENGINE, *TRACKING), show=terminal.show_pairs),
        Command("doctor", "doctor:doctor", {"outputs": "output"}, options=(*ENGINE, "tracking")),
    ],
    "Understand and improve a model": [
        Command("review", "review:review", {"target": "input"}, _OUTPUT),
        Command("control", "review:control", required=_OUTPUT, options=("encoding", *TRACKING)),
        Command("inspect", "models:inspect", options=(), show=terminal.show_inspection),
        Command("translate", "tag:translate", _INPUT, is_filter=True),
        Command(
            "compare",
            "compare:compare",
            _INPUT | {"models": "model"},
            _OUTPUT,
            show=terminal.show_ranking,
        ),
    ],
    "Run in production": [
        Command(
            "stream",
            "stream.job:stream",
            options=(READING, "max_rejected_share", "master", *TRACKING),
            show=terminal.show_findings,
        ),
        Command(
            "divergence",
            "divergence:measure_divergence",
            required=_OUTPUT,
            show=terminal.show_divergence,
        ),
        Command("upkeep", "upkeep:upkeep", {"paths": "path"}, options=(*ENGINE, *TRACKING)),
        Command("register", "registry:register", options=TRACKING),
        Command("rollback", "registry:rollback", options=("tracking", "experiment")),
    ],
}

MIXTURE = [
    Command("mixture train", "mixture.models:train_mixture", required=("models",)),
    Command(
        "mixture score",
        "mixture.models:score_mixtures",
        required=_OUTPUT,
        show=terminal.show_scores,
    ),
    Command("mixture fit", "mixture.prediction:fit_predictor", required=("predictor",)),
    Command("mixture choose", "mixture.prediction:choose_mixture", show=terminal.show_choices),
    Command("mixture parse", "mixture.prediction:parse", _INPUT, _OUTPUT),
    Command(
        "mixture resample",
        "mixture.models:resample",
        required=_OUTPUT,
        options=(READING, *REJECTS, *TRACKING),
    ),
]

COMMANDS = {each.name: each for group in (*GROUPS.values(), MIXTURE) for each in group}
