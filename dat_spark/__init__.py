"""Make a frozen NLP model work on a new domain by rewriting the text."""

import ast
from functools import cache
from importlib import import_module
from pkgutil import get_data
from typing import TYPE_CHECKING, Any

from wrapt import register_post_import_hook

from dat_spark._zipped import unpacked
from dat_spark.errors import DatSparkError as DatSparkError

# The public names, one a line. Each is imported on first use, so that the command line answers at
# once.
if TYPE_CHECKING:
    from dat_spark.adaptation.model import Model as Model
    from dat_spark.corpus.reading.plan import read as read
    from dat_spark.frozen.crf import Crf as Crf
    from dat_spark.frozen.texts import from_texts as from_texts
    from dat_spark.spark.functions import udf as udf
    from dat_spark.tracking.registry import load as load
    from dat_spark.workflows.assess import assess as assess
    from dat_spark.workflows.compare import compare as compare
    from dat_spark.workflows.demo import demo as demo
    from dat_spark.workflows.divergence import measure_divergence as measure_divergence
    from dat_spark.workflows.doctor import doctor as doctor
    from dat_spark.workflows.evaluate import evaluate as evaluate
    from dat_spark.workflows.fetch import fetch as fetch
    from dat_spark.workflows.learn import learn as learn
    from dat_spark.workflows.mixture.models import resample as resample
    from dat_spark.workflows.mixture.models import score_mixtures as score_mixtures
    from dat_spark.workflows.mixture.models import train_mixture as train_mixture
    from dat_spark.workflows.mixture.prediction import choose_mixture as choose_mixture
    from dat_spark.workflows.mixture.prediction import fit_predictor as fit_predictor
    from dat_spark.workflows.mixture.prediction import parse as parse
    from dat_spark.workflows.models import inspect as inspect
    from dat_spark.workflows.models import pipeline as pipeline
    from dat_spark.workflows.redact import redact as redact
    from dat_spark.workflows.registry import register as register
    from dat_spark.workflows.registry import rollback as rollback
    from dat_spark.workflows.review import control as control
    from dat_spark.workflows.review import review as review
    from dat_spark.workflows.stream.job import stream as stream
    from dat_spark.workflows.tag import tag as tag
    from dat_spark.workflows.tag import translate as translate
    from dat_spark.workflows.upkeep import upkeep as upkeep

__path__[0] = unpacked(__path__[0])

# From here on, MLflow runs this package's code for a logged model, and not the model's own copy.
register_post_import_hook(
    "dat_spark.tracking.loader:open_old_models_too", "mlflow.pyfunc.loaders.code_model"
)

__version__ = "0.4.0"


@cache
def _homes() -> dict[str, str]:
    """The module of each public name, read from the imports that type checkers see above."""
    statements = ast.parse(get_data(__name__, "__init__.py") or b"").body
    (imports,) = (statement.body for statement in statements if isinstance(statement, ast.If))
    return {
        each.names[0].name: str(each.module) for each in imports if isinstance(each, ast.ImportFrom)
    }


def __getattr__(name: str) -> Any:
    if name not in _homes():
        raise AttributeError(f"module 'dat_spark' has no attribute {name!r}")
    return getattr(import_module(_homes()[name]), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_homes()])
