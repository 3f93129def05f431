"""The code of a logged model, which MLflow runs in place of unpickling one."""

from pathlib import Path
from typing import Any

import mlflow.models
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.serving.translation import answered
from dat_spark.errors import ConfigError, InputError


class Translator(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self._model, self._tagger = Model.load(context.artifacts["translation"]), None
        if "tagger" in context.artifacts:
            from dat_spark.adaptation.prediction.preparing import prepared
            from dat_spark.tracking.logged_tagger import open_tagger

            logged = open_tagger(Path(context.artifacts["tagger"]))
            self._tagger, (self._model,) = prepared(logged, [self._model])
        # Compiles the hot loops, which the first request would otherwise wait for.
        self._answers([["Ready"], None], [None, "It is ready."], [None, None], {})

    def predict(
        self, context: object, model_input: pd.DataFrame, params: dict[str, object] | None = None
    ) -> pd.DataFrame:
        try:
            # MLflow has dropped the columns that the signature lacks.
            if not {"tokens", "text"} & set(model_input.columns):
                raise InputError("a row needs `tokens`, a list of words, or `text`")
            given = model_input.reindex(columns=["tokens", "text", "id"]).astype(object)
            tokens, texts, ids = given.where(given.notna(), None).to_dict("list").values()
            tokens = [None if words is None else list(words) for words in tokens]
            return pd.DataFrame(self._answers(tokens, texts, ids, params or {}))
        except (ConfigError, InputError) as error:
            raise MlflowException.invalid_parameter_value(str(error)) from error

    def _answers(
        self, tokens: list[Any], texts: list[Any], ids: list[Any], parameters: dict[str, Any]
    ) -> dict[str, Any]:
        if self._tagger is None:
            return dict(answered(self._model, tokens, texts).to_pydict())
        from dat_spark.adaptation.serving.entities import served_columns

        columns = served_columns(self._model, self._tagger, tokens, texts, **parameters)
        return columns | {"id": list(map(_id_text, ids))}


def _id_text(value: Any) -> str | None:
    # pandas has made floats of a column of integers with a gap in it.
    is_whole = isinstance(value, float) and value.is_integer()
    return None if value is None else str(int(value) if is_whole else value)


mlflow.models.set_model(Translator())
