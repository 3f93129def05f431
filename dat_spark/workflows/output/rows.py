"""The two ends of a job that turns a corpus into rows: where they come from, and where they go."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

import pyarrow as pa

from dat_spark.adaptation.lessons import warn_if_unlike
from dat_spark.corpus.dataset import Dataset, LocalDataset, Step
from dat_spark.corpus.options import Style
from dat_spark.corpus.reading.formats import StandardInput
from dat_spark.errors import ConfigError, warn
from dat_spark.io.location import PathLike
from dat_spark.workflows.output.destination import Output, OutputFormat
from dat_spark.workflows.runtime.corpora import Corpus, returned, session_of
from dat_spark.workflows.runtime.engine import SMALL_BYTES
from dat_spark.workflows.runtime.job import Job


class Standard(Enum):
    """A standard stream, in place of a corpus or an output."""

    INPUT = "input"
    OUTPUT = "output"


Destination = PathLike | Standard | None


def open_output(
    job: Job, output: Destination, format: OutputFormat | None, overwrite: bool
) -> Output | None:
    """None if the rows go back to the caller."""
    if output is None and format is not None:
        raise ConfigError("--output-format needs --output")
    if output is None:
        return None
    return job.output(None if isinstance(output, Standard) else output, format, overwrite)


def open_input(
    job: Job, corpus: Corpus, style: Style | None, small_bytes: int = SMALL_BYTES
) -> tuple[Dataset, OutputFormat | None]:
    """The sentences, and the format of standard input if standard output should keep it."""
    if corpus is Standard.INPUT:
        job.needs.one_process, job.is_tracked = True, False
        if job.options.rejected:
            warn("--rejected is for files; on standard input, a bad record ends the job")
        piped = StandardInput.open(job.read_options(style))
        kept: dict[str, OutputFormat] = {"conll": "conll", "jsonl": "jsonl"}
        return LocalDataset(piped.batches, piped.schema), kept.get(piped.format)
    job.expect([corpus], small_bytes=small_bytes)
    sentences = job.read(corpus, "input", style)
    if session_of(corpus) is None:  # A look at a DataFrame's first rows would run a Spark job.
        warn_if_unlike(sentences, style)
    return sentences, None


def deliver(
    job: Job,
    rows: Dataset,
    corpus: Corpus,
    output: Output | None,
    columns: Sequence[str],
    pandas: bool,
    layout: Step | None = None,
) -> Any:
    """The rows; or, once they are written to `output`, the job's summary."""
    if output is None:
        if layout is not None:
            rows = rows.map(layout, layout(rows.schema.empty_table()).schema)
        return returned(rows, corpus, pandas)
    totals = output.write(rows, columns, layout)
    shown_if_0 = {"sentences", "tokens", "rewritten"} | ({"entities"} & set(rows.schema.names))
    job.summary["output"] = output.path
    job.summary |= {name: n for name, n in vars(totals).items() if n or name in shown_if_0}
    job.summary["rewritten_share"] = totals.rewritten / max(totals.tokens, 1)
    return job.summary


def token_columns(sentences: Dataset) -> list[str]:
    """The input's other columns with a value for each token, as CoNLL has them: labels last."""
    others = [
        field.name
        for field in sentences.schema
        if field.name.startswith("column_") and pa.types.is_list(field.type)
    ]
    return others + [name for name in sentences.schema.names if name == "labels"]
