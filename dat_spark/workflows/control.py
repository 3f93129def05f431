"""`control`"""

from typing import Any

from dat_spark.adaptation.model import FORMAT, Model
from dat_spark.adaptation.parts.control import Pairs, Words
from dat_spark.adaptation.parts.patterns import PatternList
from dat_spark.io.atomic import protect
from dat_spark.io.location import PathLike
from dat_spark.tracking.pyfunc import log_model
from dat_spark.workflows.runtime.job import running
from dat_spark.workflows.runtime.models import load
from dat_spark.workflows.runtime.stated import require_kept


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
        # Not protected as an input: this job edits a model, and all else in it is kept.
        loaded = model if isinstance(model, Model) else load(model)
        controlled = loaded.controlled(never, force, ban, patterns, job.read_options().encoding)
        if output is not None:
            FORMAT.require_free(output, overwrite)
            require_kept(output, controlled)
            controlled.save(output, overwrite)
        log_model(job.run, controlled)
        job.summary |= {
            "model": output,
            "model_id": controlled.id,
            "rules": len(controlled.control),
        }
        job.summary |= {"patterns": len(controlled.patterns)} if len(controlled.patterns) else {}
    return controlled
