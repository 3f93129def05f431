import random

import numpy as np
import pytest

import dat_spark
from dat_spark.adaptation.learning import pooled_over
from dat_spark.adaptation.mixing import _outdone
from dat_spark.adaptation.parts.pool.part import Pool
from dat_spark.corpus.text.labels import bio_labels, entity_spans
from dat_spark.errors import ConfigError, DatSparkWarning
from dat_spark.frozen.ensemble import common_names
from dat_spark.frozen.specs import as_tagger
from dat_spark.workflows.runtime.corpora import as_dataset
from tests.english import PEOPLE, PLACES, capitals, english, entities_in

GOLD = english(300, 2)
TEXT = GOLD.select(["tokens"])


class Erring:
    """Knows the names, and in this share of sentences misses them or takes `the` for one."""

    def __init__(self, identity, errors=0.0, names=("PER", "LOC"), is_dated=False):
        self.identity, self.errors, self.is_dated = identity, errors, is_dated
        self.types = dict.fromkeys(PEOPLE, names[0]) | dict.fromkeys(
            " ".join(PLACES).split(), names[1]
        )

    def __call__(self, sentences):
        return list(map(self._labels, sentences))

    def _labels(self, words):
        types = self.types | ({"Yesterday": "DATE"} if self.is_dated else {})
        if random.Random(self.identity + " ".join(words)).random() < self.errors:
            types = {"the": types["Anna"]}
        flat = [f"I-{types[word]}" if word in types else "O" for word in words]
        return bio_labels(entity_spans(flat), len(words))


def learned(taggers, **options):
    return dat_spark.learn(english(200), TEXT, tagger=taggers, method="repair", **options)


def f1(model, taggers):
    return dat_spark.evaluate(model, GOLD, taggers).after.f1


def weights(model):
    return [tagger["weight"] for tagger in model.facts["taggers"]]


def test_types_that_mean_the_same_get_one_name():
    fine, coarse = ["FAC", "GPE", "LOC", "PERSON"], ["LOC", "PER"]
    assert common_names([fine, coarse]) == [
        {"FAC": "LOC", "GPE": "LOC", "LOC": "LOC", "PERSON": "PERSON"},
        {"LOC": "LOC", "PER": "PERSON"},
    ]
    assert common_names([fine, fine])[1] == dict(zip(fine, fine, strict=True))


def test_the_mix_beats_its_members_and_trusts_the_best(tmp_path):
    taggers = [Erring("a", 0.3), Erring("b", 0.3, ("PERSON", "GPE")), Erring("c", 0.1)]
    learned(taggers, pooled_sentences=0).save(tmp_path / "model")
    model = dat_spark.load(tmp_path / "model")
    assert np.argmax(weights(model)) == 2
    alone = f1(learned(taggers[2], pooled_sentences=0), taggers[2])
    assert f1(model, taggers) == f1(model, taggers[::-1]) > alone - 1
    assert f1(learned(taggers), taggers) > 97


def test_the_score_before_has_the_common_names_of_types_that_no_tagger_states():
    taggers = [capitals, Erring("b", 0.1, ("PERSON", "GPE"))]
    assert dat_spark.evaluate(learned(taggers, pooled_sentences=0), GOLD, taggers).before.f1 > 80


def test_a_type_that_one_model_gives_is_not_outvoted():
    taggers = [Erring("a", 0.1), Erring("b", 0.1), Erring("c", 0.1, is_dated=True)]
    rows = dat_spark.tag(learned(taggers), [["Yesterday", "we", "met", "Anna"]], taggers)
    assert entities_in(rows) == [[("Yesterday", "DATE"), ("Anna", "PER")]]
    assert rows["entities"][0][0]["given_by"].as_py() == "Erring (3)"


