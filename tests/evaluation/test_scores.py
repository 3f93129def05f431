import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics import classification_report, f1_score

import dat_spark
from dat_spark.errors import InputError
from dat_spark.evaluation.predictions import Example
from dat_spark.evaluation.scores import Scorer, paired_bootstrap
from dat_spark.frozen.crf import Crf

labels = st.sampled_from(["O", *(f"{prefix}-{kind}" for prefix in "BIES" for kind in "XY")])


@pytest.mark.filterwarnings("ignore")
@given(st.lists(st.lists(st.tuples(labels, labels), min_size=1), min_size=1))
def test_f1_agrees_with_seqeval(pairs):
    gold, predicted = ([["B-X"], *([pair[side] for pair in s] for s in pairs)] for side in (0, 1))
    scorer = Scorer(gold)
    assert scorer.score(predicted) == pytest.approx(100 * f1_score(gold, predicted))
    report = classification_report(gold, predicted, output_dict=True)
    for kind, score in scorer.by_type(predicted).items():
        expected = [100 * report[kind][name] for name in ("precision", "recall", "f1-score")]
        assert [score.precision, score.recall, score.f1] == pytest.approx(expected)


def test_plain_tags_are_scored_by_accuracy():
    assert Scorer([["NN", "NN", "-LRB-", "IN"]]).score([["NN", "VB", "-LRB-", "IN"]]) == 75


def test_the_bootstrap_is_seeded_and_tells_a_gain_from_none():
    hits = np.random.default_rng(0).random((3, 500)) < [[0.5], [0.5], [0.8]]
    first, alike, better = (np.column_stack([row, np.ones((500, 2))]).astype(int) for row in hits)
    gain = paired_bootstrap(first, better)
    assert gain == paired_bootstrap(first, better) != paired_bootstrap(first, better, seed=1)
    assert 20 < gain.low < gain.value < gain.high < 40
    assert gain.p_value < 0.01 < paired_bootstrap(first, alike).p_value
    assert paired_bootstrap(first, first).p_value == 1


def test_evaluate_shows_the_gain_and_what_was_fixed(model, source, target, tmp_path):
    Crf.train(source).save(tmp_path / "crf")
    result = dat_spark.evaluate(model, target, Crf.load(tmp_path / "crf"))
    assert result.gain.value == pytest.approx(result.after.f1 - result.before.f1)
    assert result.gain.low > 0
    assert result.after_by_type == {"GENE": result.after}
    assert len(result.fixed) == 5
    assert all(example.original != example.translation for example in result.fixed)


@pytest.mark.filterwarnings("ignore:nothing aligns")
def test_an_example_says_what_was_found_instead_and_shows_each_phrase_once():
    def capitals(sentences):
        return [["I-PER" if word.istitle() else "O" for word in words] for words in sentences]

    tokens = [["ask", "anna"], ["ask", "anna"], ["ask", "Ben", "today"], ["ask", "Carl"]]
    labels = [["O", "B-PER"], ["O", "B-PER"], ["O", "B-PER", "O"], ["O", "B-PER"]]
    model = dat_spark.learn(tokens, tokens, method="paper")
    model = model.controlled(force={"anna": "Anna", "today": "Today"})
    result = dat_spark.evaluate(model, pa.table({"tokens": tokens, "labels": labels}), capitals)
    assert result.fixed == [Example("PER", "ask [anna]", "ask [Anna]", "")]
    assert result.broken == [
        Example("PER", "ask [Ben] today", "ask [Ben] Today", "Ben today as PER")
    ]


def test_evaluate_needs_labels(model, target):
    with pytest.raises(InputError, match="no labels"):
        dat_spark.evaluate(model, target.drop_columns("labels"), lambda sentences: sentences)
