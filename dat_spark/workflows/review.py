"""`review` and `control`, by which a person corrects a model without learning it again."""

import os
from typing import Any

import pyarrow as pa
from pydantic import PositiveInt

from dat_spark._util.progress import report
from dat_spark.adaptation.model import FORMAT, Model
from dat_spark.adaptation.parts.control import Pairs, Words
from dat_spark.adaptation.parts.patterns import PatternList
from dat_spark.adaptation.parts.review.questions import best_questions
from dat_spark.adaptation.parts.review.sheet import PATTERN_MARK, answered_phrases
from dat_spark.adaptation.preparing import prepared, tagger_of
from dat_spark.errors import ConfigError, OutputError
from dat_spark.evaluation.scores import LabelMap, Types
from dat_spark.io.atomic import protect, require_free, staged
from dat_spark.io.location import Location, PathLike
from dat_spark.reports.review_sheet import write_csv_sheet, write_xlsx_sheet
from dat_spark.tracking.pyfunc import log_model
from dat_spark.tracking.registry import load
from dat_spark.workflows.runtime.corpora import Corpus
from dat_spark.workflows.runtime.engine import SMALL_BYTES_TO_TAG
from dat_spark.workflows.runtime.job import Job, running
from dat_spark.workflows.runtime.saved import require_kept, stated_in, with_answers

_WRITERS = {"csv": write_csv_sheet, "xlsx": write_xlsx_sheet}


def review(
    model: Model | PathLike,
    target: Corpus | None = None,
    tagger: Any = None,
    questions: PositiveInt = 100,
    *,
    answers: PathLike | pa.Table | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    types: Types = None,
    sentences: PositiveInt = 20_000,
    **options: Any,
) -> Any:
    """Write a sheet of the phrases that matter most, or store its answers in a model.

    Args:
        model: The model that `dat-spark learn` made. What it has answers for is not asked again.
        target: The text that the model will run on, from which the questions are taken.
        tagger: The frozen model, if it is not the one that the model remembers. Give it as to
            `dat-spark learn`.
        questions: Ask this many questions.
        answers: A sheet that you have filled in. Its answers are stored in a new model, and nothing
            is asked.
        output: The sheet to write, ending in .xlsx or .csv. With `answers`, it is the folder for
            the new model.
        overwrite: Replace `output`, unless answers would be lost.
        types: Ask only about these entity types, and by default about those that are names. With
            `answers`, accept these types too.
        sentences: The frozen model reads a sample of about this many sentences.
        **options: The options of every job, which docs/library.md lists.

    Returns:
        `phrase`, `count`, `suggested`, `examples` and an empty `answer`, best question first.
        `Model.reviewed` takes that table once it is filled in. With `answers`, the new model.

    Example:
        >>> review(model, "tickets.csv", output="sheet.xlsx")  # doctest: +SKIP
    """
    with running("review", options, locals()) as job:
        if (answers is None) == (target is None):
            raise ConfigError("give --input to get questions, or --answers to store them")
        wanted, encoding = LabelMap.of(types=types).types, job.read_options().encoding
        if answers is not None:
            protect([answers])
            loaded = _to_edit(model)
            if output is not None:  # The answers of a model that is replaced there are kept.
                FORMAT.require_free(output, overwrite)
                loaded = with_answers(loaded, stated_in(output).get("answers"))
            reviewed = loaded.reviewed(answers, wanted, encoding)
            _publish(job, reviewed, output, overwrite)
            # An answer about a whole shape of words, such as every @handle, becomes a pattern.
            job.summary |= {"answers": len(reviewed.answers), "patterns": len(reviewed.patterns)}
            return reviewed
        if min(questions, sentences) < 1:
            raise ConfigError("--questions and --sentences must be at least 1")
        if output is not None:
            if (ending := os.fspath(output).rpartition(".")[2].lower()) not in _WRITERS:
                raise ConfigError(f"the sheet {output} must end in .xlsx or .csv")
            require_free(output, overwrite)
        loaded = job.model(model)
        if output is not None:
            _require_no_new_answers(output, loaded, encoding)
        job.expect([target], small_bytes=SMALL_BYTES_TO_TAG)
        frozen, rows = tagger_of(loaded, tagger), job.read(target, "input", loaded.tokenisation)
        frozen, (loaded,) = prepared(frozen, [loaded], rows)
        report("Finding the phrases that matter most")
        sheet = best_questions(loaded, rows, frozen, questions, sentences, wanted)
        if output is not None:
            with staged(output, overwrite) as draft:
                _WRITERS[ending](sheet, draft)
        job.use_model(loaded)
        job.summary |= {"sheet": output, "questions": len(sheet)}
        job.summary["uses_asked_about"] = sum(sheet["count"].to_pylist())
    return sheet


def control(
    model: Model | PathLike,
    *,
    output: PathLike | None = None,
    never: Words | None = None,
    force: Pairs | None = None,
    ban: Pairs | None = None,
    patterns: PatternList | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Model:
    """Give a model these control lists in place of its own, without learning it again.

    Args:
        model: The model that `dat-spark learn` made: its folder, runs:/ID/model or
            models:/NAME@ALIAS. In Python, it may be the model itself.
        output: The folder to save the new model in. It may be the model's own.
        never: A CSV file of words that must never be rewritten, under the header word. In Python,
            it may be the words themselves.
        force: A CSV file of rewrites that are always made, under the headers word and replacement.
            In Python, it may be the pairs themselves.
        ban: A CSV file of rewrites that are never made, under the headers word and replacement. In
            Python, it may be the pairs themselves.
        patterns: A CSV file with a pattern or phrase in each row, and the type that its matches
            get: an entity type, O for none, or hide. Given alone, it leaves the other lists as they
            are. In Python, it may be pairs of a regular expression and a type.
        overwrite: Replace a model at `output`, unless it has answers or labels that this lacks.
        **options: The options of every job, which docs/library.md lists.

    Example:
        >>> control("model", never=["BRCA1"], output="model-2")  # doctest: +SKIP
    """
    with running("control", options, locals()) as job:
        protect([never, force, ban, patterns])
        encoding = job.read_options().encoding
        controlled = _to_edit(model).controlled(never, force, ban, patterns, encoding)
        _publish(job, controlled, output, overwrite)
        job.summary["rules"] = len(controlled.control)
        job.summary |= {"patterns": len(controlled.patterns)} if len(controlled.patterns) else {}
    return controlled


def _require_no_new_answers(sheet: PathLike, model: Model, encoding: str) -> None:
    if Location.of(sheet).entry() is None:
        return
    stored = {" ".join(phrase) for phrase in model.answers["phrase"].to_pylist()}
    stored |= {f"{PATTERN_MARK} {pattern}" for pattern in model.patterns["pattern"].to_pylist()}
    if new := answered_phrases(sheet, encoding) - stored:
        raise OutputError(
            f"{sheet} has {len(new)} answers that the model lacks, so it is not replaced; store "
            "them with --answers, or choose another name"
        )


def _to_edit(model: Model | PathLike) -> Model:
    """It is not protected as an input, since the edited model keeps all else and may replace it."""
    return model if isinstance(model, Model) else load(model)


def _publish(job: Job, model: Model, output: PathLike | None, overwrite: bool) -> None:
    """Save an edited model, unless a person's work would be lost by that, and log it."""
    if output is not None:
        FORMAT.require_free(output, overwrite)
        require_kept(output, model)
        model.save(output, overwrite)
    log_model(job.run, model)
    job.summary |= {"model": output, "model_id": model.id}
