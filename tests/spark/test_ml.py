import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import HashingTF, RegexTokenizer

import dat_spark
from dat_spark.errors import ConfigError, InputError
from dat_spark.frozen.crf import Crf
from dat_spark.spark.ml import Translator, TranslatorModel
from dat_spark.spark.versions import from_arrow
from tests.served import library_entities


@pytest.mark.versions
def test_a_pipeline_fits_saves_and_loads(spark, source, target, tmp_path):
    from_arrow(spark, source).createOrReplaceTempView("source")
    sentences = target["tokens"].to_pylist()
    frame = spark.createDataFrame([(" ".join(words),) for words in sentences], "text string")
    translator = Translator(sourceTables=["source"], minConfidence=0.3)
    translator.setParams(inputCol="words", force={"liver": "gut"})
    stages = [
        RegexTokenizer(inputCol="text", outputCol="words", toLowercase=False),
        translator,
        HashingTF(inputCol="translation", outputCol="features"),
    ]
    Pipeline(stages=stages).save(str(tmp_path / "plan"))

    fitted = Pipeline.load(str(tmp_path / "plan")).fit(frame)
    fitted.save(str(tmp_path / "fitted"))
    loaded = PipelineModel.load(str(tmp_path / "fitted"))
    rows = loaded.transform(frame).collect()

    expected = dat_spark.learn(source, target, min_confidence=0.3)
    expected = expected.controlled(force={"liver": "gut"})
    assert [row.translation for row in rows] == expected.translate(sentences) != sentences
    assert list(rows[0].asDict()) == ["text", "words", "translation", "features"]
    assert loaded.stages[1].model.id == fitted.stages[1].model.id


def test_a_stage_wraps_any_model_and_keeps_nulls(spark, model):
    sentences = [["in", "the", "liver", "."], None, []]
    frame = spark.createDataFrame([(words,) for words in sentences], "tokens array<string>")
    stage = TranslatorModel(model)
    rows = stage.transform(frame, {stage.outputCol: "new"}).collect()
    assert [row.new for row in rows] == model.translate(sentences)
    assert stage.getOutputCol() == "translation"


def test_mistakes_are_named_before_any_job(spark, model):
    frame = spark.sql("select 'a b' as text, array('a') as tokens")
    with pytest.raises(InputError, match="'text' is string, not array<string>"):
        TranslatorModel(model, inputCol="text").transform(frame)
    with pytest.raises(ConfigError, match="'text' exists already"):
        TranslatorModel(model, outputCol="text").transform(frame)
    with pytest.raises(ConfigError, match="sourcePaths or sourceTables"):
        Translator().fit(frame)
    with pytest.raises(ConfigError, match="beam is 0"):
        Translator(beam=0).fit(frame)
    with pytest.raises(ConfigError, match="'top_k' is not a Param"):
        Translator(top_k=3)


def test_a_setting_is_a_param_in_camel_case():
    assert Translator(minDocuments=3).getOrDefault("minDocuments") == 3


@pytest.mark.versions
def test_a_saved_stage_tags_tokens_and_documents_as_the_library_does(
    spark, model, source, target, tmp_path
):
    Crf.train(source).save(crf := str(tmp_path / "crf"))
    sentences = target["tokens"][:4].to_pylist()
    document = "\n\n".join(map(" ".join, sentences))
    rows = [(sentences[0], document), ([], ""), (None, None)]
    frame = spark.createDataFrame(rows, "tokens array<string>, text string").coalesce(1)
    stage = TranslatorModel(model, tagger=crf, entitiesCol="found", labelsCol="labels")
    stage.save(str(tmp_path / "stage"))
    first, empty, null = TranslatorModel.load(str(tmp_path / "stage")).transform(frame).collect()
    assert first.asDict(True)["found"] == library_entities(model, crf, "tokens", sentences[0])
    assert [first.labels] == dat_spark.tag(model, sentences[:1], crf)[
        "predicted_labels"
    ].to_pylist()
    assert (empty.found, empty.labels, null.found, null.labels) == ([], [], None, None)

    stage = TranslatorModel(model, tagger=crf, entitiesCol="found", inputCol="text")
    found = stage.transform(frame).first().asDict(True)["found"]
    assert found == library_entities(model, crf, "text", document) != []
    with pytest.raises(ConfigError, match="entitiesCol needs the frozen model"):
        TranslatorModel(model, entitiesCol="found").transform(frame)
