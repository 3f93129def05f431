import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dat_spark.errors import ConfigError, InputError
from dat_spark.mixture.scoring import Scores
from dat_spark.mixture.weights import (
    SIZE_RATE,
    mixtures_to_score,
    parse_weights,
    sample_mixtures,
    weights_text,
)
from dat_spark.reports.spreadsheet import write_csv

SOURCES, TARGETS = ["news", "-my <b>web</b>"], ["a", "@b"]


def read(tmp_path, text, sources=SOURCES, **options):
    (tmp_path / "scores.csv").write_bytes(text.encode())
    return Scores.read(tmp_path / "scores.csv", sources, TARGETS, **options)


def test_sizes_are_exponential_and_weights_uniform_on_the_simplex():
    mixtures = sample_mixtures(8, 5000)
    sizes = np.count_nonzero(mixtures, axis=1)
    assert mixtures.sum(axis=1) == pytest.approx(1)
    assert np.mean(sizes == 3) / np.mean(sizes == 2) == pytest.approx(np.exp(-SIZE_RATE), abs=0.05)
    assert mixtures[sizes == 2].max(axis=1).mean() == pytest.approx(0.75, abs=0.02)
    assert mixtures.mean(axis=0) == pytest.approx(1 / 8, abs=0.01)


def test_the_baselines_are_always_scored_once():
    assert mixtures_to_score(np.array([False]), 10).tolist() == [[1]]
    mixtures = mixtures_to_score(np.array([False, False, True]), 0)
    assert mixtures.tolist() == [*np.eye(3).tolist(), [0.5, 0.5, 0], [1 / 3] * 3]


@given(st.lists(st.integers(0, 10**6), min_size=2, max_size=2).filter(any))
def test_weights_survive_as_text(numbers):
    weights = np.array(numbers) / sum(numbers)
    assert parse_weights(weights_text(weights, SOURCES), SOURCES) == pytest.approx(
        weights, abs=1e-4
    )


@pytest.mark.parametrize("text", ["a=3 b=1", "a = 0.75, b = 0.25", "b=1,a=3", "a=1;b=1;a=2"])
def test_spellings_of_weights(text):
    assert parse_weights(text, ["a", "b"]).tolist() == [0.75, 0.25]


@pytest.mark.parametrize("text", ["", "c", "a=-1", "a=nan", "a=0", "a=1 b", "a=0,5 b=0,5", "=1"])
def test_bad_weights(text):
    with pytest.raises(ConfigError):
        parse_weights(text, ["a", "b"])


def test_an_accent_matches_however_it_is_stored():
    assert parse_weights("cafe\u0301", ["a", "caf\u00e9"]).tolist() == [0, 1]


@pytest.mark.parametrize(
    "text",
    [
        "target,mixture,score\na,news,71.5\n",
        "\ufeffMy scores\r\n\r\n Source ;TARGET;F1\r\n;;\r\nnews;a;71,5 %\r\n",
        'target\tlas\tmixture\tnote\n"a"\t71.5\tnews=2\tfine',
    ],
)
def test_tables_as_users_save_them(tmp_path, text):
    scores = read(tmp_path, text)
    assert (scores.target_of, scores.weights.tolist(), scores.values) == ([0], [[1, 0]], [71.5])


def test_one_source_needs_no_mixture_column(tmp_path):
    scores = read(tmp_path, "target,score,mine\na,0.1,0.7\n", ["news"], column="Mine")
    assert (scores.weights.tolist(), scores.values, scores.full_marks) == ([[1]], [0.7], 1)


def test_names_that_look_like_formulas_come_back(tmp_path):
    table = pa.table({"target": ["@b"], "mixture": [SOURCES[1]], "score": [3.0]})
    write_csv(table, tmp_path / "scores.csv")
    assert '"\'@b","\'-my' in (tmp_path / "scores.csv").read_text()
    scores = Scores.read(tmp_path / "scores.csv", SOURCES, TARGETS)
    assert (scores.targets, scores.weights.tolist()) == (["@b"], [[0, 1]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("target,source,score\n", "no scores"),
        ("target,score\na,1\n", "line 2: no column is named mixture or source"),
        ("target,source,score\n\nc,news,1\n", "line 3: no target is named 'c'"),
        ("target,source,score\na,news,NaN\n", "line 2: 'NaN' is not a score"),
        ("target,source,score\na,news,71,5\n", "line 2: 4 columns"),
        ("target,score,score\n", "line 1: two columns"),
    ],
)
def test_a_bad_table_names_line_and_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)
