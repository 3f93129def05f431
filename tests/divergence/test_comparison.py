import json
import math
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cosine, jensenshannon

import dat_spark
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.divergence import comparison
from dat_spark.divergence.catalogue import MEASURES
from dat_spark.divergence.comparison import Comparer
from dat_spark.errors import InputError
from dat_spark.lm.arpa import write_arpa
from dat_spark.reports.divergence import contexts, word_shares
from dat_spark.reports.names import Context
from dat_spark.spark.dataset import SparkDataset
from dat_spark.synthetic import synthetic_corpus
from tests.divergence.corpora import corpus, values

TEXT = st.lists(st.lists(st.sampled_from([*"abcdefgÉ,.", "..."]), min_size=1), min_size=1)


def on_spark(spark, table, partitions):
    return SparkDataset.of(spark.range(0)).distribute(table, partitions)


def plain_cosine(ours, theirs, words):
    vectors = [[counts[word] for word in words] for counts in (ours, theirs)]
    present = [any(vector) for vector in vectors]
    return 1 - cosine(*vectors) if all(present) else float(not any(present))


@given(TEXT, TEXT, TEXT)
def test_measures_follow_their_definitions(source, other, target):
    ours, others, theirs = (
        Counter(word for sentence in text for word in sentence) for text in (source, other, target)
    )
    together, words = ours + others, sorted(ours | theirs)
    top = sorted(together, key=lambda word: (-together[word], word))
    lengths = theirs.total() / len(target) - ours.total() / len(source)
    expected = {
        "target_tokens_unknown": sum(theirs[w] for w in theirs if w not in ours) / theirs.total(),
        "source_tokens_unknown": sum(ours[w] for w in ours if w not in theirs) / ours.total(),
        "jensen_shannon": jensenshannon(*([c[w] for w in words] for c in (ours, theirs)), 2) ** 2,
        **{f"cosine_top_{k}": plain_cosine(ours, theirs, top[:k]) for k in (5, 50, 500, 5000)},
        "cosine_punctuation": plain_cosine(ours, theirs, [",", ".", "..."]),
        "length_difference": lengths,
        "length_difference_absolute": abs(lengths),
    }
    comparer = Comparer({"source": corpus(source), "other": corpus(other)}, perplexity=False)
    found = values(comparer.compare({"target": corpus(target, 2)}), source="source")
    assert found == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("engine", ["process", "spark"])
def test_the_fixed_case(shared, request, engine):
    case = json.loads((shared / "cases" / "divergence.json").read_text())
    tables = [dat_spark.read(shared / case[side]) for side in ("source", "target")]
    source, target = (
        on_spark(request.getfixturevalue("spark"), table, 3)
        if engine == "spark"
        else LocalDataset.of(table)
        for table in tables
    )
    found = values(Comparer({"mouse": source}, perplexity=False).compare({"human": target}))
    expected = {name: measure["value"] for name, measure in case["measures"].items()}
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-9, rel=0)


def test_perplexity_agrees_with_kenlm(source, target, tmp_path):
    kenlm = pytest.importorskip("kenlm")
    comparer = Comparer({"source": LocalDataset.of(source)})
    write_arpa(comparer.sources.language_models[0], tmp_path / "lm.arpa")
    theirs, sentences = (
        kenlm.Model(str(tmp_path / "lm.arpa")),
        target["tokens"].to_pylist(),
    )
    total = sum(theirs.score(" ".join(sentence)) for sentence in sentences)
    tokens = sum(map(len, sentences))
    found = values(comparer.compare({"target": LocalDataset.of(target)}))
    assert found["log_probability"] == pytest.approx(total / len(sentences), rel=1e-6)
    assert found["perplexity"] == pytest.approx(
        10 ** (-total / (tokens + len(sentences))), rel=1e-5
    )
    assert found["perplexity1"] == pytest.approx(10 ** (-total / tokens), rel=1e-5)


def test_spark_gives_the_same_bits_whatever_the_partitions(spark, source, target, model):
    target = target.append_column("part", [np.arange(len(target)) % 3])
    comparer = Comparer({"source": LocalDataset.of(source)}, model=model)
    local = comparer.compare({"target": LocalDataset.of(target, 7)}, "part").table
    assert comparer.compare({"target": on_spark(spark, target, 3)}, "part").table == local


