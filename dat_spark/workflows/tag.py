"""`tag`"""

from typing import Any

from dat_spark.adaptation.annotating import annotated, document_rows, entity_rows
from dat_spark.adaptation.decoding import Threshold
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.preparing import tagger_of, warn_of_other_languages
from dat_spark.errors import ConfigError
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
from dat_spark.workflows.runtime.corpora import Corpus, session_of
from dat_spark.workflows.runtime.engine import SMALL_BYTES_TO_TAG
from dat_spark.workflows.runtime.job import running

# A few minutes' work for a transformer on one core.
TASK_BYTES = 1 << 20
_PREDICTED = ("predicted_heads", "predicted_relations", "predicted_labels")


def tag(
    model: Model | PathLike,
    corpus: Corpus,
    tagger: Any = None,
    *,
    output: Destination = None,
    output_format: OutputFormat | None = None,
    overwrite: bool = False,
    entities: bool = False,
    pandas: bool = False,
    threshold: Threshold = None,
    documents: bool = False,
    prose_only: bool = False,
    **options: Any,
) -> Any:
    """Rewrite text, run the frozen model, and put its labels on the original words.

    Args:
        model: The model that `dat-spark learn` made: its folder, runs:/ID/model or
            models:/NAME@ALIAS. In Python, it may be the model itself.
        corpus: The files or folders of text to tag. In Python, it may also be an Arrow, pandas or
            Spark table, or a list of lists of words.
        tagger: The frozen model, if it is not the one that the model remembers. Give it as to
            `dat-spark learn`.
        output: The file or folder to write the rows to. In Python, they are returned if there is
            none.
        output_format: The format to write. By default the ending of `output` decides, and any other
            name gets Parquet.
        overwrite: Replace an earlier result at `output`.
        entities: Give one row for each entity, in place of one for each sentence.
        pandas: Return a pandas DataFrame.
        threshold: Keep only entities with this confidence: one number, or one for a type, as in
            PERSON=0.2. In Python, it may be a mapping.
        documents: Give one row for each document, with its text and its entities.
        prose_only: Leave menus, code and the lines that a site repeats untagged.
        **options: The options of every job, which docs/library.md lists.

    Returns:
        What `translate` returns, with `predicted_labels` and `entities`.

    Example:
        >>> tag(model, "crawl/", output="tagged")  # doctest: +SKIP
    """
    with running("tag", options, locals()) as job:
        loaded = job.model(model).with_threshold(threshold)
        if entities and documents:
            raise ConfigError("a row is one entity or one document; give --entities or --documents")
        layout = entity_rows if entities else document_rows if documents else None
        usual: OutputFormat = "csv" if entities else "jsonl" if documents else "conll"
        format = output_format or (usual if output is Standard.OUTPUT else None)
        place = open_output(job, output, format, overwrite)
        if place is not None and place.format == "txt":
            raise ConfigError("plain text can't hold labels; write .conll, .jsonl or Parquet")
        if place is not None and place.format in ("conll", "conllu") and layout:
            raise ConfigError("CoNLL has a row for each token; write entities as .csv or .jsonl")
        frozen, job.task_bytes = tagger_of(loaded, tagger), TASK_BYTES
        sentences, piped_format = open_input(job, corpus, loaded.tokenisation, SMALL_BYTES_TO_TAG)
        if output is Standard.OUTPUT and not layout:
            place = open_output(job, output, output_format or piped_format or format, overwrite)
        job.use_model(loaded)
        if session_of(corpus) is None and corpus is not Standard.INPUT:
            warn_of_other_languages(sentences, frozen)
        rows = annotated(sentences, loaded, frozen, prose_only)
        predicted = [name for name in _PREDICTED if name in rows.schema.names]
        columns = ["tokens", *token_columns(sentences), *predicted]
        return deliver(job, rows, corpus, place, columns, pandas, layout)
