from datetime import datetime

import openpyxl
import pytest

from dat_spark.corpus.reading.readers.sheets import named_rows
from dat_spark.errors import InputError
from dat_spark.io.location import Location


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
def test_a_sheet_as_users_save_it(separator):
    text = "\ufeffMy review,\r\n,\r\nPhrase,ANSWER\r\nOslo, LOC\r\n,\r\n\r\nit,\r\n"
    file = Location.of("memory://sheets/review.csv")
    file.write_bytes(text.replace(",", separator).encode())
    assert list(named_rows(file, ["phrase", "answer"])) == [
        (4, {"phrase": "Oslo", "answer": "LOC"}),
        (7, {"phrase": "it", "answer": ""}),
    ]


def test_cells_of_a_workbook_keep_their_types(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Answers")
    for row in (["Title"], [], ["Phrase", "Answer"], [datetime(2026, 3, 1), "GENE"], [], [7]):
        sheet.append(row)
    book.save(tmp_path / "review.xlsx")
    assert list(named_rows(tmp_path / "review.xlsx", ["phrase", "answer"])) == [
        (4, {"phrase": datetime(2026, 3, 1), "answer": "GENE"}),
        (6, {"phrase": 7, "answer": ""}),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"phrase,count\na,1\n", "line 1: no column 'answer'"),
        (b"phrase,answer\na,b,c\n", "line 2: 3 columns where the header has 2"),
        (b'phrase,answer\n"a,b\nc,d\n', "line 2: a quote is not closed"),
        (b"phrase,answer,Answer\n", "two columns have the same name"),
        (b"\xd0\xcf\x11\xe0", "save it as xlsx or CSV"),
        (b"PK\x03\x04", "cut off or damaged"),
        (b"", "it is empty"),
    ],
)
def test_a_bad_sheet_names_line_and_cause(content, message, tmp_path):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        list(named_rows(tmp_path / "a.csv", ["phrase", "answer"]))
