"""`dat-spark demo`"""

from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import job_command
from dat_spark.cli.flags import Overwrite

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob


@job_command
def demo(
    job: "CommandJob",
    keep: Annotated[
        str | None, typer.Option(metavar="DIR", help="Keep the corpora and the model here.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Learn on Spark, translate and score, on a small synthetic example."""
    from dat_spark.cli.evaluate import show_evaluation
    from dat_spark.workflows.demo import demo

    evaluation = demo(keep, overwrite, job=job)
    if not job.flags.json:
        show_evaluation(evaluation)
