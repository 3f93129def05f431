"""`upkeep` and the jobs that start a Delta table leave the user's files alone."""

import os
import shutil
from pathlib import Path

import pytest
from deltalake import DeltaTable

import dat_spark
from dat_spark.errors import OutputError
from dat_spark.io.lease import leased
from dat_spark.io.location import Location
from dat_spark.spark import history
from dat_spark.workflows import upkeep

LONG_AGO = (1e9, 1e9)


def test_no_history_is_started_among_other_files(spark, source, target, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(OutputError, match=r"such as notes\.txt"):
        dat_spark.measure_divergence(source[:20], target[:20], history=tmp_path, perplexity=False)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


def test_the_history_and_upkeep_hold_the_tables_lease(spark, source, target, tmp_path, monkeypatch):
    refusals = []

    def with_a_rival(step):
        def run(*arguments):
            with pytest.raises(OutputError, match="in use"), leased(Location.of(tmp_path), False):
                pass
            refusals.append(step.__name__)
            return step(*arguments)

        return run

    monkeypatch.setattr(history, "from_arrow", with_a_rival(history.from_arrow))
    monkeypatch.setattr(upkeep, "compact_table", with_a_rival(upkeep.compact_table))
    dat_spark.measure_divergence(source[:20], target[:20], history=tmp_path, perplexity=False)
    dat_spark.upkeep(tmp_path)
    assert refusals == ["from_arrow", "compact_table"]


def test_upkeep_deletes_only_what_the_table_wrote(spark, tmp_path):
    """An earlier release started this table in a folder of the user's, with Spark's own output."""
    folder = tmp_path / "my out"
    spark.range(1, numPartitions=1).write.parquet(str(folder))
    (folder / "notes.txt").write_text("mine")
    rows = spark.range(4, numPartitions=2).write.format("delta").mode("append")
    rows.save(str(folder))
    small = [Path(folder, Path(uri).name) for uri in DeltaTable(folder).file_uris()]
    (folder / "copy").mkdir()
    shutil.copy(small[0], folder / "copy")
    files = [f for f in folder.rglob("[!.]*") if f.is_file() and f.parent.name != "_delta_log"]
    for file in files:
        os.utime(file, LONG_AGO)

    assert dat_spark.upkeep(folder)["files_saved"] == 1
    assert all(file.exists() for file in files), "the small files are kept for a week"

    # The week passes, and the log forgets the commit that removed them.
    retention = "'delta.deletedFileRetentionDuration' = 'interval 0 hours'"
    spark.sql(f"ALTER TABLE delta.`{folder}` SET TBLPROPERTIES ({retention})")
    DeltaTable(folder).create_checkpoint()
    for commit in sorted((folder / "_delta_log").glob("*.json"))[:-1]:
        commit.unlink()
    dat_spark.upkeep(folder)
    assert sorted(file for file in files if not file.exists()) == sorted(small)
    assert sorted(DeltaTable(folder).to_pyarrow_table()["id"].to_pylist()) == [0, 1, 2, 3]
