import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dat_spark.corpus.dataset import LocalDataset
from dat_spark.corpus.schema import WORDS, with_columns
from dat_spark.errors import ConfigError, InputError, ModelError
from dat_spark.mixture.parser.features import MAX_TOKENS
from dat_spark.mixture.parser.inference import best_tags, best_tree
from dat_spark.mixture.parser.mixer import Mixer
from dat_spark.mixture.parser.source import load_models, save_models, scaled
from dat_spark.mixture.scoring import score_mixtures
from dat_spark.mixture.training import retrained_without, self_train, train_models
from dat_spark.mixture.weights import sample_mixtures
from dat_spark.spark.dataset import SparkDataset
from tests.mixture.treebanks import DOMAINS, treebank

FIXTURE = Path(__file__).parents[1] / "fixtures" / "v1" / "mixable-model"


@pytest.fixture(scope="module")
def mixer(models):
    return Mixer(models.values())


def is_projective_tree(heads):
    """Heads count from 0, and the root is its own."""

    def climbs_to(word, head):
        for _ in heads:
            if word == head:
                return True
            word = heads[word]
        return False

    roots = [word for word, head in enumerate(heads) if word == head]
    return len(roots) == 1 and all(
        climbs_to(word, roots[0]) and all(climbs_to(i, head) for i in range(*sorted([word, head])))
        for word, head in enumerate(heads)
    )


@given(st.integers(1, 5), st.integers(0, 1000))
def test_the_best_tree_is_the_best(size, seed):
    arcs = np.random.default_rng(seed).integers(-9, 9, (size, size)).astype(np.float32)
    trees = filter(is_projective_tree, product(range(size), repeat=size))
    found = best_tree(arcs)
    assert is_projective_tree(found.tolist())
    assert arcs[found, range(size)].sum() == max(arcs[tree, range(size)].sum() for tree in trees)


@given(st.integers(1, 4), st.integers(0, 1000))
def test_the_best_tags_are_the_best(size, seed):
    scores = np.random.default_rng(seed).integers(-9, 9, (size + 3, 3)).astype(np.float32)
    emissions, transitions = scores[:size], scores[size:]

    def total(path):
        return emissions[range(size), path].sum() + transitions[path[:-1], path[1:]].sum()

    every = (np.array(path) for path in product(range(3), repeat=size))
    assert total(best_tags(emissions, transitions)) == max(map(total, every))


def test_the_uniform_mixture_loses_nothing_to_the_concatenation(engine, mixer):
    tests = {name: treebank(name, 60, seed=1) for name in ("d0", "d4")}
    one = train_models(engine, {"all": pa.concat_tables(map(treebank, DOMAINS))})
    concatenation = score_mixtures(engine, Mixer(one.values()), np.ones((1, 1)), tests)["las"]
    uniform = score_mixtures(engine, mixer, np.full((1, 5), 0.2), tests)["las"]
    assert uniform.min() >= concatenation.min() - 0.3 > 98


def test_the_shared_model_is_that_of_the_concatenation(engine, models):
    one = train_models(engine, {"all": pa.concat_tables(map(treebank, DOMAINS))})["all"]
    assert one.shared.parameters == models["d0"].shared.parameters
    assert not len(one.parameters)


def test_corrections_settle_what_treebanks_annotate_differently(engine):
    both = train_models(engine, {"a": treebank("d0"), "b": treebank("d0", seed=1, object="iobj")})
    tests = {"a": treebank("d0", seed=2), "b": treebank("d0", seed=2, object="iobj")}
    las = score_mixtures(engine, Mixer(both.values()), np.eye(2), tests)["las"]
    assert las.diagonal().min() > 98
    assert max(las[0, 1], las[1, 0]) < 85


def test_a_source_that_is_left_out_reaches_no_parameter(engine, models):
    changed = models | {"d4": replace(models["d4"], sentences=treebank("d9"))}
    first, second = (retrained_without(engine, each, ["d4"]) for each in (models, changed))
    assert first == second
    assert first["d0"].shared.sources == ("d0", "d1", "d2", "d3")


def test_a_mixture_is_the_model_with_the_weighted_parameters(models, mixer):
    weights = [0.5, 0, 0.25, 0, 0.25]
    parts = [scaled(m.parameters, w) for m, w in zip(models.values(), weights, strict=True)]
    whole = pa.concat_tables([*parts, models["d0"].shared.parameters])
    merged = Mixer([replace(models["d0"], parameters=whole, shared=None)])
    text = treebank("d6", 50, seed=2)
    assert mixer.parse(text, weights) == merged.parse(text, [1])


