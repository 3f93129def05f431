"""What several mixture jobs write."""

from typing import Any

import pyarrow as pa

from dat_spark.corpus.dataset import Dataset
from dat_spark.errors import OutputError
from dat_spark.io.atomic import require_free, staged
from dat_spark.io.location import Location, PathLike
from dat_spark.reports.spreadsheet import write_csv
from dat_spark.workflows.output.destination import Output
from dat_spark.workflows.runtime.corpora import Corpus, returned
from dat_spark.workflows.runtime.job import Job


def require_free_file(path: PathLike, overwrite: bool) -> None:
    if Location.of(path).is_folder():
        raise OutputError(f"{path} is a folder; name a file")
    require_free(path, overwrite)


def save_csv(job: Job, table: pa.Table, path: PathLike, overwrite: bool) -> None:
    with staged(path, overwrite) as file:
        write_csv(table, file)
        text = file.read_text("utf-8")
    job.run.log_text(text, Location.of(path).name)


def deliver(job: Job, rows: Dataset, given: Corpus, output: Output | None, pandas: bool) -> Any:
    """The rows, as a DataFrame if one was `given`; or, once they are written, the job's summary."""
    if output is None:
        return returned(rows, given, pandas)
    totals = output.write(
        rows, [name for name in ("tokens", "labels") if name in rows.schema.names]
    )
    job.summary |= {"output": output.path, "sentences": totals.sentences, "tokens": totals.tokens}
    return job.summary