def test_a_model_that_found_nothing_yet_stays():
    def rare(sentences):
        return [["B-DRUG" if word == "aspirin" else "O" for word in words] for words in sentences]

    model = learned(taggers := [Erring("a", 0.2), rare, Erring("b", 0.2)])
    assert "found nothing yet" in model.facts["frozen_models"]
    assert entities_in(dat_spark.tag(model, [["Take", "aspirin"]], taggers)) == [
        [("aspirin", "DRUG")]
    ]


def test_a_model_that_adds_nothing_is_never_loaded(tmp_path):
    (file := tmp_path / "idle.py").write_text("from tests.english import capitals as tag")
    taggers = [capitals, f"{file}:tag", Erring("b", 0.2)]
    model = learned(taggers)
    assert weights(model) == [0.5, 0, 0.5]
    assert "idle.py:tag (left out" in model.facts["frozen_models"]
    expected = dat_spark.tag(model, TEXT, taggers[::2])
    taggers[1] = f"{tmp_path}/gone/idle.py:tag"
    assert dat_spark.tag(model, TEXT, taggers) == expected


def test_a_copy_is_left_out_and_the_other_runs_as_it_would_alone():
    model, alone = learned([capitals, capitals]), learned(capitals)
    assert weights(model) == [1, 0]
    assert (
        dat_spark.tag(model, TEXT, [capitals, capitals])["entities"]
        == dat_spark.tag(alone, TEXT, capitals)["entities"]
    )


def test_of_two_families_the_member_that_lags_furthest_is_left_out():
    agreements = np.array(
        [[1, 0.77, 0.65, 0.58], [0.77, 1, 0.61, 0.52], [0.65, 0.61, 1, 0.74], [0.58, 0.52, 0.74, 1]]
    )
    assert _outdone(agreements) == [3, 1]
    assert _outdone(agreements[:3, :3]) == []


def test_labels_weigh_the_members():
    taggers = [Erring("a", 0.6), Erring("b")]
    model = learned(taggers, pooled_sentences=0, labelled=english(80, 5))
    assert f1(model, taggers) > 99 > f1(learned(taggers, pooled_sentences=0), taggers)


def test_a_missing_member_is_a_warning_and_plain_tags_an_error():
    taggers = [Erring("a", 0.2), Erring("b", 0.2)]
    with pytest.warns(DatSparkWarning, match="learned with other frozen models"):
        dat_spark.tag(learned(taggers), TEXT, taggers[0])
    with pytest.raises(ConfigError, match="plain tags"):
        learned([capitals, lambda sentences: [["NOUN"] * len(words) for words in sentences]])


def test_compare_shows_a_mix_beside_one_of_its_members():
    taggers = [Erring("a", 0.5), Erring("b", 0.1), Erring("c", 0.1)]
    models = {"one": learned(taggers[0], pooled_sentences=0), "mix": learned(taggers)}
    ranking = dat_spark.compare(models, GOLD, taggers)
    assert ranking["one"].score == f1(models["one"], taggers[0])
    assert (ranking.leader.name, len(ranking["mix"].taggers)) == ("mix", 3)


def test_each_members_pool_can_grow():
    model = learned(taggers := [Erring("a", 0.2), Erring("b", 0.2)])
    rows = as_dataset(TEXT)
    before, after = (
        sum(member.part(Pool).pool["count"].to_numpy().sum() for member in m.members)
        for m in (model, pooled_over(model, rows, as_tagger(taggers)))
    )
    assert after == 2 * before


def test_spark_learns_and_tags_as_one_process_does(spark):
    taggers = [Erring("a", 0.2), capitals, Erring("b", 0.2)]
    frame = spark.createDataFrame(
        [(words,) for words in TEXT["tokens"].to_pylist()], "tokens array<string>"
    )
    model = dat_spark.learn(english(200), frame, tagger=taggers, method="repair", budget=0.3)
    assert weights(model) == weights(learned(taggers))
    there = [
        [entity.asDict() for entity in row.entities]
        for row in dat_spark.tag(model, frame, taggers).collect()
    ]
    assert there == dat_spark.tag(model, TEXT, taggers)["entities"].to_pylist()
