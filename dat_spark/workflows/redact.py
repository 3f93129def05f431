"""`redact`: a corpus in, and the same rows out with their personal data replaced."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pyarrow as pa

from dat_spark._util.progress import report
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.preparing import prepared, tagger_of
from dat_spark.adaptation.redaction.recall import LabelledNames
from dat_spark.adaptation.redaction.redacting import UNTAGGED, Redaction, Replacement
from dat_spark.adaptation.redaction.rows import TALLY, redacted, tally, without_counts
from dat_spark.corpus.dataset import Dataset, LocalDataset, summed
from dat_spark.errors import ConfigError
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import unquoted
from dat_spark.io.location import PathLike
from dat_spark.workflows.output.destination import Destination, Output, OutputFormat, Standard
from dat_spark.workflows.runtime.corpora import Corpus, each_corpus, returned
from dat_spark.workflows.runtime.job import Job, Summary, running
from dat_spark.workflows.tag import open_input


def redact(
    model: Model | PathLike,
    corpus: Corpus,
    tagger: Any = None,
    types: Iterable[str] | str | None = None,
    recall: float | None = None,
    *,
    labelled: Corpus | None = None,
    replacement: Replacement = "type",
    key: str | bytes | None = None,
    threshold: float | None = None,
    keep_types: Iterable[str] | str | None = None,
    keep_columns: Iterable[str] | str | None = None,
    output: Destination = None,
    output_format: OutputFormat | None = None,
    overwrite: bool = False,
    pandas: bool = False,
    **options: Any,
) -> Any:
    """Hide the names and identifiers in a table's rows. Some names will still show.

    Args:
        model: The model that `dat-spark learn` made: its folder, runs:/ID/model or
            models:/NAME@ALIAS. In Python, it may be the model itself.
        corpus: The files or folders of documents to redact. In Python, it may also be an Arrow,
            pandas or Spark table.
        tagger: The frozen model, if it is not the one that the model remembers. Give it as to
            `dat-spark learn`.
        types: The entity types to hide. By default these are persons, and the types of the model's
            patterns. Identifiers and the matches of patterns are hidden whatever is named here.
        recall: Choose the threshold that hides this share of the names, from 0 to 1, with 95%
            confidence.
        labelled: Documents with correct labels, on which `recall` is measured. By default the
            model's own labels are used.
        replacement: What stands in place of a name: "type" writes [PERSON], "mask" asterisks, and
            "pseudonym" [PERSON_3f9a…]. Pseudonyms need a key in the variable DAT_SPARK_SECRET.
        key: The secret under which one name always gets the same pseudonym. By default the variable
            DAT_SPARK_SECRET.
        threshold: A word is hidden if its score reaches this number. A lower one hides more.
        keep_types: The identifiers to leave as they are: ADDRESS, CARD, EMAIL, HANDLE, IBAN, IP,
            NATIONAL_ID, PHONE or SECRET.
        keep_columns: The columns to leave as they are. All others are redacted, even ids.
        output: The file or folder to write the rows to. In Python, they are returned if there is
            none.
        output_format: The format to write. By default the ending of `output` decides, and any other
            name gets Parquet.
        overwrite: Replace an earlier result at `output`.
        pandas: Return a pandas DataFrame.
        **options: The options of every job, which docs/library.md lists.

    Returns:
        A row for each document, with `document_id`, `redacted_text`, the `hidden` spans and the
        other columns. With an `output`, the summary instead, which counts what was `hidden`.

    Example:
        >>> redact(model, "tickets.csv", output="safe.csv")  # doctest: +SKIP
    """
    arguments = {name: value for name, value in locals().items() if name != "key"}
    with running("redact", options, arguments) as job, unquoted():
        reading = job.options.reading.keeping_blank()
        job.options = replace(job.options, log_text=False, reading=reading)
        if recall is not None and threshold is not None:
            raise ConfigError("--recall chooses the threshold, so it can't go with --threshold")
        if labelled is not None and recall is None:
            raise ConfigError("--labelled is for --recall; to learn from it, give it to learn")
        format = output_format or ("jsonl" if output is Standard.OUTPUT else None)
        loaded, place = job.model(model), job.output(output, format, overwrite)
        if place is not None and place.format in ("txt", "conll", "conllu"):
            raise ConfigError(
                "redact writes a row for each document; name .jsonl, .csv or a folder"
            )
        frozen = tagger_of(loaded, tagger)
        job.expect(each_corpus(labelled))
        sentences, _ = open_input(job, corpus, loaded.tokenisation, frozen)
        frozen, (loaded,) = prepared(frozen, [loaded], sentences)
        redaction = Redaction.of(
            loaded, frozen, types, replacement, key, threshold, keep_types, keep_columns
        )
        if recall is not None:
            redaction = _with_recall(job, redaction, recall, labelled, loaded, frozen)
        job.use_model(loaded)
        job.summary["threshold"] = (
            None if frozen.by_language else redaction.threshold_for(loaded, frozen)
        )
        rows = redacted(sentences, loaded, frozen, redaction, counted=place is not None)
        if place is None:
            return returned(rows, corpus, pandas)
        job.summary |= {"output": place.path} | _written(place, rows)
        return job.summary


def _written(place: Output, rows: Dataset) -> Summary:
    """Write the rows, and count what was hidden in them, without redacting any twice."""
    if isinstance(rows, LocalDataset):
        parts = [TALLY.empty_table()]

        def tallied(batch: pa.Table) -> pa.Table:
            parts[0] = summed(pa.concat_tables([*parts, tally(batch)]), "column", "label")
            return without_counts(batch)

        totals, counts = place.write(rows, layout=tallied), parts[0]
    else:
        with rows.cached() as held:
            totals = place.write(held, layout=without_counts)
            counts = held.map(tally, TALLY).sum_by("column", "label").collect()
    hidden: dict[str, dict[str, int]] = {}
    summary: Summary = {"documents": totals.sentences, "hidden": hidden}
    for column, label, count in sorted(zip(*counts.to_pydict().values(), strict=True)):
        if column == UNTAGGED.name:
            summary[f"untagged_{label}"] = count
        else:
            hidden.setdefault(column, {})[label] = count
            report(f"Hidden in {column}: {count:,} {label}")
    return summary


def _with_recall(
    job: Job,
    redaction: Redaction,
    recall: float,
    labelled: Corpus | None,
    model: Model,
    tagger: Adapter,
) -> Redaction:
    parts = [job.read(each, "gold", model.tokenisation).collect() for each in each_corpus(labelled)]
    if not parts and model.labels is None:
        raise ConfigError(
            "--recall needs labels: give --labelled, or a model that learned from some"
        )
    rows = pa.concat_tables(parts or [model.labels], promote_options="permissive")
    names = LabelledNames.of(rows, model, tagger, redaction.types)
    threshold = names.threshold_for(recall)
    others = float((names.other_scores >= threshold).mean()) if len(names.other_scores) else 0.0
    report(f"A recall of {recall:g} hides about {others:.1%} of the other words too")
    job.summary |= {"least_recall": names.least_recall(threshold), "other_words_hidden": others}
    return replace(redaction, threshold=threshold)
