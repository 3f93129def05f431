"""`pipeline` and `inspect`, which open a saved model with no job around it."""

from contextlib import nullcontext
from typing import Any

from pydantic import PositiveInt

from dat_spark.adaptation.decoding import Threshold
from dat_spark.adaptation.inspection import explained, likeliest_targets, targets_of
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.preparing import optional_tagger, tagger_of
from dat_spark.adaptation.serving import Pipeline
from dat_spark.errors import ConfigError
from dat_spark.frozen.meter import Account
from dat_spark.io.atomic import inputs_protected
from dat_spark.io.location import Location, PathLike
from dat_spark.lm.arpa import write_arpa
from dat_spark.workflows.runtime.saved import as_model


def pipeline(
    model: Model | PathLike,
    tagger: Any = None,
    *,
    threshold: Threshold = None,
    cache: PathLike | None = None,
) -> Pipeline:
    """A function from a string to its entities, or from many to a list for each.

    It needs neither Spark nor MLflow, and threads may share it.

    Args:
        model: A model, or where one is saved.
        tagger: The frozen model: a SPEC, a function or a loaded pipeline, or a list of them.
            By default it is the one that the model was learned with.
        threshold: The confidence that an entity needs: one number, or `{"PERSON": 0.2}`.
        cache: A folder that keeps the frozen model's answers, so that it reads no text twice.

    Example:
        >>> find = pipeline("model")  # doctest: +SKIP
        >>> find("i flew to denver")  # doctest: +SKIP
        [{'label': 'GPE', 'text': 'denver', 'start': 10, 'end': 16, 'confidence': 0.9}]
    """
    loaded = as_model(model)
    with Account(Location.of(cache).resolved()).opened() if cache else nullcontext():
        return Pipeline(loaded.with_threshold(threshold), tagger_of(loaded, tagger))


def inspect(
    model: Model | PathLike,
    *,
    word: str | None = None,
    sentence: str | None = None,
    tagger: Any = None,
    top: PositiveInt = 3,
    rows: PositiveInt = 15,
    arpa: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Show what a model has learned, or why it rewrites a word or a sentence as it does.

    Args:
        model: The model that `dat-spark learn` made: its folder, runs:/ID/model or
            models:/NAME@ALIAS. In Python, it may be the model itself.
        word: Show what the model knows about this word of either domain.
        sentence: Show how the model rewrites this sentence. Put spaces between its tokens.
        tagger: The frozen model whose answers are shown, if it is not the one that the model
            remembers.
        top: Show this many candidates for each word.
        rows: Show this many source words in the overview.
        arpa: Export the language model to this ARPA file.
        overwrite: Replace the ARPA file if it exists.

    Returns:
        What `dat-spark inspect --json` prints.

    Example:
        >>> inspect(model, sentence="BRCA1 binds DNA")["candidates"]  # doctest: +SKIP
    """
    with inputs_protected():
        loaded = as_model(model)
        if arpa is not None:
            if loaded.language_model is None:
                raise ConfigError(
                    "only a model that was learned with --source has a language model"
                )
            write_arpa(loaded.language_model, arpa, overwrite)
    about = {"id": loaded.id, "tokenisation": loaded.tokenisation, "word_pairs": len(loaded.table)}
    found: dict[str, Any] = {"model": about | loaded.settings.model_dump() | loaded.facts}
    if words := (sentence or word or "").split():
        frozen = optional_tagger(loaded, tagger)
        found |= explained(loaded, words, frozen, top)
        if word is not None and (targets := targets_of(loaded, word, top)):
            found["stands_in_for"] = {word: targets}
    else:
        found["stands_in_for"] = likeliest_targets(loaded, rows, top)
        found["control"] = loaded.control.to_pylist()
        found["answers"] = loaded.answers.to_pylist()
        found["patterns"] = loaded.patterns.to_pylist()
    return found
