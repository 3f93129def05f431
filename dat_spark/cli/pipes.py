"""The input and output of a command that can also sit in a pipe."""

from typing import TYPE_CHECKING

from dat_spark.adaptation.styles import warn_if_unlike
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.options import Style
from dat_spark.corpus.standard_input import StandardInput
from dat_spark.workflows.output import Output, OutputFormat

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob


def open_ends(
    job: "CommandJob",
    inputs: list[str] | None,
    output: str | None,
    format: OutputFormat | None,
    overwrite: bool,
    style: Style | None,
) -> tuple[Dataset, Output]:
    """With either end a standard stream, the job starts neither Spark nor MLflow."""
    destination = Output.of(output, format, overwrite)
    job.prints_data = output is None
    if not inputs or output is None:
        job.in_process, job.is_tracked = True, False
    if inputs:
        job.expect(inputs, delta=destination.format == "delta")
        sentences = job.read(inputs, "input", style)
        warn_if_unlike(sentences, style)
        return sentences, destination
    piped = StandardInput.open(job.read_options(style))
    if output is None and format is None and piped.format in ("conll", "jsonl"):
        destination = Output.of(None, "conll" if piped.format == "conll" else "jsonl")
    return LocalDataset(piped.batches, piped.schema), destination


def token_columns(sentences: Dataset) -> list[str]:
    """The input's other columns with a value for each token, as CoNLL has them: labels last."""
    others = [name for name in sentences.schema.names if name.startswith("column_")]
    is_listed = [
        name for name in others if hasattr(sentences.schema.field(name).type, "value_type")
    ]
    return is_listed + [name for name in sentences.schema.names if name == "labels"]
