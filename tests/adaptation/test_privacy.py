from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dat_spark
from dat_spark.adaptation.privacy import common_words
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.spark.dataset import SparkDataset

SENTENCES = st.lists(st.sampled_from("aAbcdefgh"), min_size=1, max_size=4)


def tokenised(documents):
    return pa.Table.from_pylist(
        [{"document_id": str(n), "tokens": s} for n, own in enumerate(documents) for s in own]
    )


@given(
    st.lists(st.lists(SENTENCES, min_size=1, max_size=3), min_size=1, max_size=8),
    st.booleans(),
    st.integers(1, 4),
)
def test_common_words_are_those_of_enough_documents(documents, are_marked, fewest):
    documents += [[["other"]]] * 20 * are_marked
    units = documents if are_marked else [[s] for own in documents for s in own]
    counts = Counter(w for unit in units for w in {w.lower() for s in unit for w in s})
    found = common_words(LocalDataset.of(tokenised(documents)), fewest)
    assert set(found.to_pylist()) == {word for word in counts if counts[word] >= fewest}


@pytest.mark.parametrize("engine", ["process", "spark"])
def test_a_large_target_is_counted_whole_and_each_document_once(engine, request):
    documents = [[["Filler"]] * 7_000 for _ in range(30)]
    documents[0], documents[1] = [["Once", "twice"]], [["Private"]] * 30_000
    table = tokenised([*documents, [["TWICE"]]])
    rows = LocalDataset.of(table)
    if engine == "spark":
        rows = SparkDataset.of(request.getfixturevalue("spark").range(0)).distribute(table, 3)
    assert common_words(rows, 2).to_pylist() == ["filler", "twice"]


def test_sentences_that_are_their_own_documents_add_up_across_batches():
    table = tokenised([[["twice", "once", "once"], *[["filler"]] * 20_000, ["twice"]]])
    assert common_words(LocalDataset.of(table), 2).to_pylist() == ["filler", "twice"]


def test_raw_text_with_an_empty_id_is_one_document(tmp_path):
    (tmp_path / "note.txt").write_text("Maria called.\n" * 11_000)
    table = dat_spark.read(tmp_path / "note.txt")
    place = table.column_names.index("document_id")
    table = table.set_column(place, "document_id", pa.repeat("", len(table)))
    assert len(table) == 11_000
    assert not len(common_words(LocalDataset.of(table, batch_rows=1_000), 2))
