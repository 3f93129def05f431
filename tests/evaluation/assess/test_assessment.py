import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import dat_spark
from dat_spark.corpus.writers import rendered
from dat_spark.errors import ConfigError, DatSparkWarning
from dat_spark.evaluation.assess.draw import Draw
from dat_spark.evaluation.assess.estimates import Estimator
from dat_spark.spark.versions import from_arrow
from tests.english import capitals, english, mixed

CORPUS = mixed(900).append_column("channel", [np.repeat(["mail", "chat", "<b>fax</b>"], 300)])
GOLD = {" ".join(row["tokens"]): row["labels"] for row in CORPUS.to_pylist()}


def corrected(drawn):
    labels = [GOLD[" ".join(words)] for words in drawn["tokens"].to_pylist()]
    return pa.table({"tokens": drawn["tokens"], "labels": labels})


@pytest.fixture(scope="module")
def unlabelled():
    return dat_spark.assess(CORPUS, capitals, group_by="channel", to_label=120)


def test_without_labels_it_shows_signs_by_group_and_no_score(unlabelled):
    mail, chat = (unlabelled.by_group[name] for name in ("mail", "chat"))
    assert (mail.faults["lower_case"], chat.faults["lower_case"]) == (0, 1)
    assert mail.changed_by_repair < 0.05 < 0.95 < chat.changed_by_repair
    assert unlabelled.changed_sentences
    assert unlabelled.estimates is None


def test_corrected_sentences_give_the_whole_corpus_s_scores(unlabelled):
    model = dat_spark.learn(english(500), CORPUS, method="repair")
    found = dat_spark.assess(CORPUS, capitals, model, corrected(unlabelled.to_label)).estimates
    truth = dat_spark.evaluate(model, CORPUS, capitals)
    assert found.is_our_draw
    for estimate, true in ((found.before.f1, truth.before.f1), (found.after.f1, truth.after.f1)):
        assert estimate.low - 0.5 <= true <= estimate.high + 0.5
        assert estimate.high - estimate.low < 15


def test_other_sentences_are_taken_for_a_uniform_sample():
    with pytest.warns(DatSparkWarning, match="uniform sample"):
        found = dat_spark.assess(CORPUS, capitals, gold=CORPUS.take(np.arange(0, 900, 15)))
    assert not found.estimates.is_our_draw


def test_intervals_cover_the_truth_under_an_uneven_draw():
    generator = np.random.default_rng(0)
    gold = generator.poisson(generator.gamma(1, 1.5, 3_000))
    correct = generator.binomial(gold, np.where(gold > 3, 0.9, 0.4))
    predicted = correct + generator.poisson(0.3, len(gold))
    counts, covariates = np.column_stack([correct, predicted, gold]), predicted[:, None] * 1.0
    truth, covered = 200 * correct.sum() / (predicted + gold).sum(), 0
    for seed in range(200):
        draw = Draw.of(predicted + 0.5, seed, keys=None, copies=None, filled_in=None, share=1)
        units = draw.order[:200]
        estimator = Estimator(draw.probabilities(200)[units], covariates[units], covariates.sum(0))
        estimate = estimator.score(counts[units]).f1
        covered += estimate.low <= truth <= estimate.high
    assert 184 <= covered < 200


def test_an_unknown_group_column_is_named():
    with pytest.raises(ConfigError, match="channel"):
        dat_spark.assess(CORPUS, capitals, group_by="site")


def test_spark_draws_the_same_sentences(spark, unlabelled):
    found = dat_spark.assess(from_arrow(spark, CORPUS).repartition(3), capitals, to_label=120)
    assert found.to_label["tokens"].to_pylist() == unlabelled.to_label["tokens"].to_pylist()
    assert found.overall == unlabelled.overall


def test_the_command_takes_back_conll_and_label_studio_files(cli):
    rows = CORPUS.select(["tokens", "channel"]).to_pylist()
    Path("text.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def assess(*flags):
        common = ["--input=text.jsonl", "--tagger=tests.english:capitals", "--group-by=channel"]
        result = cli("assess", *common, "--in-process", "--json", "--overwrite", *flags)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    assert "no score is known" in assess()["unverified"]
    assert "&lt;b&gt;fax" in Path("assessment/report.html").read_text()

    # Accepted as they are, the model's own answers are all right.
    tasks = json.loads(Path("assessment/to_label.json").read_text())
    accepted = [{"data": own["data"], "annotations": own["predictions"]} for own in tasks]
    Path("export.json").write_text(json.dumps(accepted))
    assert assess("--gold=export.json", "--no-tracking")["f1_before"] == pytest.approx(100)

    done = rendered(
        corrected(dat_spark.read("assessment/to_label.conll")), "conll", ["tokens", "labels"]
    )
    Path("assessment/to_label.conll").write_bytes(done)
    assert 40 < assess("--gold=assessment/to_label.conll", "--no-tracking")["f1_before"] < 60
    assess("--no-tracking")
    assert Path("assessment/to_label.conll").read_bytes() == done
