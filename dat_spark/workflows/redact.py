"""`redact`"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pyarrow as pa

from dat_spark._util.progress import report
from dat_spark.adaptation.learning.multilingual import warn_of_other_languages
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.preparing import prepared
from dat_spark.adaptation.redaction.recall import LabelledNames
from dat_spark.adaptation.redaction.redacting import Redaction, Replacement
from dat_spark.adaptation.redaction.rows import redacted
from dat_spark.errors import ConfigError
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import unquoted
from dat_spark.io.location import PathLike
from dat_spark.workflows.output.destination import OutputFormat
from dat_spark.workflows.output.rows import Destination, Standard, open_input, open_output
from dat_spark.workflows.runtime.corpora import Corpus, each_corpus, returned, session_of
from dat_spark.workflows.runtime.engine import SMALL_BYTES_TO_TAG
from dat_spark.workflows.runtime.job import Job, running
from dat_spark.workflows.tag import TASK_BYTES


def redact(
    model: Model | PathLike,
    corpus: Corpus,
    tagger: Any,
    types: Iterable[str] | str | None = None,
    recall: float | None = None,
    *,
    labelled: Corpus | None = None,
    replacement: Replacement = "type",
    key: str | bytes | None = None,
    threshold: float | None = None,
    output: Destination = None,
    output_format: OutputFormat | None = None,
    overwrite: bool = False,
    pandas: bool = False,
    **options: Any,
) -> Any:
    """Replace the names in documents. Some will still show, so this is no anonymisation.

    Args:
        model: A model, or where one is saved.
        corpus: Paths, or an Arrow, pandas or Spark table.
        tagger: The frozen model: a SPEC, a function or a loaded pipeline, or a list of them.
        types: The types to hide. By default persons, and those of the model's patterns.
        recall: The share of names to hide, with 95% confidence. It chooses the threshold.
        labelled: Documents with correct labels, for `recall`. By default the model's own.
        replacement: "type" writes [PERSON], "mask" asterisks, and "pseudonym" [PERSON_3f9a…].
        key: The secret under which one name always gets the same pseudonym. By default the
            variable DAT_SPARK_SECRET.
        threshold: The score from which a word is hidden. A lower one hides more.
        output: A file or folder to write the rows to, in place of returning them.
        output_format: By default the ending of `output` decides, and any other name is Parquet.
        overwrite: Replace an earlier result at `output`.
        pandas: Return a pandas DataFrame.
        **options: The options of every job, which docs/library.md lists.

    Returns:
        A row for each document, with `document_id`, `redacted_text` and the `hidden` spans.

    Example:
        >>> redact(model, "tickets.csv", "en_core_web_sm", output="safe.csv")  # doctest: +SKIP
    """
    arguments = {name: value for name, value in locals().items() if name != "key"}
    with running("redact", options, arguments) as job, unquoted():
        job.options = replace(job.options, log_text=False)
        if recall is not None and threshold is not None:
            raise ConfigError("--recall chooses the threshold, so it can't go with --threshold")
        if labelled is not None and recall is None:
            raise ConfigError("--labelled is for --recall; to learn from it, give it to learn")
        format = output_format or ("jsonl" if output is Standard.OUTPUT else None)
        loaded, place = job.model(model), open_output(job, output, format, overwrite)
        if place is not None and place.format in ("txt", "conll", "conllu"):
            raise ConfigError(
                "redact writes a row for each document; name .jsonl, .csv or a folder"
            )
        frozen, job.task_bytes = job.tagger(tagger), TASK_BYTES
        job.expect(each_corpus(labelled))
        sentences, _ = open_input(job, corpus, loaded.tokenisation, SMALL_BYTES_TO_TAG)
        frozen, (loaded,) = prepared(frozen, [loaded], sentences)
        if session_of(corpus) is None and corpus is not Standard.INPUT:
            warn_of_other_languages(sentences, frozen)
        redaction = Redaction.of(loaded, frozen, types, replacement, key, threshold)
        if recall is not None:
            redaction = _with_recall(job, redaction, recall, labelled, loaded, frozen)
        job.use_model(loaded)
        job.summary["threshold"] = None if frozen.by_language else redaction.threshold_for(frozen)
        rows = redacted(sentences, loaded, frozen, redaction)
        if place is None:
            return returned(rows, corpus, pandas)
        totals = place.write(rows)
        job.summary |= {"output": place.path, "documents": totals.sentences}
        return job.summary


def _with_recall(
    job: Job,
    redaction: Redaction,
    recall: float,
    labelled: Corpus | None,
    model: Model,
    tagger: Adapter,
) -> Redaction:
    parts = [job.read(each, "gold", model.tokenisation).collect() for each in each_corpus(labelled)]
    if not parts and "labels" not in model.tables:
        raise ConfigError(
            "--recall needs labels: give --labelled, or a model that learned from some"
        )
    rows = pa.concat_tables(parts or [model.tables["labels"]], promote_options="permissive")
    names = LabelledNames.of(rows, model, tagger, redaction.types)
    threshold = names.threshold_for(recall)
    others = float((names.other_scores >= threshold).mean()) if len(names.other_scores) else 0.0
    report(f"A recall of {recall:g} hides about {others:.1%} of the other words too")
    job.summary |= {"least_recall": names.least_recall(threshold), "other_words_hidden": others}
    return replace(redaction, threshold=threshold)
