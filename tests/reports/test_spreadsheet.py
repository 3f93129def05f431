import csv

import pyarrow as pa
import pytest

from dat_spark.reports.spreadsheet import write_csv


@pytest.mark.parametrize("count", [0, 25_000])
def test_a_table_is_written_whole_under_one_header(count, tmp_path):
    words = [f"word {number}" for number in range(count)]
    write_csv(pa.table({"word": pa.array(words, pa.string())}), tmp_path / "words.csv")
    with (tmp_path / "words.csv").open(newline="") as file:
        assert [word for (word,) in csv.reader(file)] == ["word", *words]
