from dataclasses import replace

import pyarrow as pa
import pytest

import dat_spark
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.errors import ConfigError, InputError
from dat_spark.evaluation.predictions import BASELINE, Disagreement, Predictions, disagreements
from dat_spark.frozen.crf import Crf
from dat_spark.frozen.specs import as_tagger
from dat_spark.reports.models import outcome
from tests.english import PEOPLE, Capitals, capitals, english, mixed


def tag_genes(sentences):
    return [["B-GENE" if word == "gene" else "O" for word in words] for words in sentences]


@pytest.fixture(scope="module")
def forcing(model):
    """Makes a model that turns these words into `gene`, and does nothing else."""
    idle = replace(model, parts=())
    return lambda *words: idle.controlled(force=dict.fromkeys(words, "gene"))


@pytest.fixture(scope="module")
def gold():
    counts = {"gene": 30, "p53": 40, "ras": 20, "myc": 1, "cell": 60}
    rows = [
        {"tokens": ["the", word], "labels": ["O", "O" if word == "cell" else "B-GENE"]}
        for word, count in counts.items()
        for _ in range(count)
    ]
    return pa.Table.from_pylist(rows)


@pytest.fixture(scope="module")
def models(forcing):
    return {
        "harmful": forcing("cell"),
        "idle": forcing(),
        "fair": forcing("p53"),
        "good": forcing("p53", "ras"),
        "best": forcing("p53", "ras", "myc"),
    }


@pytest.fixture(scope="module")
def ranking(models, gold):
    return dat_spark.compare(models, gold, tag_genes)


def test_the_order_and_the_figures(ranking, models, gold):
    names = [standing.name for standing in ranking.standings]
    assert names == ["best", "good", "fair", BASELINE, "idle", "harmful"]
    fair = ranking["fair"]
    assert fair.score == pytest.approx(200 * 70 / (70 + 91))
    assert fair.gain.value == pytest.approx(fair.score - 200 * 30 / (30 + 91))
    assert fair.gap.value == pytest.approx(fair.score - 100)
    assert fair.rewritten_share == 40 / 302
    assert (fair.model_id, ranking["idle"].gain.p_value) == (models["fair"].id, 1)
    assert fair.score == dat_spark.evaluate(models["fair"], gold, tag_genes).after.f1


def test_more_models_need_more_evidence(ranking, models, gold):
    alone = dat_spark.compare({"fair": models["fair"]}, gold, tag_genes)
    assert ranking["fair"].gain.p_value == pytest.approx(5 * alone["fair"].gain.p_value)


def test_only_a_significant_lead_is_promoted(ranking, models, gold, forcing):
    assert ranking.why_not_promote() is None
    assert ranking.why_not_promote("fair") is None
    assert "best is not significantly better than good" in ranking.why_not_promote("good")
    assert ranking.why_not_promote("best") == "no model beats best"
    # It beats the incumbent by far, but no adaptation by only one name.
    slight = dat_spark.compare({"old": models["harmful"], "new": forcing("myc")}, gold, tag_genes)
    assert f"better than {BASELINE}" in slight.why_not_promote("old")


def test_the_words_on_which_two_models_disagree(ranking):
    assert disagreements(ranking.predictions, "good", "harmful") == [
        Disagreement("cell", 60, ("cell", "gene"), (60, 0)),
        Disagreement("p53", 40, ("gene", "p53"), (40, 0)),
        Disagreement("ras", 20, ("gene", "ras"), (20, 0)),
    ]


def test_a_token_is_right_under_the_label_map_and_in_any_scheme(models, gold):
    def tag_proteins(sentences):
        return [["S-PROTEIN" if word == "gene" else "O" for word in words] for words in sentences]

    ranking = dat_spark.compare(
        {"fair": models["fair"]}, gold, tag_proteins, label_map="PROTEIN=GENE"
    )
    assert disagreements(ranking.predictions, "fair", BASELINE)[0].right == (40, 0)


def test_a_sentence_is_tagged_once_however_many_models_make_it(models, gold):
    seen = []
    tagger = as_tagger(lambda s: seen.extend(s) or tag_genes(s))
    Predictions.of(models, LocalDataset.of(gold), tagger, None)
    assert sorted(words[1] for words in seen) == ["cell", "gene", "myc", "p53", "ras"]


