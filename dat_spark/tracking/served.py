"""A logged model as MLflow runs it, behind a server or a UDF: one row out for each row in."""

from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.preparing import prepared
from dat_spark.adaptation.serving import answered, served_columns
from dat_spark.errors import ConfigError, InputError
from dat_spark.frozen.encoders import beside
from dat_spark.tracking.pyfunc import ENCODERS_FOLDER, MODEL_FOLDER, TAGGER_FOLDER, open_tagger


class ServedModel:
    """It also tags if its folder holds a frozen model."""

    def __init__(self, folder: Path) -> None:
        self._model, self._tagger = Model.load(folder / MODEL_FOLDER), None
        if (tagger := folder / TAGGER_FOLDER).exists():
            encoders = list(map(open_tagger, sorted(folder.glob(f"{ENCODERS_FOLDER}/*"))))
            frozen = beside(open_tagger(tagger), encoders)
            self._tagger, (self._model,) = prepared(frozen, [self._model])
        # Compiles the hot loops, which the first request would otherwise wait for.
        self.predict(pd.DataFrame({"tokens": [["Ready"], None], "text": [None, "It is ready."]}))

    def predict(self, rows: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        try:
            return pd.DataFrame(self._answers(rows, params or {}))
        except (ConfigError, InputError) as error:
            raise MlflowException.invalid_parameter_value(str(error)) from error

    def _answers(self, rows: pd.DataFrame, params: dict[str, Any]) -> dict[str, Any]:
        # MLflow has dropped the columns that the signature lacks.
        if not {"tokens", "text"} & set(rows.columns):
            raise InputError("a row needs `tokens`, a list of words, or `text`")
        given = rows.reindex(columns=["tokens", "text", "id"]).astype(object)
        tokens, texts, ids = given.where(given.notna(), None).to_dict("list").values()
        tokens = [None if words is None else list(words) for words in tokens]
        if self._tagger is None:
            return dict(answered(self._model, tokens, texts).to_pydict())
        columns = served_columns(self._model, self._tagger, tokens, texts, **params)
        # MLflow's UDF fails on a null list of structs, and spells a null among strings as "None".
        for name in ("entities", "sentences"):
            columns[name] = [found or [] for found in columns[name]]
        if params.get("redact"):
            columns["redacted_text"] = [text or "" for text in columns["redacted_text"]]
        return columns | {"id": list(map(_id_text, ids))}


def _id_text(value: Any) -> str | None:
    # pandas has made floats of a column of integers with a gap in it.
    is_whole = isinstance(value, float) and value.is_integer()
    return None if value is None else str(int(value) if is_whole else value)
