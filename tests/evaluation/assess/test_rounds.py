"""Drawing for a type that the frozen model never marks, over several rounds."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import dat_spark
from dat_spark.corpus.writers import rendered
from dat_spark.errors import DatSparkWarning
from dat_spark.evaluation.assess.draw import Draw
from dat_spark.evaluation.assess.estimates import _design
from tests.english import capitals, english

pytestmark = pytest.mark.filterwarnings("ignore:the frozen model has no type")

DRUGS = [f"{a}{b}in" for a in ("zor", "pel", "vax", "tum", "kel") for b in ("ad", "ol", "ip", "ef")]
DOSES = [
    {"tokens": f"we took {drug} {when} .".split(), "labels": ["O", "O", "B-DRUG", "O", "O"]}
    for drug in DRUGS
    for when in ("today", "twice", "again")
]
CORPUS = pa.Table.from_pylist([*english(1500).to_pylist(), *DOSES])
GOLD = {tuple(row["tokens"]): row["labels"] for row in CORPUS.to_pylist()}


def corrected(drawn):
    tokens = drawn["tokens"].to_pylist()
    return pa.table({"tokens": tokens, "labels": [GOLD[tuple(words)] for words in tokens]})


def drugs_in(drawn):
    return [word for words in drawn["tokens"].to_pylist() for word in words if word in DRUGS]


def write(path, rows):
    path.write_bytes(rendered(rows, "conll", ["tokens", "labels"]))
    return path


def test_sentences_with_an_example_phrase_come_early():
    drawn = dat_spark.assess(CORPUS, capitals, to_label=40, examples=["Zoradin", "pelolin"])
    assert sorted(drugs_in(drawn.to_label)).count("zoradin") == 3
    with pytest.warns(DatSparkWarning, match="no sampled sentence has 'aspirin'"):
        dat_spark.assess(CORPUS, capitals, examples="aspirin")


def test_labels_of_only_a_new_type_are_scored_and_lead_to_learning():
    doses = pa.Table.from_pylist(DOSES)
    found = dat_spark.assess(doses, capitals, gold=doses)
    assert found.estimates.before.f1.value == 0
    assert "It never gives DRUG" in found.verdict.finding
    assert "--encoder" in found.verdict.steps[0].command


def test_a_second_round_follows_the_model_and_joins_the_estimate(tmp_path):
    first = dat_spark.assess(CORPUS, capitals, to_label=60, examples=DRUGS[:2], output=tmp_path)
    gold = [write(tmp_path / "to_label.conll", corrected(first.to_label))]
    model = dat_spark.learn(None, CORPUS, tagger=capitals, labelled=gold)
    options = {"output": tmp_path, "overwrite": True, "to_label": 40}
    second = dat_spark.assess(CORPUS, capitals, model, gold, more=True, **options)
    assert second.estimates.by_type["DRUG"].needs_labels
    assert "needs more labels" in (tmp_path / "report.html").read_text()
    assert len(drugs_in(second.to_label)) > 10 * 40 * len(DOSES) / len(CORPUS)
    assert json.loads((tmp_path / "draw.json").read_text())["earlier"]

    # The answers that the model filled in are not taken for a person's labels.
    gold.append(tmp_path / "to_label-2.conll")
    with pytest.warns(DatSparkWarning, match="not to be corrected yet"):
        assert len(dat_spark.learn(None, CORPUS, tagger=capitals, labelled=gold).labels) <= 60

    # A change to the last sentence shows that all were read.
    rows = corrected(second.to_label).to_pylist()
    rows[-1]["labels"] = ["B-DRUG", *rows[-1]["labels"][1:]]
    write(gold[1], pa.Table.from_pylist(rows))
    estimates = dat_spark.assess(CORPUS, capitals, gold=gold, **options).estimates
    assert estimates.is_our_draw
    assert estimates.labelled_sentences > 80
    truth = dat_spark.evaluate(None, CORPUS, capitals).before.f1
    assert estimates.before.f1.low <= truth <= estimates.before.f1.high


def test_rounds_that_depend_on_earlier_labels_give_an_unbiased_total():
    values = np.random.default_rng(0).exponential(size=200)
    units = {"keys": np.arange(200), "copies": np.ones(200), "filled_in": np.zeros(200), "share": 1}

    def total(seed):
        first = Draw.of(np.ones(200), seed, **units)
        done = first.order[:30]
        sizes = 0.2 + (values > values[done].mean())
        second = first.followed(sizes, first.filled_in, done, seed)
        labelled = np.concatenate([done, second.order[:30]])
        used, probabilities = _design(labelled, second)
        return (values[labelled[used]] / probabilities).sum()

    assert np.mean(list(map(total, range(600)))) == pytest.approx(values.sum(), rel=0.015)


@pytest.mark.parametrize("release", [3, 4])
def test_a_stored_draw_still_weighs_its_labels(tmp_path, release):
    stored = Path(__file__).parents[2] / f"fixtures/v{release}/draw"
    shutil.copytree(stored, tmp_path, dirs_exist_ok=True)
    drawn = dat_spark.read(tmp_path / "to_label.conll").to_pylist()
    for row in drawn:
        row["labels"] = [label.replace("LOC", "PER") for label in row["labels"]]
    gold = write(tmp_path / "to_label.conll", pa.Table.from_pylist(drawn))
    estimates = dat_spark.assess(english(60), capitals, gold=gold, seed=7).estimates
    assert (estimates.is_our_draw, estimates.labelled_sentences) == (True, len(drawn))
