"""Translation as a stage of a `pyspark.ml.Pipeline`.

Names are in Spark ML's camel case. A saved stage names its class, so these two never move.
"""

# ruff: noqa: N802, N815

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
from pydantic.alias_generators import to_camel
from pyspark import ml
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasInputCol, HasOutputCol
from pyspark.ml.util import (
    DefaultParamsReadable,
    DefaultParamsReader,
    DefaultParamsWritable,
    DefaultParamsWriter,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)
from pyspark.sql import Column, DataFrame
from pyspark.sql.types import ArrayType, StringType

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.settings import Settings
from dat_spark.corpus.dataset import Shared
from dat_spark.corpus.schema import WORDS
from dat_spark.errors import ConfigError, InputError
from dat_spark.spark.shipping import share, ship_package
from dat_spark.spark.versions import array_udf, from_arrow, ml_context, to_arrow
from dat_spark.workflows.learn import learn
from dat_spark.workflows.setting_types import value_type

# Spark sends a row at a time, so a model's files are cut into pieces.
_PIECE_BYTES = 1 << 24
_CONVERTERS: dict[type, Callable[[Any], Any]] = {
    bool: TypeConverters.toBoolean,
    int: TypeConverters.toInt,
    float: TypeConverters.toFloat,
    str: TypeConverters.toString,
}


def _param(name: str, doc: str, converter: Callable[[Any], Any] | None = None) -> Param[Any]:
    return Param(Params._dummy(), name, doc, converter)


def _pairs(value: Any) -> list[list[str]]:
    pairs = value.items() if isinstance(value, dict) else value
    return [TypeConverters.toListString(pair) for pair in pairs]


class _Columns(HasInputCol, HasOutputCol):
    def __init__(self) -> None:
        super().__init__()
        self._setDefault(inputCol="tokens", outputCol="translation")

    def setParams(self, **values: Any) -> Self:
        for name in values:
            if not self.hasParam(name):
                known = ", ".join(param.name for param in self.params)
                raise ConfigError(f"{name!r} is not a Param; these are: {known}")
        return self._set(**values)

    def setInputCol(self, name: str) -> Self:
        return self._set(inputCol=name)

    def setOutputCol(self, name: str) -> Self:
        return self._set(outputCol=name)

    def _words(self, frame: DataFrame) -> Column:
        words = frame[self.getInputCol()]
        kind = frame.select(words).schema[0].dataType
        if not (isinstance(kind, ArrayType) and isinstance(kind.elementType, StringType)):
            raise InputError(f"{self.getInputCol()!r} is {kind.simpleString()}, not array<string>")
        return words


class Translator(
    ml.Estimator["TranslatorModel"],
    _Columns,
    DefaultParamsReadable["Translator"],
    DefaultParamsWritable,
):
    """Learns a translation into a source. The target is `inputCol` of what it is fitted on.

    Each setting of `dat_spark.learn` is a Param too, in camel case, such as `minConfidence`.
    """

    sourcePaths = _param("sourcePaths", "the sources' files", TypeConverters.toListString)
    sourceTables = _param(
        "sourceTables", "the sources' tables or views", TypeConverters.toListString
    )
    tagger = _param("tagger", "the frozen model, as for --tagger", TypeConverters.toString)
    never = _param("never", "words never to rewrite", TypeConverters.toListString)
    force = _param("force", "(word, replacement) pairs always to apply", _pairs)
    ban = _param("ban", "(word, replacement) pairs never to apply", _pairs)

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(sourcePaths=[], sourceTables=[], tagger="", never=[], force=[], ban=[])
        self.setParams(**params)

    def _fit(self, dataset: DataFrame) -> "TranslatorModel":
        params = {name: self.getParam(to_camel(name)) for name in Settings.model_fields}
        keywords = {name: self.getOrDefault(p) for name, p in params.items() if self.isSet(p)}
        Settings.of(**keywords)  # A wrong value is named before any table is looked up.
        keywords |= {name: self.getOrDefault(name) for name in ("never", "force", "ban")}
        tables = map(dataset.sparkSession.table, self.getOrDefault("sourceTables"))
        sources, tagger = [*self.getOrDefault("sourcePaths"), *tables], self.getOrDefault("tagger")
        if not (sources or tagger):
            raise ConfigError("name the source with sourcePaths or sourceTables, or name a tagger")
        words = self._words(dataset)
        target = dataset.where(words.isNotNull()).select(words.alias("tokens"))
        model = learn(sources or None, target, tagger=tagger or None, in_process=False, **keywords)
        return self._copyValues(TranslatorModel(model))


for _name, _field in Settings.model_fields.items():
    _setting = _param(
        to_camel(_name), _field.description or "", _CONVERTERS.get(value_type(_field))
    )
    setattr(Translator, _setting.name, _setting)


class TranslatorModel(ml.Model, _Columns, MLReadable["TranslatorModel"], MLWritable):
    """Adds `outputCol`, and leaves all other columns alone. `model` is a `dat_spark.Model`."""

    def __init__(self, model: Model, **params: Any) -> None:
        super().__init__()
        self.model = model
        self.setParams(**params)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        if self.getOutputCol() in dataset.columns:
            raise ConfigError(f"the column {self.getOutputCol()!r} exists already; set outputCol")
        ship_package(dataset.sparkSession)
        translator = _translator(share(dataset.sparkSession, self.model))
        translate = array_udf(translator, WORDS, "array<string>")
        return dataset.withColumn(self.getOutputCol(), translate(self._words(dataset)))

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader["TranslatorModel"]:
        return _Reader()


def _translator(model: Shared[Model]) -> Callable[[pa.Array], pa.Array]:
    def translate(sentences: pa.Array) -> pa.Array:
        return model().translate(sentences).cast(WORDS)

    return translate


class _Writer(MLWriter):
    """The stored model's files go through Spark, so any file system of Hadoop's will do."""

    def __init__(self, stage: TranslatorModel) -> None:
        super().__init__()
        self._stage = stage

    def saveImpl(self, path: str) -> None:
        DefaultParamsWriter.saveMetadata(self._stage, path, ml_context(self.sparkSession))
        with tempfile.TemporaryDirectory() as scratch:
            self._stage.model.save(Path(scratch, "model"))
            pieces = [
                {"file": file.name, "start": start, "bytes": content[start : start + _PIECE_BYTES]}
                for file in Path(scratch, "model").iterdir()
                for content in [file.read_bytes()]
                for start in range(0, len(content), _PIECE_BYTES)
            ]
        from_arrow(self.sparkSession, pa.Table.from_pylist(pieces)).write.parquet(f"{path}/data")


class _Reader(MLReader[TranslatorModel]):
    def load(self, path: str) -> TranslatorModel:
        metadata = DefaultParamsReader.loadMetadata(path, ml_context(self.sparkSession))
        pieces = to_arrow(self.sparkSession.read.parquet(f"{path}/data")).sort_by("start")
        with tempfile.TemporaryDirectory() as scratch:
            for piece in pieces.to_pylist():
                with Path(scratch, Path(piece["file"]).name).open("ab") as file:
                    file.write(piece["bytes"])
            stage = TranslatorModel(Model.load(scratch))
        stage._resetUid(metadata["uid"])
        DefaultParamsReader.getAndSetParams(stage, metadata)
        return stage
