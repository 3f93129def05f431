"""`dat-spark divergence`"""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dat_spark.cli.command import job_command
from dat_spark.cli.flags import OptionalTaggers, Overwrite

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob

GroupBy = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="A column, or host, day or document.")
]
MinGroupTokens = Annotated[int, typer.Option(min=1, help="Smaller groups are not measured.")]
Perplexity = Annotated[bool, typer.Option(help="Take the language model's measures too.")]

_SHOWN = ("jensen_shannon", "target_tokens_unknown", "cosine_top_5000", "perplexity")
_MOST_NAMES = 10


def _scheduled(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Scheduled runs")


def _limit(side: str) -> Any:
    help = f"Exit with code 7 if {side}. 1.5x is a multiple of the reference. Repeats."
    return _scheduled("MEASURE=NUMBER", help)


FailAbove = Annotated[list[str] | None, _limit("above")]
FailBelow = Annotated[list[str] | None, _limit("below")]


@job_command
def divergence(
    job: "CommandJob",
    source: Annotated[
        list[str], typer.Option(metavar="NAME=PATH", help="What the model knows. Repeats.")
    ],
    target: Annotated[
        list[str], typer.Option(metavar="NAME=PATH", help="A corpus or a stored profile. Repeats.")
    ],
    output: Annotated[str, typer.Option(metavar="DIR", help="For the report and the measures.")],
    group_by: GroupBy = None,
    min_group_tokens: MinGroupTokens = 200,
    perplexity: Perplexity = True,
    model: Annotated[
        str | None, typer.Option(metavar="DIR", help="Measure after translation too.")
    ] = None,
    tagger: OptionalTaggers = None,
    predictor: Annotated[
        str | None, typer.Option(metavar="DIR", help="Predict accuracy; see `mixture fit`.")
    ] = None,
    overwrite: Overwrite = False,
    profiles: Annotated[str | None, _scheduled("DIR", "Add each target to DIR/NAME.")] = None,
    cumulative: Annotated[
        bool, _scheduled("", "Measure all that those profiles then hold.", "--cumulative")
    ] = False,
    history: Annotated[str | None, _scheduled("PATH", "Append to this Delta table.")] = None,
    batch_id: Annotated[
        str | None, _scheduled("ID", "A batch is added once. By default, a hash of its text.")
    ] = None,
    at: Annotated[
        datetime | None, _scheduled("DATE", "The history's time, in UTC. By default now.")
    ] = None,
    fail_above: FailAbove = None,
    fail_below: FailBelow = None,
) -> None:
    """Measure how far targets are from sources, and write a report."""
    flags = dict(locals())
    from dat_spark.workflows.divergence import measure_divergence

    try:
        measure_divergence(**flags)
    finally:  # The measures are there to show after an alert too.
        if "measures" in job.summary and not job.flags.json:
            _show(job.summary["measures"])
            _show_names(job.summary.get("changed_names", []))


def _show_names(rows: list[dict[str, Any]]) -> None:
    from dat_spark.cli.terminal import show_table

    if rows:
        columns = ["target", "spelling", "label", "change", "documents", "documents_before"]
        show_table(columns, ([row[name] for name in columns] for row in rows[:_MOST_NAMES]))


def _show(rows: list[dict[str, Any]]) -> None:
    from dat_spark.cli.terminal import show_table
    from dat_spark.divergence.catalogue import MEASURES

    pairs: dict[tuple[str, str], dict[str, str]] = {}
    for row in rows:
        name, values = row["measure"], (row["value"], row["translated"])
        shown = (format(value, MEASURES[name].style) for value in values if value is not None)
        pairs.setdefault((row["source"], row["target"]), {})[name] = " -> ".join(shown)
    names = [name for name in _SHOWN if any(row["measure"] == name for row in rows)]
    lines = [[*pair, *(cells[name] for name in names)] for pair, cells in pairs.items()]
    show_table(["source", "target", *names], lines)
