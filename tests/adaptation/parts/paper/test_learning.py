import json
import logging
import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dat_spark
from dat_spark._util.progress import log
from dat_spark.adaptation.pivots import choose_pivots
from dat_spark.errors import ConfigError, DatSparkWarning, InputError
from dat_spark.frozen.crf import Crf
from dat_spark.spark.versions import from_arrow


def learn(source, target, **settings):
    """With the whole table, which has even the words of a single document."""
    return dat_spark.learn(source, target, **{"method": "paper", "min_documents": 1} | settings)


def entries(model):
    return {(row["source"], row["target"]): row["probability"] for row in model.table.to_pylist()}


def assert_close(found, expected):
    assert (
        max((abs(found.get(k, 0) - expected.get(k, 0)) for k in found | expected), default=0) < 1e-9
    )


@pytest.fixture(scope="module")
def case(shared):
    folder = shared / "cases/em"
    expected = json.loads((folder / "expected.json").read_text())
    tables = {
        int(name.removeprefix("iteration_")): {
            (s, t): p for s in table for t, p in table[s].items()
        }
        for name, table in expected["p_target_given_source"].items()
    }
    corpora = (dat_spark.read(folder / name) for name in ("source.conll", "target.tok.txt"))
    return *corpora, tables, expected


@pytest.mark.parametrize("iterations", [1, 2, 15])
def test_the_exact_case_in_process(case, iterations):
    source, target, tables, expected = case
    model = learn(source, target, iterations=iterations)
    assert_close(entries(model), tables[iterations])
    for name in ("source_snippets", "aligned_target_snippets"):
        assert model.facts[name] == expected[name]


@pytest.mark.parametrize(("partitions", "iterations"), [(1, 2), (7, 15)])
def test_the_exact_case_on_spark(case, spark, partitions, iterations):
    source, target = (from_arrow(spark, table).repartition(partitions) for table in case[:2])
    assert_close(entries(learn(source, target, iterations=iterations)), case[2][iterations])


def by_the_formulas(source, target, length, context, iterations):
    """The paper's E-step and M-step over all pairs of snippets, with no grouping."""
    pivots = {w for s in source for w in s} & {w for s in target for w in s}

    def snippets(corpus):
        padded = ([None] * context + sentence + [None] * context for sentence in corpus)
        windows = (p[i : i + length + 2 * context] for p in padded for i in range(len(p)))
        return [
            (w[:context] + w[context + length :], w[context : context + length])
            for w in windows
            if len(w) == length + 2 * context and set(w[context : context + length]) - pivots
        ]

    def chance(s, t):
        if s in pivots or t in pivots:
            return float(s == t)
        return 1.0 if table is None else table.get((s, t), 0.0)

    table = None
    for _ in range(iterations):
        counts, totals = Counter(), Counter()
        for around, words in snippets(target):
            options = [list(zip(s, words, strict=True)) for a, s in snippets(source) if a == around]
            weights = [np.prod([chance(*pair) for pair in option]) for option in options]
            for option, weight in zip(options, weights, strict=True):
                for s, t in option:
                    if weight and s not in pivots:
                        counts[s, t] += weight / sum(weights)
                        totals[s] += weight / sum(weights)
        table = {(s, t): count / totals[s] for (s, t), count in counts.items()}
    return table


def corpora(letters):
    return st.lists(
        st.lists(st.sampled_from(letters), min_size=3, max_size=6), min_size=2, max_size=8
    )


@pytest.mark.filterwarnings("ignore:nothing aligns")
@given(corpora("ppqabc"), corpora("ppqxyz"), st.integers(1, 3), st.integers(0, 2))
def test_em_follows_the_formulas_and_never_loses_likelihood(source, target, length, context):
    model = learn(source, target, snippet_length=length, context_words=context, iterations=4)
    assert_close(entries(model), by_the_formulas(source, target, length, context, 4))
    assert all(b >= a - 1e-9 for a, b in pairwise(model.facts.get("log_likelihoods", [])))


