import random

import numpy as np
import pyarrow as pa
import pytest

import dat_spark
from dat_spark.adaptation.parts.stand_ins import learning, lexicon
from dat_spark.adaptation.parts.stand_ins.part import StandIns
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.corpus.encoded import Encoded
from dat_spark.errors import DatSparkWarning, InputError
from dat_spark.frozen.crf import Crf
from dat_spark.spark.versions import from_arrow
from dat_spark.synthetic import synthetic_corpus
from tests.english import english


@pytest.fixture(scope="module")
def crf(source):
    return Crf.train(source, quick=True)


@pytest.fixture(scope="module")
def pooled(source, target):
    return dat_spark.learn(source, target)


@pytest.fixture(scope="module", params=["pooled", "online", "paper online", "capitals"])
def any_model(request, source, target, pooled):
    if request.param == "paper online":
        return dat_spark.learn([source[:20], source[20:60]], method="paper", top_k="all")
    if request.param == "capitals":
        return dat_spark.learn(target, recased(target, str.lower))
    return pooled if request.param == "pooled" else dat_spark.learn(source)


def recased(corpus, change):
    return [list(map(change, words)) for words in corpus["tokens"].to_pylist()]


def test_the_frozen_model_finds_the_new_names(pooled, target, crf):
    evaluation = dat_spark.evaluate(pooled, target, crf)
    assert evaluation.before.recall < 10
    assert evaluation.after.recall > 50


def test_more_text_of_the_source_is_not_harmed(source, crf):
    more = synthetic_corpus("source", 300, seed=1)
    assert dat_spark.evaluate(dat_spark.learn(source, more), more, crf).gain.value >= 0


def test_the_table_holds_probabilities_of_target_words(source, target):
    pooled = dat_spark.learn(source, target, min_documents=1)
    sums = pooled.table.group_by("source").aggregate([("probability", "sum")])
    np.testing.assert_allclose(sums["probability_sum"], [1])
    assert set(pooled.table["target"].to_pylist()) < set(
        Encoded.of(target["tokens"]).words.tolist()
    )


def test_an_unlabelled_source_is_labelled_by_the_tagger(source, target, crf):
    model = dat_spark.learn(source.select(["tokens"]), target, tagger=crf)
    assert dat_spark.evaluate(model, target, crf).after.recall > 50


def test_with_no_labels_and_no_tagger_nothing_changes(source, target):
    with pytest.warns(DatSparkWarning, match="give a tagger"):
        model = dat_spark.learn(source.select(["tokens"]), target)
    assert model.translate(target["tokens"]) == target["tokens"]


def test_a_source_of_empty_sentences_is_refused(target):
    with pytest.raises(InputError, match="source"):
        dat_spark.learn(pa.table({"tokens": pa.array([[]], pa.list_(pa.string()))}), target)


def test_a_tagger_that_needs_no_help_gets_none(source, target):
    rows = pa.concat_tables([source, target]).to_pylist()
    known = {w: x for row in rows for w, x in zip(row["tokens"], row["labels"], strict=True)}
    with pytest.warns(DatSparkWarning, match="would add no names"):
        model = dat_spark.learn(source, target, tagger=lambda s: [[known[w] for w in x] for x in s])
    assert model.translate(target["tokens"]) == target["tokens"]


def test_a_stand_in_that_the_tagger_misses_is_dropped(source, target, pooled, crf):
    best = pooled.table["source"][0].as_py()

    def forgetful(sentences):
        return crf([["PCR" if word == best else word for word in words] for words in sentences])

    model = dat_spark.learn(source, target, tagger=forgetful)
    assert model.table.num_rows
    assert best not in Encoded.of(model.part(StandIns).stand_ins["tokens"]).words.to_pylist()


def test_a_name_of_several_tokens_gets_one_as_long():
    def corpus(seed):
        draw, rows = random.Random(seed), []
        for _ in range(300):
            stem = "".join(random.Random(seed + draw.randrange(40)).choices("KLMNPRST", k=4))
            tokens = ["the", stem, "-", str(draw.randrange(5)), "gene", "was", "cloned"]
            rows.append({"tokens": tokens, "labels": ["O", "B-G", "I-G", "I-G", "O", "O", "O"]})
        return pa.Table.from_pylist(rows)

    source, target = corpus(0), corpus(100)
    [translation] = dat_spark.learn(source, target).translate(target["tokens"][:1].to_pylist())
    assert translation in source["tokens"].to_pylist()
    assert translation != target["tokens"][0].as_py()