def test_no_leader_is_named_that_may_lead_by_chance(ranking, models, gold):
    assert ranking.level_with_leader() == ["good"]
    assert outcome(ranking).startswith("No model is shown to be the best")
    clear = dat_spark.compare({"fair": models["fair"]}, gold, tag_genes)
    assert outcome(clear).startswith("fair leads")


def people(sentences):
    """It has no identity and no confidences, and calls a person otherwise than the gold does."""
    return [["B-PERSON" if word in PEOPLE else "O" for word in words] for words in sentences]


def nobody(sentences):
    return [["B-PERSON" if word == "Oslo" else "O" for word in words] for words in sentences]


def test_each_frozen_model_is_ranked_alone_and_adapted_and_in_the_mix(tmp_path):
    gold, taggers = mixed(150), {"nobody": nobody, "people": people, "Capitals": capitals}
    ranking = dat_spark.compare(None, gold, [*taggers.values()], english(300), output=tmp_path)
    runs = {standing.name: standing.tagger for standing in ranking.standings}
    assert runs.pop(BASELINE).count(" + ") == 2
    assert " + " in runs.pop("mix adapted")
    assert len(runs) == 6
    for name, own in zip(ranking[BASELINE].tagger.split(" + "), taggers.values(), strict=True):
        alone, adapted = ranking[f"{name} alone"], ranking[f"{name} adapted"]
        true = dat_spark.evaluate(ranking.models[adapted.name], gold, own)
        assert (alone.score, adapted.score) == pytest.approx((true.before.f1, true.after.f1))
        assert adapted.gain.value == pytest.approx(adapted.score - alone.score)
        assert (alone.tagger, alone.gain) == (name, None)
    assert len(list((tmp_path / "models").iterdir())) == 4
    assert "mix adapted" in (tmp_path / "report.html").read_text()


def test_without_labels_the_estimate_ranks():
    gold = mixed(300)
    ranking = dat_spark.compare(None, gold.select(["tokens"]), capitals, english(300))
    assert (ranking.basis, ranking.leader.name, ranking.leader.gain) == (
        "label-free",
        "adapted",
        None,
    )
    assert dat_spark.compare(ranking.models, gold, capitals).leader.name == "adapted"
    assert "without gold labels" in ranking.why_not_promote()


class Unsure(Capitals):
    def probabilities(self, sentences):
        return [0.8 * own + 0.04 for own in super().probabilities(sentences)]


class SureAndWrong(Capitals):
    """Calls each person a place, and each place a person."""

    label_names = ("O", "B-LOC", "I-LOC", "B-PER", "I-PER")


def test_without_labels_a_frozen_model_that_no_other_bears_out_does_not_lead():
    text, taggers = mixed(300).select(["tokens"]), [SureAndWrong(), Unsure(), capitals]
    ranking = dat_spark.compare(None, text, taggers, english(300).select(["tokens"]))
    wrong, right, _ = (ranking[f"{n} adapted"] for n in ranking[BASELINE].tagger.split(" + "))
    assert wrong.score < right.score - 10


def test_where_nothing_is_reliable_there_is_no_ranking(source, target, models, gold):
    good = {"good": dat_spark.learn(source, target)}
    for ranking in (
        dat_spark.compare(good, target.select(["tokens"]), Crf.train(source)),
        dat_spark.compare(models, gold.select(["tokens"]), tag_genes),
        dat_spark.compare(good, target.select(["tokens"]), lambda s: [["NN"] * len(w) for w in s]),
    ):
        assert (ranking.basis, {each.score for each in ranking.standings}) == ("none", {None})
        assert outcome(ranking).startswith("There is no ranking")


def test_what_cannot_be_ranked(models, gold):
    with pytest.raises(ConfigError, match="another name"):
        dat_spark.compare({BASELINE: models["idle"]}, gold, tag_genes)
    partly = pa.table({"tokens": [["a"], ["b"]], "labels": [["O"], None]})
    with pytest.raises(InputError, match="#2, sentence 0: it has no labels"):
        dat_spark.compare(models, partly, tag_genes)
