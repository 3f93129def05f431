"""`dat-spark doctor`"""

from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import job_command

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob


@job_command
def doctor(
    job: "CommandJob",
    output: Annotated[
        list[str] | None,
        typer.Option(metavar="DIR", help="Must be writable. Repeats.", show_default="."),
    ] = None,
) -> None:
    """Check Java, versions, jars, the cluster, MLflow and write access."""
    from dat_spark.workflows.doctor import doctor

    doctor(output or ["."], job=job)


def jars(
    connectors: Annotated[list[str], typer.Argument(help="Any of delta, kafka, s3 and azure.")],
) -> None:
    """Print what `spark-submit --packages` needs, for the Spark that is installed here."""
    from dat_spark.spark.versions import packages

    print(packages(connectors))