def test_em_recovers_planted_pairs():
    """Each word has three of twelve contexts, so no single context tells its partner."""
    draw = random.Random(0)
    places = [draw.sample(range(12), 3) for _ in range(10)]

    def corpus(prefix):
        uses = [(word, draw.choice(places[word])) for word in draw.choices(range(10), k=3000)]
        return [[f"left{place}", f"{prefix}{word}", f"right{place}"] for word, place in uses]

    table = entries(learn(corpus("s"), corpus("t")))
    for word in range(10):
        assert max(range(10), key=lambda other: table.get((f"s{word}", f"t{other}"), 0)) == word


def test_a_resumed_run_equals_an_unbroken_one(source, target, tmp_path, caplog):
    model = learn(source, target)

    class Killer(logging.Handler):
        def emit(self, record):
            if record.step == 6:
                raise KeyboardInterrupt

    caplog.set_level(logging.INFO, log.name)
    log.addHandler(killer := Killer())
    with pytest.raises(KeyboardInterrupt):
        learn(source, target, checkpoint=tmp_path)
    log.removeHandler(killer)
    caplog.clear()
    resumed = learn(source, target, checkpoint=tmp_path)
    assert [record.step for record in caplog.records if record.step] == list(range(7, 16))
    assert (resumed.id, resumed.facts) == (model.id, model.facts)
    assert learn(source, target[:99], checkpoint=tmp_path).id == learn(source, target[:99]).id


def test_top_k_keeps_the_snippets_whose_pivots_predict_entities():
    rows = [("x of fur is y", "O O O O O"), ("the gene ptuf binds it", "O O B-GENE O O")]
    source = pa.table(dict(zip(["tokens", "labels"], zip(*rows, strict=True), strict=True)))
    target = [["x", "of", "hair", "is", "y"], ["the", "gene", "PTP", "binds", "it"]]
    assert set(entries(learn(source, target))) == {("fur", "hair"), ("ptuf", "PTP")}
    assert set(entries(learn(source, target, top_k=2))) == {("ptuf", "PTP")}
    with pytest.raises(ConfigError, match="has none"):
        learn(source.select(["tokens"]), target, top_k=2)


@pytest.mark.parametrize("parts", [1, 2])
def test_auto_prunes_and_still_helps(source, target, parts):
    sources = [source[:300]] if parts == 1 else [source[:150], source[150:300]]
    model = learn(sources, target, top_k="auto")
    assert 0 < model.facts["kept_source_snippets"] < model.facts["source_snippets"]
    assert dat_spark.evaluate(model, target, Crf.train(source[:300])).gain.value >= 0


def test_pivots_by_count_and_ratio():
    source, target = np.array([50, 48, 1, 1]), np.array([500, 1, 10, 0])
    assert choose_pivots(source, target, 1000).tolist() == [True, True, True, False]
    assert choose_pivots(source, target, 1000, min_count=2).tolist() == [True, False, False, False]
    assert choose_pivots(source, target, 1000, max_ratio=5).tolist() == [True, False, True, False]


@pytest.mark.parametrize(
    ("target", "why"),
    [
        ([["a", "b", "c", "d"]], "every word of the source"),
        ([["x", "y", "z", "w", "v"]], "no word in common"),
        ([["b", "a", "x"]], "in a context that the source has"),
    ],
)
def test_nothing_to_align_gives_a_reason_and_no_change(target, why):
    with pytest.warns(DatSparkWarning, match=why):
        model = learn([["a", "b", "c", "d"]], target)
    assert model.translate(target) == target


def test_an_empty_corpus_is_refused(source):
    with pytest.raises(InputError, match="target corpus is empty"):
        learn(source, source.filter(pc.scalar(False)))


def test_a_context_with_too_many_pairs_is_refused():
    source, target = ([["a", "b", f"{side}{n}", "c", "d"] for n in range(5000)] for side in "st")
    with pytest.raises(InputError, match=r"5,000 distinct snippets.*limit of 10,000,000"):
        dat_spark.learn(source, target, method="paper", top_k="all")
