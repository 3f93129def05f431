"""`pipeline`"""

from typing import Any

from dat_spark.adaptation.decoding import Threshold
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.preparing import tagger_of
from dat_spark.adaptation.serving import Pipeline
from dat_spark.io.location import PathLike
from dat_spark.workflows.runtime.models import as_model


def pipeline(
    model: Model | PathLike, tagger: Any = None, *, threshold: Threshold = None
) -> Pipeline:
    """A function from a string to its entities, or from many to a list for each.

    It needs neither Spark nor MLflow, and threads may share it.

    Args:
        model: A model, or where one is saved.
        tagger: The frozen model: a SPEC, a function or a loaded pipeline, or a list of them.
            By default it is the one that the model was learned with.
        threshold: The confidence that an entity needs: one number, or `{"PERSON": 0.2}`.

    Example:
        >>> find = pipeline("model")  # doctest: +SKIP
        >>> find("i flew to denver")  # doctest: +SKIP
        [{'label': 'GPE', 'text': 'denver', 'start': 10, 'end': 16, 'confidence': 0.9}]
    """
    loaded = as_model(model)
    return Pipeline(loaded.with_threshold(threshold), tagger_of(loaded, tagger))
