import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dat_spark
from dat_spark._util.hash_table import ABSENT, find
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.corpus.schema import words_array
from dat_spark.errors import InputError
from dat_spark.lm.arpa import read_arpa, write_arpa
from dat_spark.lm.model import START, advance, train_language_model

corpora = st.lists(st.lists(st.sampled_from("abcde"), min_size=1, max_size=7), min_size=1)


def trained(sentences, batch_rows=1000):
    table = pa.table({"tokens": words_array(sentences)})
    return train_language_model(LocalDataset.of(table, batch_rows))


def assert_agrees_with_kenlm(model, sentences, path):
    write_arpa(model, path, overwrite=True)
    other = pytest.importorskip("kenlm").Model(str(path))
    expected = [sum(s for s, _, _ in other.full_scores(" ".join(words))) for words in sentences]
    assert model.score(words_array(sentences)) == pytest.approx(expected, rel=1e-5)


@given(corpora)
def test_every_history_gives_a_distribution(sentences):
    model = trained(sentences)
    words = [word for word in range(len(model.vocabulary)) if word != START]
    for first, second in [(START, START), (START, 3), (3, 3), (0, words[-1])]:
        history = ABSENT if second == START else find(model.lookup.bigram_keys, first, second)
        scores = [advance(model.lookup, history, second, word)[0] for word in words]
        assert np.power(10, scores).sum() == pytest.approx(1)


@given(corpora)
def test_batches_do_not_matter(sentences):
    assert trained(sentences, 1).to_tables() == trained(sentences).to_tables()


def test_kenlm_gives_the_same_scores(source, target, tmp_path):
    model = trained(source["tokens"].to_pylist())
    assert_agrees_with_kenlm(model, [[], *target["tokens"].to_pylist()], tmp_path / "lm.arpa")


def test_kenlm_gives_the_same_scores_on_real_text(shared, tmp_path):
    mouse, human = (
        dat_spark.read(shared / f"corpora/genes/{name}/b.conll")["tokens"].to_pylist()
        for name in ("mouse", "human")
    )
    assert_agrees_with_kenlm(trained(mouse), mouse[:300] + human, tmp_path / "lm.arpa")


@given(sentences=corpora, line_end=st.sampled_from([b"\n", b"\r\n"]))
def test_arpa_round_trip(sentences, line_end, tmp_path):
    model, path = trained(sentences), tmp_path / "lm.arpa"
    write_arpa(model, path, overwrite=True)
    path.write_bytes(path.read_bytes().replace(b"\n", line_end))
    assert read_arpa(path).to_tables() == model.to_tables()


def test_minus_infinity_in_an_arpa_file_is_read_as_a_finite_score(tmp_path):
    model, path = trained([["a", "b"]]), tmp_path / "lm.arpa"
    write_arpa(model, path)
    path.write_text(path.read_text().replace("-99.0\t", "-inf\t"))
    assert read_arpa(path).to_tables() == model.to_tables()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("\\end\\", "", "is missing"),
        ("ngram 1=5", "ngram 1=6", "states"),
        ("ngram 3", "ngram 4", "line 4: only models of order"),
        ("\ta b\t", "\ta z\t", "no entry of its own"),
        ("\ta b\t", "\ta b c\t", "not a score, 2 words"),
        ("-99.0\t", "nan\t", "not a score, 1 words"),
    ],
)
def test_a_damaged_arpa_file_is_refused(old, new, cause, tmp_path):
    path = tmp_path / "lm.arpa"
    write_arpa(trained([["a", "b"]]), path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_arpa(path)
