"""A model in MLflow's pyfunc form, which runs where dat_spark and Spark are not installed."""

import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from dat_spark.adaptation.model import Model
from dat_spark.errors import ModelError
from dat_spark.tracking.runs import Run

if TYPE_CHECKING:
    from mlflow import MlflowClient

# The pyfunc's folder in its run, and the stored model's in the pyfunc.
RUN_FOLDER = "model"
MODEL_FOLDER = "artifacts/translation"

# All that translating imports. Our own code travels with the model.
REQUIREMENTS = ["mlflow", "numba", "numpy", "pandas", "pyarrow", "pydantic", "regex", "scipy"]
if sys.version_info < (3, 14):
    REQUIREMENTS.append("backports.zstd")

_PACKAGE = Path(__file__).parents[1]
_EXAMPLE = ["The", "words", "of", "a", "sentence", "."]


def log_model(run: Run, model: Model) -> None:
    """As `runs:/ID/model`. Like all tracking, it can't fail the job."""
    run.set_tag("model_id", model.id)
    run.attempt(lambda client: upload(client, run.id, model))


def upload(client: "MlflowClient", run_id: str, model: Model) -> None:
    with tempfile.TemporaryDirectory() as folder:
        save_pyfunc(model, Path(folder, RUN_FOLDER))
        client.log_artifacts(run_id, str(Path(folder, RUN_FOLDER)), RUN_FOLDER)


def save_pyfunc(model: Model, path: Path) -> None:
    import mlflow.pyfunc
    import pandas as pd
    from mlflow.models import ModelSignature
    from mlflow.types.schema import Array, ColSpec, DataType, Schema

    words = Array(DataType.string)
    signature = ModelSignature(
        Schema([ColSpec(words, "tokens", required=False), ColSpec("string", "text", False)]),
        Schema(
            [ColSpec(words, "tokens"), ColSpec(words, "translation"), ColSpec("string", "model_id")]
        ),
    )
    with tempfile.TemporaryDirectory() as folder:
        stored = Path(folder, Path(MODEL_FOLDER).name)
        model.save(stored)
        mlflow.pyfunc.save_model(
            str(path),
            python_model=str(Path(__file__).with_name("served.py")),
            artifacts={stored.name: str(stored)},
            code_paths=[str(_PACKAGE)],
            signature=signature,
            input_example=pd.DataFrame({"tokens": [_EXAMPLE]}),
            pip_requirements=[f"{name}=={version(name)}" for name in REQUIREMENTS],
            metadata={"model_id": model.id, "method": model.kind},
        )


def require_servable(uri: str, model: Model) -> None:
    """Fetch the logged model, load it as a server would, and check its answer to the example."""
    import mlflow.pyfunc
    import pandas as pd
    from mlflow.artifacts import download_artifacts

    search_path = list(sys.path)
    with tempfile.TemporaryDirectory() as scratch:
        folder = download_artifacts(uri, dst_path=scratch)
        try:
            loaded = mlflow.pyfunc.load_model(folder)
            answer = loaded.predict(pd.DataFrame({"tokens": [_EXAMPLE]})).iloc[0]
        except Exception as error:
            raise ModelError(f"{uri} does not load, so it is not registered: {error}") from error
        finally:
            sys.path[:] = search_path  # MLflow puts the model's code on it.
    if (answer["model_id"], [answer["translation"]]) != (model.id, model.translate([_EXAMPLE])):
        raise ModelError(f"{uri} does not answer as model {model.id}, so it is not registered")
