"""Translation and tagging as a stage of a `pyspark.ml.Pipeline`.

Names are in Spark ML's camel case. A saved stage names its class, so these two never move.
"""

# ruff: noqa: N802, N815

import json
import tempfile
from collections.abc import Callable
from functools import partial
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
from pyspark.sql import functions as sql
from pyspark.sql.types import ArrayType, StringType

from dat_spark._util.arrays import contiguous
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.preparing import optional_tagger, prepared
from dat_spark.adaptation.serving import answered, tagged_schema
from dat_spark.adaptation.settings import Settings
from dat_spark.corpus.dataset import Shared
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.schema import WORDS
from dat_spark.errors import ConfigError, InputError
from dat_spark.frozen.adapter import Adapter
from dat_spark.spark.reading import frame_sentences
from dat_spark.spark.shipping import share, ship_package
from dat_spark.spark.versions import array_udf, from_arrow, ml_context, spark_schema, to_arrow
from dat_spark.workflows.learn import learn
from dat_spark.workflows.runtime.options import value_type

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
    tagger = _param("tagger", "the frozen model, as for --tagger", TypeConverters.toString)
    entitiesCol = _param(
        "entitiesCol", "if set, for the tagger's entities", TypeConverters.toString
    )
    labelsCol = _param("labelsCol", "if set, for its label of each token", TypeConverters.toString)

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(inputCol="tokens", outputCol="translation")
        self._setDefault(tagger="", entitiesCol="", labelsCol="")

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

    def _input(self, frame: DataFrame) -> tuple[Column, str]:
        """The column, and its role: `tokens`, or `text` where only entities are asked for."""
        column, tags = frame[self.getInputCol()], self._tagged_columns()
        kind = frame.select(column).schema[0].dataType
        if isinstance(kind, ArrayType) and isinstance(kind.elementType, StringType):
            return column, "tokens"
        if isinstance(kind, StringType) and list(tags) == ["entitiesCol"]:
            return column, "text"
        raise InputError(f"{self.getInputCol()!r} is {kind.simpleString()}, not array<string>")

    def _tagged_columns(self) -> dict[str, str]:
        names = {param: self.getOrDefault(param) for param in ("entitiesCol", "labelsCol")}
        return {param: name for param, name in names.items() if name}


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
    never = _param("never", "words never to rewrite", TypeConverters.toListString)
    force = _param("force", "(word, replacement) pairs always to apply", _pairs)
    ban = _param("ban", "(word, replacement) pairs never to apply", _pairs)

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(sourcePaths=[], sourceTables=[], never=[], force=[], ban=[])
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
        column, role = self._input(dataset)
        target = dataset.where(column.isNotNull()).select(column.alias(role))
        model = learn(sources or None, target, tagger=tagger or None, in_process=False, **keywords)
        return self._copyValues(TranslatorModel(model))


for _name, _field in Settings.model_fields.items():
    _setting = _param(
        to_camel(_name), _field.description or "", _CONVERTERS.get(value_type(_field))
    )
    setattr(Translator, _setting.name, _setting)


class TranslatorModel(ml.Model, _Columns, MLReadable["TranslatorModel"], MLWritable):
    """Adds its own columns, and leaves all others alone. `model` is a `dat_spark.Model`."""

    def __init__(self, model: Model, **params: Any) -> None:
        super().__init__()
        self.model = model
        self.setParams(**params)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        added = {"outputCol": self.getOutputCol()} | self._tagged_columns()
        taken = list(dataset.columns)
        for param, name in added.items():
            if name in taken:
                raise ConfigError(f"the column {name!r} exists already; set {param}")
            taken.append(name)
        (column, role), spark = self._input(dataset), dataset.sparkSession
        ship_package(spark)
        model, given = share(spark, self.model), WORDS if role == "tokens" else pa.string()
        translate = array_udf(partial(_translate, model, role), given, WORDS)
        dataset = dataset.withColumn(self.getOutputCol(), translate(column))
        if not self._tagged_columns():
            return dataset
        if (tagger := optional_tagger(self.model, self.getOrDefault("tagger") or None)) is None:
            raise ConfigError(
                f"{next(iter(self._tagged_columns()))} needs the frozen model; set tagger"
            )
        rows = dataset.where(column.isNotNull()).select(column.alias(role))
        sentences = frame_sentences(rows, self.getInputCol(), ReadOptions())
        tagger, (fitting,) = prepared(tagger, [self.model], sentences)
        model = model if fitting is self.model else share(spark, fitting)
        tag = array_udf(partial(_tag, model, share(spark, tagger), role), given, pa.string())
        # As JSON, since the oldest Spark passes nested values through pandas, which alters them.
        answer = sql.from_json(tag(column), spark_schema(tagged_schema(fitting)))
        labels = sql.flatten(answer["sentences"]["predicted_labels"])
        values = {"entitiesCol": answer["entities"], "labelsCol": labels}
        return dataset.withColumns({name: values[p] for p, name in self._tagged_columns().items()})

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader["TranslatorModel"]:
        return _Reader()


def _translate(model: Shared[Model], role: str, values: pa.Array) -> pa.Array:
    if role == "tokens":
        return model().translate(values).cast(WORDS)
    return contiguous(answered(model(), [None] * len(values), values.to_pylist())["translation"])


def _tag(model: Shared[Model], tagger: Shared[Adapter], role: str, values: pa.Array) -> pa.Array:
    given, nothing = values.to_pylist(), list[Any]([None] * len(values))
    tokens, texts = (given, nothing) if role == "tokens" else (nothing, given)
    rows = answered(model(), tokens, texts, tagger()).select(["entities", "sentences"])
    return pa.array(map(json.dumps, rows.to_pylist()), pa.string())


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
