"""`dat-spark stream`"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from dat_spark.cli.command import Summary, job_command
from dat_spark.cli.flags import ModelPath
from dat_spark.errors import ConfigError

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
        typer.Option(metavar="DIR", help="Gets the Delta tables sentences, rejected and files."),
    ],
    checkpoint: Annotated[str, typer.Option(metavar="DIR", help="For Spark. It may be lost.")],
    once: Annotated[bool, typer.Option("--once", help="Drain what has arrived, and exit.")] = False,
    tagger: Annotated[
        str | None, typer.Option(metavar="SPEC", help="Also label the text with this frozen model.")
    ] = None,
    interval_seconds: Annotated[float, _pace("Between looks at the input.", 0)] = 5,
    settle_seconds: Annotated[float, _pace("A file must be unchanged for so long.", 0)] = 5,
    max_files_per_batch: Annotated[int, _pace("From a folder.")] = 256,
    max_bytes_per_batch: Annotated[int, _pace("From a folder, as stored.")] = 4 << 30,
    max_records_per_batch: Annotated[int, _pace("From Kafka.")] = 100_000,
    profile: Annotated[str | None, _drift("Add each batch to this profile.", "DIR")] = None,
    history: Annotated[
        str | None, _drift("Append its measures to this Delta table.", "DIR")
    ] = None,
    source: Annotated[list[str] | None, _drift("To measure against. Repeats.", "NAME=PATH")] = None,
    group_by: Annotated[str | None, _drift("Such as host or day.", "COLUMN")] = None,
) -> Summary:
    """Translate files or messages into Delta as they arrive, exactly once."""
    import signal

    from dat_spark.cli.stream_parts import Rewriting, drift_follower, require_apart
    from dat_spark.corpus.files import absolute
    from dat_spark.spark.stream.folder import Folder
    from dat_spark.spark.stream.kafka import SCHEME, Topic
    from dat_spark.spark.stream.landing import Landing
    from dat_spark.spark.stream.running import Input, Stream
    from dat_spark.spark.stream.state import State

    if job.in_process or job.options.rejected:
        raise ConfigError("a stream runs on Spark, and keeps its rejects in the table `rejected`")
    if history and not source:
        raise ConfigError("--history needs a --source to measure against")
    rewriting = Rewriting.of(model, tagger, follows_style=job.options.tokenisation is None)
    options = job.read_options(rewriting.model.tokenisation)
    arriving: Input
    if input.startswith(SCHEME):
        arriving = Topic.of(input, options, max_records_per_batch, job.options.kafka_properties)
    else:
        require_apart(input, [output, checkpoint, profile, history])
        limits = max_files_per_batch, max_bytes_per_batch
        arriving = Folder(Landing(absolute(input), options, settle_seconds, *limits))
    job.expect(delta=True, kafka=isinstance(arriving, Topic))

    state = State(output)
    running = Stream(arriving, state, checkpoint, rewriting, job.options.max_rejected_share)
    with state.locked():
        signal.signal(signal.SIGTERM, lambda *_: running.stop())
        job.run.set_tag("stream_id", state.id)
        if profile or history:
            running.follower = drift_follower(
                job, rewriting, profile, history, source or [], group_by
            )
        running.run(job.spark, once, interval_seconds)
    return {"output": output, "model_id": rewriting.model.id, **running.totals}