@pytest.mark.parametrize("change", [str.lower, str.upper])
def test_a_target_that_has_lost_its_case_is_repaired_too(change):
    source, gold = english(300), english(100, 1, change)
    model, crf = dat_spark.learn(source, gold), Crf.train(source, quick=True)
    assert model.settings.method == "repair+pooled"
    evaluation = dat_spark.evaluate(model, gold, crf)
    assert evaluation.after.f1 > max(95, evaluation.before.f1)


def test_the_rewrite_is_explained_first(pooled, target):
    words = next(w for w in target["tokens"].to_pylist() if pooled.translate([w]) != [w])
    [translation] = pooled.translate([words])
    rows = dat_spark.inspect(pooled, sentence=" ".join(words), top=2)["candidates"]
    place = next(i for i, word in enumerate(words) if translation[i] != word)
    row = next(row for row in rows if row["position"] == place)
    assert row["source"] == translation[place]
    assert "reads as GENE" in row["evidence"][0]


def test_the_model_does_not_depend_on_batches(source, target, monkeypatch):
    monkeypatch.setattr(learning, "_SOURCE_SENTENCES", 400)
    monkeypatch.setattr(lexicon, "MOST_WORDS", 100)
    whole = dat_spark.learn(source, target)
    assert dat_spark.learn(LocalDataset.of(source, 37), LocalDataset.of(target, 7)).id == whole.id
    assert 0 < len(whole.part(StandIns).lexicon) <= 100


def test_spark_learns_the_same_model(spark, source, target, pooled):
    on_spark = dat_spark.learn(source, from_arrow(spark, target).repartition(3))
    assert on_spark.id == pooled.id


def test_real_genes_gain(shared):
    mouse, bacteria = (
        dat_spark.read(shared / f"corpora/genes/{name}/b.conll") for name in ("mouse", "bacteria")
    )
    model = dat_spark.learn(mouse, bacteria)
    assert dat_spark.evaluate(model, bacteria, Crf.train(mouse, quick=True)).gain.low > 15


@pytest.mark.parametrize("target", [[[]], [["X1"]], [["", " "], []]])
@pytest.mark.parametrize("labels", [["B-G"], ["NOUN"], ["O"]])
@pytest.mark.filterwarnings("ignore::dat_spark.errors.DatSparkWarning")
def test_the_least_corpora_give_a_model(target, labels):
    source = pa.table({"tokens": [["Abc"]], "labels": [labels]})
    model = dat_spark.learn(source, target, tagger=lambda s: [labels * len(x) for x in s])
    assert list(map(len, model.translate(target))) == list(map(len, target))


def test_pooling_mends_a_plain_tag_that_one_sentence_leaves_open():
    def rows(noun, verb):
        return [
            (["the", noun, "is", "here"], ["DET", "NOUN", "AUX", "ADV"]),
            (["we", "will", verb, "it"], ["PRON", "AUX", "VERB", "PRON"]),
        ] * 2 + [(["and", noun], ["CONJ", "NOUN"]), (["and", verb], ["CONJ", "VERB"])]

    draw = random.Random(0)
    words = ["".join(draw.choices("abcdefgh", k=6)) for _ in range(400)]
    pairs = [row for both in zip(words[::2], words[1::2], strict=True) for row in rows(*both)]
    source = pa.table(list(zip(*pairs, strict=True)), ["tokens", "labels"])
    target = [tokens for tokens, _ in rows("xxxxxx", "zzzzzz")] * 3
    model = dat_spark.learn(source, target)
    tags = {word: ("NOUN", "VERB")[place % 2] for place, word in enumerate(words)}
    [(_, noun), (_, verb)] = model.translate([["and", "xxxxxx"], ["and", "zzzzzz"]])
    assert (tags.get(noun), tags.get(verb)) in [("NOUN", None), (None, "VERB")]
