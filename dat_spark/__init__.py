"""Make a frozen NLP model work on a new domain by rewriting the text."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dat_spark.errors import DatSparkError as DatSparkError

if TYPE_CHECKING:
    from dat_spark.adaptation.model import Model as Model
    from dat_spark.api import compare as compare
    from dat_spark.api import evaluate as evaluate
    from dat_spark.api import learn as learn
    from dat_spark.api import load as load
    from dat_spark.api import tag as tag
    from dat_spark.api import translate as translate
    from dat_spark.corpus.reading import read as read

__version__ = "0.1.0"

# Imported on first use, so that the command line answers at once.
_HOMES = {
    "Model": "dat_spark.adaptation.model",
    "compare": "dat_spark.api",
    "evaluate": "dat_spark.api",
    "learn": "dat_spark.api",
    "load": "dat_spark.api",
    "read": "dat_spark.corpus.reading",
    "tag": "dat_spark.api",
    "translate": "dat_spark.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dat_spark' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
