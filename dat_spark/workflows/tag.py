"""`tag` and `translate`, which turn a corpus into rows, with standard streams as with files."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from dat_spark.adaptation.annotating import annotated, document_rows, entity_rows
from dat_spark.adaptation.decoding import Threshold
from dat_spark.adaptation.lessons import warn_if_unlike
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.preparing import tagger_of, warn_of_other_languages
from dat_spark.corpus.dataset import Dataset, LocalDataset, Step
from dat_spark.corpus.options import Style
from dat_spark.corpus.reading.formats import StandardInput
from dat_spark.errors import ConfigError, warn
from dat_spark.frozen.adapter import Adapter
from dat_spark.io.location import PathLike
from dat_spark.workflows.output.destination import Destination, Output, OutputFormat, Standard
from dat_spark.workflows.runtime.corpora import Corpus, returned, session_of
from dat_spark.workflows.runtime.engine import SMALL_BYTES, SMALL_BYTES_TO_TAG
from dat_spark.workflows.runtime.job import Job, running

# A few minutes' work for a transformer on one core.
_TASK_BYTES = 1 << 20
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
        place = job.output(output, format, overwrite)
        if place is not None and place.format == "txt":
            raise ConfigError("plain text can't hold labels; write .conll, .jsonl or Parquet")
        if place is not None and place.format in ("conll", "conllu") and layout:
            raise ConfigError("CoNLL has a row for each token; write entities as .csv or .jsonl")
        frozen = tagger_of(loaded, tagger)
        sentences, piped_format = open_input(job, corpus, loaded.tokenisation, frozen)
        if output is Standard.OUTPUT and not layout:
            place = job.output(output, output_format or piped_format or format, overwrite)
        job.use_model(loaded)
        rows = annotated(sentences, loaded, frozen, prose_only)
        predicted = [name for name in _PREDICTED if name in rows.schema.names]
        columns = ["tokens", *_token_columns(sentences), *predicted]
        return _delivered(job, rows, corpus, place, columns, pandas, layout)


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
        place = job.output(output, output_format, overwrite)
        sentences, piped_format = open_input(job, corpus, loaded.tokenisation)
        if output is Standard.OUTPUT:
            place = job.output(output, output_format or piped_format, overwrite)
        job.use_model(loaded)
        columns = ["translation", *_token_columns(sentences)]
        return _delivered(job, annotated(sentences, loaded), corpus, place, columns, pandas)


def open_input(
    job: Job, corpus: Corpus, style: Style | None, tagger: Adapter | None = None
) -> tuple[Dataset, OutputFormat | None]:
    """The sentences, and the format of standard input if standard output should keep it.

    Give the `tagger` that is to read them. Its work is slow, so Spark then pays off sooner.
    """
    if corpus is Standard.INPUT:
        job.needs.one_process, job.is_tracked = True, False
        if job.options.rejected:
            warn("--rejected is for files; on standard input, a bad record ends the job")
        piped = StandardInput.open(job.read_options(style))
        kept: dict[str, OutputFormat] = {"conll": "conll", "jsonl": "jsonl"}
        return LocalDataset(piped.batches, piped.schema), kept.get(piped.format)
    job.task_bytes = _TASK_BYTES if tagger else None
    job.expect([corpus], small_bytes=SMALL_BYTES_TO_TAG if tagger else SMALL_BYTES)
    sentences = job.read(corpus, "input", style)
    if session_of(corpus) is None:  # A look at a DataFrame's first rows would run a Spark job.
        warn_if_unlike(sentences, style)
        if tagger:
            warn_of_other_languages(sentences, tagger)
    return sentences, None


def _delivered(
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


def _token_columns(sentences: Dataset) -> list[str]:
    """The input's other columns with a value for each token, as CoNLL has them: labels last."""
    others = [
        field.name
        for field in sentences.schema
        if field.name.startswith("column_") and pa.types.is_list(field.type)
    ]
    return others + [name for name in sentences.schema.names if name == "labels"]
