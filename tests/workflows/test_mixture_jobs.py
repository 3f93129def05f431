import json
from pathlib import Path

import pyarrow as pa
import pytest

import dat_spark
from dat_spark.errors import ConfigError, InputError, OutputError
from dat_spark.mixture.parser.source import load_models
from dat_spark.mixture.predictor.divergence_predictor import Predictor
from dat_spark.mixture.predictor.ensemble_predictor import EnsemblePredictor
from tests.mixture.treebanks import DOMAINS, in_dialect

SOURCES = {name: in_dialect(name, 80) for name in ("d0", "d2", "d4")}
TESTS = {name: in_dialect(name, 60, seed=1) for name in DOMAINS}
WEB = {"web": in_dialect("d3", 40, seed=2).select(["tokens"])}


def some(*names):
    return {name: SOURCES[name] for name in names}


@pytest.fixture(scope="module")
def models():
    return dat_spark.train_mixture(source=SOURCES)


@pytest.fixture(scope="module")
def scores(models):
    return dat_spark.score_mixtures(models, TESTS, mixtures=10)


def test_the_whole_way_on_any_file_system(store):
    models, predictor = f"{store}/models", f"{store}/predictor"
    dat_spark.train_mixture(models, SOURCES)
    dat_spark.score_mixtures(models, TESTS, mixtures=5, output=f"{store}/scores.csv")
    dat_spark.fit_predictor(TESTS, f"{store}/scores.csv", models=models, predictor=predictor)
    gold = in_dialect("d0", 80, seed=3)
    choices = dat_spark.choose_mixture(predictor, gold, output=f"{store}/choice")
    parsed = dat_spark.parse(models, gold["tokens"].to_pylist(), predictor=predictor)
    assert parsed["mixture"].unique() == choices.table["mixture"].combine_chunks()
    pairs = zip(parsed["relations"].to_pylist(), gold["relations"].to_pylist(), strict=True)
    assert sum(found == right for found, right in pairs) > 0.9 * len(gold)


def test_one_source_gets_a_prediction_too():
    predictor = dat_spark.fit_predictor(TESTS, models=dat_spark.train_mixture(source=some("d0")))
    near, far = dat_spark.choose_mixture(predictor, some("d0", "d4")).table.to_pylist()
    assert near["mixture"] == "d0=1"
    assert near["predicted"] > far["predicted"] + 20


def test_adding_a_source_gives_what_training_all_at_once_does(tmp_path):
    options = {"unlabelled": WEB, "teacher": "d2"}
    dat_spark.train_mixture(tmp_path, some("d2"), **options)
    dat_spark.train_mixture(tmp_path, some("d4", "d0"))
    assert load_models(tmp_path) == dat_spark.train_mixture(source=SOURCES, **options)
    assert len(list(tmp_path.glob("shared.*"))) == 1


def test_keep_shared_changes_no_other_source(tmp_path):
    before = dat_spark.train_mixture(tmp_path, some("d0", "d2"))
    after = dat_spark.train_mixture(tmp_path, some("d4"), keep_shared=True)
    assert load_models(tmp_path) == after == before | {"d4": after["d4"]}
    assert after["d4"].shared == before["d0"].shared
    assert dat_spark.parse(after, SOURCES["d4"], weights="d4")["heads"] == SOURCES["d4"]["heads"]


def test_sources_that_were_trained_separately_stay_as_they_are(tmp_path):
    before = dat_spark.train_mixture(tmp_path, some("d0"), separate=True)
    after = dat_spark.train_mixture(tmp_path, some("d2"), unlabelled=WEB)
    assert after["d0"] == before["d0"]
    assert not any(model.shared for model in load_models(tmp_path).values())
    with pytest.raises(ConfigError, match="give `scores`"):
        dat_spark.fit_predictor(TESTS, models=after)


def test_a_job_that_fails_leaves_the_folder_as_it_was(tmp_path):
    before = dat_spark.train_mixture(tmp_path, some("d0"))
    with pytest.raises(ConfigError, match="no labelled source is named 'd9'"):
        dat_spark.train_mixture(tmp_path, some("d2"), unlabelled=WEB, teacher="d9")
    assert load_models(tmp_path) == before


def test_no_output_replaces_the_models(tmp_path):
    dat_spark.train_mixture(tmp_path, some("d0"))
    with pytest.raises(OutputError):
        dat_spark.score_mixtures(
            tmp_path, TESTS, output=tmp_path / "d0/manifest.json", overwrite=True
        )
    assert list(load_models(tmp_path)) == ["d0"]


def test_the_kind_of_predictor_follows_from_the_scores_and_targets(models, scores):
    def fitted(targets, table):
        return dat_spark.fit_predictor(targets, table, models=models, settings=10, perplexity=False)

    without_d4 = fitted(TESTS, scores.filter(pa.compute.field("target") != "d4"))
    assert isinstance(without_d4, EnsemblePredictor)
    assert without_d4.facts["targets"] == DOMAINS[:4]
    assert isinstance(fitted(TESTS, scores.select(["target", "mixture", "las"])), Predictor)
    texts = {name: test.select(["tokens"]) for name, test in TESTS.items()}
    # A regression on these scores alone would overrate a new domain.
    with pytest.raises(InputError, match="has no labels or heads or relations"):
        fitted(texts, scores)


def test_self_training_on_the_input_changes_the_tags_and_reads_no_label(models):
    gold, weights = in_dialect("d6", 100), dict.fromkeys(SOURCES, 1)
    plain, adapted, unlabelled = (
        dat_spark.parse(models, corpus, weights=weights, self_train=self_train)["labels"]
        for corpus, self_train in ((gold, False), (gold, True), (gold.select(["tokens"]), True))
    )
    assert adapted != plain
    assert adapted == unlabelled


def test_resample_gives_pandas_where_asked(models):
    drawn = dat_spark.resample({"d0": 3, "d4": 1}, models=models, sentences=40, pandas=True)
    assert drawn["source"].value_counts().to_dict() == {"d0": 30, "d4": 10}


def test_version_2_gives_the_answers_that_it_gave():
    folder = Path(__file__).parents[1] / "fixtures" / "v2"
    answers = json.loads((folder / "mixture-answers.json").read_text())
    text = [row["tokens"] for row in answers["parsed"]]
    parsed = dat_spark.parse(folder / "mixable-models", text, weights="d0=3 d2=1")
    assert parsed.select(list(answers["parsed"][0])).to_pylist() == answers["parsed"]
    choices = dat_spark.choose_mixture(folder / "ensemble-predictor", in_dialect("d0", 20, 2))
    (choice,) = choices.table.select(list(answers["choice"])).to_pylist()
    assert choice == pytest.approx(answers["choice"])
