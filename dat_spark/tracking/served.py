"""The code of a logged model, which MLflow runs in place of unpickling one."""

import mlflow.models
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.serving import answered
from dat_spark.errors import InputError


class Translator(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self._model = Model.load(context.artifacts["translation"])
        # Compiles the hot loops, which the first request would otherwise wait for.
        self._model.translate([["ready"]])

    def predict(
        self, context: object, model_input: pd.DataFrame, params: dict[str, object] | None = None
    ) -> pd.DataFrame:
        try:
            if model_input.columns.empty:  # MLflow has dropped those that the signature lacks.
                raise InputError("a row needs `tokens`, a list of words, or `text`")
            given = model_input.reindex(columns=["tokens", "text"]).astype(object)
            tokens, texts = given.where(given.notna(), None).to_dict("list").values()
            return pd.DataFrame(answered(self._model, tokens, texts).to_pydict())
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from error


mlflow.models.set_model(Translator())
