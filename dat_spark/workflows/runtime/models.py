"""Open a saved model."""

import os

from dat_spark.adaptation.model import Model
from dat_spark.errors import ConfigError
from dat_spark.io.atomic import protect
from dat_spark.io.location import PathLike
from dat_spark.tracking.registry import load_model


def load(path: PathLike) -> Model:
    """Open a saved model.

    Args:
        path: A folder, `runs:/ID/model`, `models:/NAME@ALIAS` or `models:/NAME/3`.

    Example:
        >>> load("models:/genes@champion").translate([["BRCA1", "binds"]])  # doctest: +SKIP
    """
    return load_model(path)


def as_model(model: Model | PathLike) -> Model:
    """A saved model becomes an input of the running job."""
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | os.PathLike):
        raise ConfigError(f"the model is a {type(model).__name__}, not a Model or its path")
    protect([model])
    return load(model)
