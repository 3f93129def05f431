"""`translate`"""

from typing import Any

from dat_spark.adaptation.annotating import annotated
from dat_spark.adaptation.model import Model
from dat_spark.io.location import PathLike
from dat_spark.workflows.output.destination import OutputFormat
from dat_spark.workflows.output.rows import (
    Destination,
    Standard,
    deliver,
    open_input,
    open_output,
    token_columns,
)
from dat_spark.workflows.runtime.corpora import Corpus
from dat_spark.workflows.runtime.job import running


def translate(
    model: Model | PathLike,
    corpus: Corpus,
    *,
    output: Destination = None,
    output_format: OutputFormat | None = None,
    overwrite: bool = False,
    pandas: bool = False,
    **options: Any,
) -> Any:
    """Rewrite text in the source's words, one token for one token.

    Args:
        model: The model that `dat-spark learn` made: its folder, runs:/ID/model or
            models:/NAME@ALIAS. In Python, it may be the model itself.
        corpus: The files or folders of text to rewrite. In Python, it may also be an Arrow, pandas
            or Spark table, or a list of lists of words.
        output: The file or folder to write the rows to. In Python, they are returned if there is
            none.
        output_format: The format to write. By default the ending of `output` decides, and any other
            name gets Parquet.
        overwrite: Replace an earlier result at `output`.
        pandas: Return a pandas DataFrame.
        **options: The options of every job, which docs/library.md lists.

    Returns:
        The sentences with `translation`, `rewritten` and `model_id`: a lazy Spark DataFrame if
        the corpus was one, or else an Arrow table. With `output`, the job's summary.

    Example:
        >>> translate(model, [["BRCA1", "binds", "DNA"]])["translation"]  # doctest: +SKIP
    """
    with running("translate", options, locals()) as job:
        loaded = job.model(model)
        place = open_output(job, output, output_format, overwrite)
        sentences, piped_format = open_input(job, corpus, loaded.tokenisation)
        if output is Standard.OUTPUT:
            place = open_output(job, output, output_format or piped_format, overwrite)
        job.use_model(loaded)
        columns = ["translation", *token_columns(sentences)]
        return deliver(job, annotated(sentences, loaded), corpus, place, columns, pandas)
