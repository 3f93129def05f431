import pyarrow as pa

import dat_spark
from dat_spark.corpus.dataset import LocalDataset, keep_input_columns

OWN = {"Translation": ["Le chat."], "rewritten": ["yes"], "model_id": ["m"], "entities": ["cat"]}


def outside(sentences):
    return [["O"] * len(words) for words in sentences]


def test_a_users_columns_are_kept_in_any_letter_case(model):
    table = pa.table({"text": ["The cat."], "predicted_labels": [["a"]], **OWN})
    translated = dat_spark.translate(model, table)
    assert translated["entities"].to_pylist() == ["cat"]
    for rows in (table, translated):
        tagged = dat_spark.tag(model, rows, outside).to_pydict()
        assert {name: tagged[f"input_{name}"] for name in OWN} == OWN
        assert tagged["input_predicted_labels"] == [["a"]]


def test_our_own_earlier_output_is_replaced(model):
    once = dat_spark.tag(model, pa.table({"text": ["The cat."]}), outside)
    assert sorted(dat_spark.tag(model, once, outside).column_names) == sorted(once.column_names)


def test_a_kept_column_takes_a_free_name():
    rows = LocalDataset.of(pa.table({"repaired_text": ["a"], "INPUT_repaired_text": ["b"]}))
    kept = keep_input_columns(rows, [pa.field("repaired_text", pa.string())]).collect()
    assert kept.to_pydict() == {"input_input_repaired_text": ["a"], "INPUT_repaired_text": ["b"]}
