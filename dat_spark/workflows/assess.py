"""`assess`"""

import warnings
from dataclasses import asdict
from typing import Any

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.preparing import prepared
from dat_spark.corpus.writing.writers import rendered
from dat_spark.errors import ConfigError, DatSparkWarning
from dat_spark.evaluation.assess.assessment import Assessment
from dat_spark.evaluation.metrics.label_map import LabelMap, Renames, Types
from dat_spark.io.atomic import require_free, staged
from dat_spark.io.location import Location, PathLike
from dat_spark.reports.assessment import assessment_page, label_studio_tasks
from dat_spark.workflows.runtime.corpora import Corpus
from dat_spark.workflows.runtime.engine import SMALL_BYTES_TO_TAG
from dat_spark.workflows.runtime.job import Summary, running

_REPORT, _CONLL, _TASKS = "report.html", "to_label.conll", "to_label.json"


def assess(
    corpus: Corpus,
    tagger: Any,
    model: Model | PathLike | None = None,
    gold: Corpus | None = None,
    *,
    output: PathLike | None = None,
    overwrite: bool = False,
    group_by: str | None = None,
    sentences: int = 5_000,
    to_label: int = 200,
    seed: int = 0,
    label_map: Renames = None,
    types: Types = None,
    **options: Any,
) -> Assessment:
    """Find out how a frozen model fares on a corpus, and which sentences to label to be sure.

    Args:
        corpus: The text that the model runs on. Its own labels, if any, are not read.
        tagger: The frozen model: a SPEC, a function or a loaded pipeline.
        model: An adaptation model, or where one is saved, to estimate its scores too.
        gold: The sentences of `to_label`, or the first of them, with corrected labels.
        output: A folder for the report and, unless `gold` is given, the sentences to label.
        overwrite: Replace the report there. Sentences to label are never replaced.
        group_by: A column of the corpus, for the figures of each of its values.
        sentences: The frozen model reads a sample of about this size.
        to_label: How many sentences to draw for labelling.
        seed: Of that draw. Give the same one with `gold`.
        label_map: Names that mean the same, for the gold and the tagger: `{"PERSON": "PER"}`.
        types: The types to score. By default, all that the gold has.
        **options: The options of every job, which docs/library.md lists.

    Example:
        >>> found = assess("tickets.csv", "en_core_web_sm", gold="done.conll")  # doctest: +SKIP
        >>> found.estimates.before.f1  # doctest: +SKIP
    """
    with running("assess", options, locals()) as job:
        if min(sentences, to_label) < 1:
            raise ConfigError("--sentences and --to-label must be at least 1")
        scored, loaded = LabelMap.of(label_map, types), None if model is None else job.model(model)
        job.expect([corpus, gold], small_bytes=SMALL_BYTES_TO_TAG)
        if output is not None:
            require_free(f"{output}/{_REPORT}", overwrite)
        style = loaded.tokenisation if loaded else None
        frozen, rows = job.tagger(tagger), job.read(corpus, "input", style)
        frozen, fitting = prepared(frozen, [loaded] if loaded else [], rows)
        assessment = Assessment.of(
            rows,
            frozen,
            next(iter(fitting), None),
            None if gold is None else job.read(gold, "gold", style).collect(),
            label_map=scored,
            group_by=group_by,
            sentences=sentences,
            to_label=to_label,
            seed=seed,
        )
        page = assessment_page(assessment)
        job.run.log_text(page, _REPORT)
        job.summary |= _summary(assessment)
        if output is not None:
            job.summary["report"] = _written(f"{output}/{_REPORT}", page.encode(), overwrite)
            if gold is None:
                job.summary["to_label"] = _write_to_label(assessment, output)
    return assessment


def _write_to_label(assessment: Assessment, folder: PathLike) -> str:
    """A file that is there may hold the user's corrections, so it is left alone."""
    files = {
        f"{folder}/{_CONLL}": rendered(assessment.to_label, "conll", ["tokens", "labels"]),
        f"{folder}/{_TASKS}": label_studio_tasks(assessment.to_label).encode(),
    }
    for path, content in files.items():
        if (place := Location.of(path)).entry() is None:
            _written(path, content, overwrite=False)
        elif place.read_bytes() != content:
            message = f"{path} is kept, as it may hold corrections; move it away to get a new draw"
            warnings.warn(message, DatSparkWarning, stacklevel=2)
    return f"{folder}/{_CONLL}"


def _written(path: str, content: bytes, overwrite: bool) -> str:
    with staged(path, overwrite) as draft:
        draft.write_bytes(content)
    return path


def _summary(assessment: Assessment) -> Summary:
    summary = {"found": assessment.found} | asdict(assessment.overall)
    summary["changed_by_model"] = assessment.changed_by_model
    summary["groups"] = {
        name: asdict(diagnostics) for name, diagnostics in assessment.by_group.items()
    }
    if (estimates := assessment.estimates) is None:
        return summary | {"unverified": "no score is known until sentences are labelled"}
    summary |= {"f1_before": estimates.before.f1.value, "estimates": asdict(estimates)}
    return summary | ({"f1_after": estimates.after.f1.value} if estimates.after else {})
