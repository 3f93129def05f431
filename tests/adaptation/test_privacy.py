from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dat_spark
from dat_spark._util.arrays import hash_strings
from dat_spark.adaptation.privacy import common_words
from dat_spark.adaptation.settings import METHODS
from dat_spark.adaptation.storage import taken_apart
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.spark.dataset import SparkDataset
from dat_spark.tracking.pyfunc import save_pyfunc
from tests.english import capitals, english, texts_of
from tests.stored import has_key, tables_of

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
def test_common_words_are_those_of_enough_documents_and_sentences(documents, are_marked, fewest):
    documents += [[["other"]]] * 20 * are_marked
    sentences = Counter(
        w for s in {(*s,) for own in documents for s in own} for w in {*map(str.lower, s)}
    )
    units = documents if are_marked else [[s] for own in documents for s in own]
    counts = Counter(w for unit in units for w in {w.lower() for s in unit for w in s})
    found = common_words(LocalDataset.of(tokenised(documents)), fewest)
    assert set(found.to_pylist()) == {
        word for word in counts if min(counts[word], sentences[word]) >= fewest
    }


@pytest.mark.parametrize("engine", ["process", "spark"])
def test_a_large_target_is_counted_whole_and_each_document_once(engine, request):
    documents = [[["Filler", "ab"[n % 2]]] * 7_000 for n in range(30)]
    documents[0], documents[1] = [["Once", "twice"]], [["Private"]] * 30_000
    table = tokenised([*documents, [["TWICE"]]])
    rows = LocalDataset.of(table)
    if engine == "spark":
        rows = SparkDataset.of(request.getfixturevalue("spark").range(0)).distribute(table, 3)
    assert common_words(rows, 2).to_pylist() == ["filler", "twice"]


def test_sentences_that_are_their_own_documents_add_up_across_batches():
    table = tokenised([[["twice", "once", "once"], *[["filler"], ["Filler"]] * 10_000, ["twice"]]])
    assert common_words(LocalDataset.of(table), 2).to_pylist() == ["filler", "twice"]


def test_raw_text_with_an_empty_id_is_one_document(tmp_path):
    (tmp_path / "note.txt").write_text("Maria called.\n" * 11_000)
    table = dat_spark.read(tmp_path / "note.txt")
    place = table.column_names.index("document_id")
    table = table.set_column(place, "document_id", pa.repeat("", len(table)))
    assert len(table) == 11_000
    assert not len(common_words(LocalDataset.of(table, batch_rows=1_000), 2))


def tickets(copies):
    """One customer wrote twice, and another once, in a file that was copied."""
    twice = [
        f"We met Odile at odile.fenwick@example.org in {place} ." for place in ("Oslo", "Quito")
    ]
    texts = [
        *texts_of(english(200)),
        *twice,
        *["Yesterday we met Zoltan in Oslo about it ."] * copies,
    ]
    return pa.table({"text": texts})


@pytest.mark.filterwarnings("ignore::dat_spark.errors.DatSparkWarning")
@pytest.mark.parametrize(
    "options",
    [{"method": name, "source": english(200, 1)} for name in METHODS] + [{}, {"budget": 0.5}],
    ids=lambda options: options.get("method", str(options)),
)
def test_a_model_spells_no_customer_and_keeps_nothing_of_an_address_or_a_copy(options):
    model = dat_spark.learn(target=tickets(copies=5), tagger=capitals, **options)
    tree, tables = taken_apart(model)
    stored = f"{tree} {[table.to_pylist() for table in tables.values()]}".lower()
    assert [word for word in ("odile", "fenwick", "zoltan") if word in stored] == []
    for word in ("odile.fenwick@example.org", "zoltan", "Zoltan"):
        assert str(hash_strings([word])[0]) not in stored


def test_a_logged_model_has_no_labelled_sentence(tmp_path):
    model = dat_spark.learn(target=english(100), tagger=capitals, labelled=english(40, 2))
    save_pyfunc(model, tmp_path / "logged")
    logged = dat_spark.load(tmp_path / "logged/artifacts/translation")
    assert (len(model.labels), logged.labels, logged.id) == (40, None, model.id)
    answers = (dat_spark.tag(each, english(30, 3), capitals) for each in (model, logged))
    assert next(answers) == next(answers)


def test_a_paper_model_keeps_no_word_of_a_single_sentence(source, target):
    once = next(words for words in target["tokens"].to_pylist() if words[2] == "gene")
    rows = [*target["tokens"].to_pylist(), [once[0], "Zoltan", *once[2:]]]
    for fewest in (1, 2):
        model = dat_spark.learn(source, rows, method="paper", min_documents=fewest)
        assert has_key(tables_of(model)["table"], "Zoltan") == (fewest == 1)
        assert model.settings.top_k == "all"
