"""`pipeline`"""

from typing import Any

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.thresholds import Threshold
from dat_spark.adaptation.serving.pipeline import Pipeline
from dat_spark.frozen.specs import as_tagger
from dat_spark.io.location import PathLike
from dat_spark.workflows.runtime.models import as_model


def pipeline(model: Model | PathLike, tagger: Any, *, threshold: Threshold = None) -> Pipeline:
    """A function from a string to its entities, or from many to a list for each.

    It needs neither Spark nor MLflow, and threads may share it.

    Args:
        model: A model, or where one is saved.
        tagger: The frozen model: a SPEC, a function or a loaded pipeline, or a list of them.
        threshold: The confidence that an entity needs: one number, or `{"PERSON": 0.2}`.

    Example:
        >>> find = pipeline("model", "en_core_web_sm")  # doctest: +SKIP
        >>> find("i flew to denver")  # doctest: +SKIP
        [{'label': 'GPE', 'text': 'denver', 'start': 10, 'end': 16, 'confidence': 0.9}]
    """
    return Pipeline(as_model(model).with_threshold(threshold), as_tagger(tagger))