def test_scoring_many_mixtures_at_once_equals_parsing_with_each(engine, mixer):
    gold, mixtures = treebank("d2", 30, seed=3), sample_mixtures(5, 50)
    scores = score_mixtures(engine, mixer, mixtures, {"gold": gold})
    for index, weights in enumerate(mixtures):
        parsed = mixer.parse(gold, weights)
        tags, heads, relations = (
            np.concatenate(parsed[name].to_pylist()) == np.concatenate(gold[name].to_pylist())
            for name in ("labels", "heads", "relations")
        )
        expected = 100 * np.mean([heads & relations, heads, tags], axis=1)
        assert [values[0, index] for values in scores.values()] == pytest.approx(expected)


@pytest.mark.parametrize("length", [0, 1, 2, MAX_TOKENS, 2 * MAX_TOKENS + 1])
def test_any_sentence_gets_one_tree(mixer, length):
    words = (["😀", "", "Word", "."] * length)[:length]
    text = pa.table({"tokens": pa.array([["a", "b"], words, []], WORDS)})
    row = mixer.parse(text, np.full(5, 0.2)).to_pylist()[1]
    assert len(row["labels"]) == length
    assert row["heads"].count(0) == min(length, 1)
    assert [head == 0 for head in row["heads"]] == [name == "root" for name in row["relations"]]
    heads = np.array([0, *row["heads"]], int)
    for _ in range(10):
        heads = heads[heads]
    assert not heads.any()


@pytest.mark.versions
def test_spark_trains_and_scores_as_one_process_does(spark, engine, models, mixer):
    cluster = SparkDataset.of(spark.range(0))
    pair = {name: treebank(name, 30) for name in ("d0", "d1")}
    assert train_models(cluster, pair) == train_models(engine, pair)
    text = treebank("d1", 40, seed=4)
    taught = [self_train(models, {"web": rows.distribute(text)}, 30) for rows in (cluster, engine)]
    assert taught[0] == taught[1]
    arguments = (mixer, sample_mixtures(5, 4), {n: treebank(n, 20, seed=1) for n in ("d0", "d3")})
    np.testing.assert_equal(score_mixtures(cluster, *arguments), score_mixtures(engine, *arguments))


def test_self_training_uses_the_nearest_teachers_and_no_gold(models):
    text = treebank("d4", 80, seed=5)
    wrong = with_columns(text, labels=text["relations"])
    taught = self_train(models, {"web": LocalDataset.of(wrong)}, sentences=50)["web"]
    assert taught.teachers == ("d2", "d3", "d4")
    assert len(taught.sentences) == 50
    assert set(Mixer([taught]).tags) == {"ADJ", "NOUN", "PUNCT", "VERB"}
    with pytest.raises(ConfigError, match="no labelled source is named 'web'"):
        self_train(models | {"web": taught}, {"more": LocalDataset.of(text)}, teachers=["web"])


def test_self_training_learns_the_words_of_the_text(engine, models):
    text = treebank("d6", 400, seed=5)
    taught = self_train(models, {"web": LocalDataset.of(text)}, teachers=DOMAINS)
    mixer, mixtures = Mixer((models | taught).values()), np.array([[0.2] * 5 + [0], [0] * 5 + [1]])
    scores = score_mixtures(engine, mixer, mixtures, {"new": treebank("d6", 200, seed=6)})
    teacher, student = scores["tagging"][0]
    assert student > teacher + 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table.drop_columns("heads"), "has no heads"),
        (lambda table: table[:0], "has no sentence"),
        (lambda table: with_columns(table, heads=[[2, 0], None]), "sentence 1 lacks heads"),
        (
            lambda table: with_columns(table, heads=[[9] * len(row) for row in table["tokens"]]),
            "sentence 1 has a head outside",
        ),
    ],
)
def test_what_is_not_a_treebank_is_refused(engine, change, cause):
    with pytest.raises(InputError, match=cause):
        train_models(engine, {"bad": change(treebank("d0", 2))})


def test_models_are_stored(models, tmp_path):
    with pytest.raises(ModelError, match="no mixable models"):
        load_models(tmp_path)
    save_models(tmp_path, {"d1": models["d1"]})
    assert load_models(tmp_path) == {"d1": models["d1"]}
    shutil.copytree(tmp_path / "d1", tmp_path / "copy")
    with pytest.raises(ModelError, match="same name"):
        load_models(tmp_path)


def test_a_shared_model_is_stored_once_and_removed_with_its_last_user(engine, models, tmp_path):
    save_models(tmp_path, models)
    assert load_models(tmp_path) == models
    newer = retrained_without(engine, models, ["d4"])
    save_models(tmp_path, newer)
    assert len(list(tmp_path.glob("shared.*"))) == 2
    assert load_models(tmp_path) == models | newer
    save_models(tmp_path, models)
    assert [path.name for path in tmp_path.glob("shared.*")] == [f"shared.{models['d0'].shared.id}"]


def test_version_1_opens_and_its_features_still_hash_alike(tmp_path):
    shutil.copytree(FIXTURE, tmp_path / "source")
    (model,) = load_models(tmp_path).values()
    assert Mixer([model]).parse(model.sentences, [1]).to_pylist() == model.sentences.to_pylist()