def test_a_corpus_is_no_distance_from_itself(source):
    found = values(Comparer({"a": LocalDataset.of(source)}).compare({"b": LocalDataset.of(source)}))
    assert list(found) == [name for name in MEASURES if not MEASURES[name].needs_tagger]
    assert all(map(math.isfinite, found.values()))
    assert found["jensen_shannon"] == found["target_tokens_unknown"] == 0
    assert found["cosine_top_50"] == pytest.approx(1)


@pytest.mark.parametrize("held", [100_000, 300])
def test_the_reference_is_what_more_of_the_source_would_get(source, target, monkeypatch, held):
    monkeypatch.setattr(comparison, "MAX_HELD_SENTENCES", held)
    more = synthetic_corpus("source", 150, seed=1)
    targets = {"little": more[:10], "more": more, "other": target[:150]}
    compared = Comparer({"source": LocalDataset.of(source)}).compare(
        {name: LocalDataset.of(table) for name, table in targets.items()}
    )
    value, reference = (
        {name: values(compared, column, target=name)["jensen_shannon"] for name in targets}
        for column in ("value", "reference")
    )
    assert reference["little"] > 2 * reference["more"]
    assert value["little"] == pytest.approx(reference["little"], rel=0.5)
    assert value["more"] < 1.2 * reference["more"] < value["other"] / 1.5


def test_a_one_sentence_source_has_no_reference():
    compared = Comparer({"source": corpus(["a b", []])}).compare({"target": corpus(["a"])})
    assert set(values(compared, "reference").values()) == {None}


def test_translation_brings_the_target_nearer(source, target, model):
    comparer = Comparer({"source": LocalDataset.of(source)}, model=model)
    compared = comparer.compare({"target": LocalDataset.of(target)})
    rewritten = corpus(model.translate(target["tokens"].to_pylist()))
    assert values(compared, "translated") == values(comparer.compare({"target": rewritten}))
    assert values(compared, "translated")["perplexity"] < values(compared)["perplexity"] / 2


def test_a_group_is_measured_like_a_target_unless_it_is_too_small():
    comparer = Comparer({"source": corpus(["a b c", "a b ."])}, min_group_tokens=3)
    target = corpus(["a b", "d", "a e", []], host=["big", "small", "big", "empty"])
    grouped = comparer.compare({"target": target}, "host")
    assert values(grouped, group="big") == values(comparer.compare({"t": corpus(["a b", "a e"])}))
    assert values(grouped) == values(comparer.compare({"target": target}))
    for group in ("small", "empty"):
        assert set(values(grouped, group=group).values()) == {None}
        assert set(values(grouped, "note", group=group).values()) == {"too small: under 3 tokens"}


@pytest.mark.parametrize("nothing", [[], [[]], [None]])
def test_empty_corpora_are_named(nothing):
    with pytest.raises(InputError, match="the source void is empty"):
        Comparer({"void": corpus(nothing)})
    with pytest.raises(InputError, match="the target void is empty"):
        Comparer({"a": corpus(["a"])}).compare({"b": corpus(["b"]), "void": corpus(nothing)})


def test_words_account_for_the_divergence():
    compared = Comparer({"s": corpus(["a a a b", "c"])}).compare({"t": corpus(["a b z z"])})
    shares = word_shares(compared, "s", "t")
    assert shares[0][:3] == ("z", 0, 0.5)
    assert sum(share.bits for share in shares) == pytest.approx(values(compared)["jensen_shannon"])


def test_a_context_stays_in_its_sentence():
    sentences = pa.table({"tokens": [["a", "b"], ["c", "z", "d"], ["z"]]})
    assert contexts(sentences, ["z", "absent"]) == {"z": Context("c ", "z", " d")}


def test_a_corpus_is_a_path_a_table_or_a_list(tmp_path):
    (tmp_path / "news.conll").write_text("we\tO\ndon't\tO\n\n" * 30)
    (tmp_path / "mail.txt").write_text("we don't\n")
    raw = pa.table({"text": ["we don't"]})
    targets = {"a": tmp_path / "mail.txt", "b": raw, "c": raw.to_pandas(), "d": [["we", "don't"]]}
    compared = Comparer({"news": tmp_path / "news.conll"}).compare(targets)
    # By default `don't` would be two tokens, but the source has it as one.
    assert [values(compared, target=name)["jensen_shannon"] for name in targets] == [0] * 4


def test_a_data_frame_is_compared_beside_a_list(spark):
    frame = spark.createDataFrame([(["a", "z"],)], "tokens array<string>")
    compared = Comparer({"s": [["a", "b"]]}).compare({"list": [["a", "z"]], "frame": frame})
    assert values(compared, target="list") == values(compared, target="frame")
