import pyarrow as pa
import pytest

import dat_spark
from dat_spark.errors import DatSparkWarning

SPLIT = [["the", "NF", "-", "kB", "gene", "(", "p", "-", "1", ")", "binds", "."]] * 30


@pytest.fixture(scope="module")
def splitting_model():
    target = [["the", "XY", "-", "kB", "gene", "(", "p", "-", "1", ")", "binds", "."]]
    return dat_spark.learn(SPLIT, target, method="paper", top_k="all")


def test_raw_text_is_tokenised_like_the_source(splitting_model):
    table = dat_spark.translate(splitting_model, pa.table({"text": ["A well-known XY-kB gene."]}))
    (row,) = table.to_pylist()
    assert row["tokens"] == ["A", "well", "-", "known", "XY", "-", "kB", "gene", "."]
    assert [row["text"][a:b] for a, b in zip(row["starts"], row["ends"], strict=True)] == row[
        "tokens"
    ]


def test_text_tokenised_otherwise_gets_a_warning(splitting_model):
    with pytest.warns(DatSparkWarning, match="tokenised in the 'clitics' style"):
        dat_spark.translate(splitting_model, [["a", "well-known", "gene"]] * 30)
