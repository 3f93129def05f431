"""A stream whose student has an agreement to keep, and so learns on from the stream's output."""

from unittest.mock import Mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

import dat_spark
from dat_spark.spark.stream.tables import Tables
from tests.adaptation.parts.test_student import Counting, with_new_names
from tests.english import capitals, english
from tests.stored import tables_of


def test_a_student_learns_a_streams_new_names_and_a_kill_changes_nothing(
    spark, tmp_path, monkeypatch
):
    model = dat_spark.learn(None, english(1000), tagger=Counting(), method="none", agreement=99)
    (landing := tmp_path / "in").mkdir()

    def night(number):
        pq.write_table(with_new_names(1200, number), landing / f"{number}.parquet")
        flags = {"tagger": Counting(), "once": True, "settle_seconds": 0}
        return dat_spark.stream(model, landing, tmp_path / "out", **flags)

    def saved():
        return {each.name: dat_spark.load(each) for each in tmp_path.glob("out/_stream/models/*")}

    first, earlier = night(1), saved()
    with monkeypatch.context() as patch:
        patch.setattr(Tables, "commit", Mock(side_effect=OSError("killed")))
        with pytest.raises(Exception, match="killed"):
            night(2)
    (cut_off,) = (own for name, own in saved().items() if name not in earlier)
    second = night(2)

    rows = pa.table(DeltaTable(tmp_path / "out/sentences").scan()).to_pylist()
    assert len(rows) == 2400
    assert {row["model_id"] for row in rows if row["batch"] == 2} == {cut_off.id}
    before, after = (
        sum(
            row["predicted_labels"] != capitals([row["tokens"]])[0]
            for row in rows
            if row["batch"] == batch
        )
        for batch in (1, 2)
    )
    assert after < before / 3
    assert first["agreement"] < second["agreement"]
    # The student itself has learned, and has not only been given a larger budget.
    old, new = (len(tables_of(each)["student_features"]) for each in (model, cut_off))
    assert old < new
