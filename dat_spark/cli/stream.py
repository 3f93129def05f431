"""`dat-spark stream`"""

import signal
import threading
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dat_spark.cli.command import job_command
from dat_spark.cli.divergence import FailAbove, FailBelow
from dat_spark.cli.flags import (
    ModelPath,
    OptionalTaggers,
    ProseOnly,
    ReplacementFlag,
    ThresholdFlag,
)

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob


def _pace(help: str, least: int = 1) -> Any:
    return typer.Option(help=help, min=least, rich_help_panel="Pace")


def _drift(help: str, metavar: str) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="Divergence")


@job_command
def stream(
    job: "CommandJob",
    model: ModelPath,
    input: Annotated[
        str, typer.Option(metavar="DIR", help="A landing folder, or kafka://HOST:PORT/TOPIC.")
    ],
    output: Annotated[
        str,
        typer.Option(metavar="DIR", help="Gets the Delta tables and the report."),
    ],
    checkpoint: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="It may be lost.", show_default="inside the output"),
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Drain what has arrived, and exit.")] = False,
    tagger: OptionalTaggers = None,
    threshold: ThresholdFlag = None,
    prose_only: ProseOnly = False,
    min_agreement: Annotated[
        float | None,
        typer.Option(metavar="F1", help="Exit with code 7 if a student agrees less than this."),
    ] = None,
    redact: Annotated[
        list[str] | None,
        typer.Option(metavar="TYPE", help="Write only documents, with these types hidden."),
    ] = None,
    replacement: ReplacementFlag = "type",
    keep_pooling: Annotated[
        bool, typer.Option("--keep-pooling", help="Let a `repair` model learn from each batch.")
    ] = False,
    interval_seconds: Annotated[float, _pace("Between looks at the input.", 0)] = 5,
    settle_seconds: Annotated[float, _pace("A file must be unchanged for so long.", 0)] = 5,
    max_files_per_batch: Annotated[int, _pace("From a folder.")] = 256,
    max_bytes_per_batch: Annotated[int, _pace("From a folder, as stored.")] = 4 << 30,
    max_records_per_batch: Annotated[int, _pace("From Kafka.")] = 100_000,
    profile: Annotated[str | None, _drift("Add each batch to this profile.", "DIR")] = None,
    history: Annotated[
        str | None, _drift("Append its measures to this Delta table.", "DIR")
    ] = None,
    source: Annotated[
        list[str] | None, _drift("To measure each batch against. Repeats.", "NAME=PATH")
    ] = None,
    group_by: Annotated[str | None, _drift("Such as host or day.", "COLUMN")] = None,
    min_group_tokens: Annotated[
        int,
        typer.Option(min=1, help="Smaller groups are not measured.", rich_help_panel="Divergence"),
    ] = 200,
    fail_above: FailAbove = None,
    fail_below: FailBelow = None,
) -> None:
    """Rewrite and tag files or messages into Delta as they arrive, exactly once."""
    flags = dict(locals())
    from dat_spark.workflows.stream import stream

    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    stream(**flags, stop=stop)
