import random
from dataclasses import replace

import pyarrow as pa

import dat_spark
from dat_spark.adaptation.linear import Linear
from dat_spark.adaptation.parts.stand_ins.design import CURRENT
from dat_spark.adaptation.parts.stand_ins.part import StandIns
from dat_spark.adaptation.parts.stand_ins.stacking import Stacker
from dat_spark.frozen.crf import Crf
from dat_spark.synthetic import synthetic_corpus


def test_a_new_kind_of_term_beside_the_known_kind_is_left_alone(source):
    # Codes stand where the source has genes, and are no genes.
    draw, rows = random.Random(0), synthetic_corpus("source", 600, seed=1).to_pylist()
    for row in rows[::2]:
        if "B-GENE" in row["labels"]:
            row["tokens"][row["labels"].index("B-GENE")] = f"XK{draw.randrange(200)}"
            row["labels"] = ["O"] * len(row["labels"])
    target, crf = pa.Table.from_pylist(rows), Crf.train(source, quick=True)
    model = dat_spark.learn(source, target)
    unstacked = replace(model.part(StandIns), shows_original=False)
    assert (
        dat_spark.evaluate(
            replace(model.with_parts(unstacked, without=[Stacker]), decoder=None), target, crf
        ).gain.value
        < -5
    )
    assert dat_spark.evaluate(model, target, crf).gain.value > -0.5


def test_a_tagger_with_other_names_for_its_types_keeps_them(source):
    more, crf = synthetic_corpus("source", 300, seed=1), Crf.train(source, quick=True)

    def renamed(sentences):
        return [[label.replace("GENE", "DNA") for label in own] for own in crf(sentences)]

    rows = dat_spark.tag(dat_spark.learn(source, more), more, renamed, entities=True)
    assert set(rows["label"].to_pylist()) == {"DNA"}


def test_tuning_a_constant_changes_no_saved_model(source, target, tmp_path, monkeypatch):
    text = pa.concat_tables([source[:300], target[:300]])
    dat_spark.learn(source, text, model=tmp_path / "model")
    crf = Crf.train(source, quick=True)
    before = dat_spark.tag(tmp_path / "model", text, crf)
    monkeypatch.setattr(Linear, "shipped", lambda *names: Linear({"bias": -9.0}, 0.999))
    tuned = replace(CURRENT, min_probability=0.9)
    monkeypatch.setattr("dat_spark.adaptation.parts.stand_ins.learning.CURRENT", tuned)
    assert dat_spark.tag(tmp_path / "model", text, crf) == before
    relearned = dat_spark.tag(dat_spark.learn(source, text), text, crf)
    assert relearned["translation"] != before["translation"]
