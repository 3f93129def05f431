"""No record is lost uncounted or garbled, and no reject repeats the user's text."""

import gzip
import json

import pyarrow as pa
import pytest

import dat_spark
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.plan import Plan
from dat_spark.errors import InputError
from tests.corpus.samples import conllu, lines, parquet, response, workbook, written

SECRET = "Nora"


def tallies(path, **options):
    plan = Plan.of(path, ReadOptions(**options), skips_bad_records=True)
    return list(map(plan.tally, plan.pieces))


@pytest.mark.parametrize("pattern", ["", "*.tok"])
def test_a_dangling_link_is_a_bad_file(pattern, tmp_path):
    written(tmp_path, "a.tok", "one")
    (tmp_path / "b.tok").symlink_to(tmp_path / "gone")
    assert [(t.accepted, len(t.rejected)) for t in tallies(tmp_path / pattern)] == [(1, 0), (0, 1)]
    with pytest.raises(InputError, match=r"b\.tok: it can't be opened"):
        dat_spark.read(tmp_path / pattern)


def test_a_repeated_header_is_counted_and_in_one_column_is_text(tmp_path):
    (tally,) = tallies(written(tmp_path, "a.csv", "id,text\n1,One.\n\ufeffid,text\n2,Two.\n"))
    assert (tally.accepted, tally.filtered, tally.filtered_as["header"]) == (2, 1, 1)
    rows = dat_spark.read(written(tmp_path, "b.csv", "text\nOne.\ntext\n"))
    assert rows["text"].to_pylist() == ["One.", "text"]


def test_a_long_indented_array_has_the_columns_of_a_short_one(tmp_path):
    records = [{"text": f"Page {number}. " + "a" * 999, "n": number} for number in range(300)]
    rows = dat_spark.read(written(tmp_path, "a.json", json.dumps(records, indent=4)))
    assert rows["n"].unique().to_pylist() == list(range(300))


def test_the_real_indented_array_is_read(shared):
    path = shared / "corpora/personal/synthetic.json"
    (tally,) = tallies(path, text_column="full_text", label_column="none")
    assert (tally.accepted, tally.rejected) == (len(json.loads(path.read_bytes())), [])


@pytest.mark.parametrize("kind", ["text/html; charset=utf-8", "text/html"])
def test_a_stray_byte_costs_one_character_of_a_page(kind, tmp_path):
    page = "<meta charset=utf-8><p>Müller in Zürich ".encode() + b"\xa3" + b"5</p>"
    rows = dat_spark.read(written(tmp_path, "a.warc", response(page, kind=kind)))
    assert rows["text"].to_pylist() == ["Müller in Zürich \ufffd5"]


@pytest.mark.parametrize("name", ["a.csv.gz", "a.conll.gz"])
def test_a_file_that_is_cut_off_early_keeps_the_records_before_the_cut(name, tmp_path):
    content = "id,text\n1,One.\n2,Two.\n" if "csv" in name else "One\tO\n\nTwo\tO\n\n"
    (tally,) = tallies(written(tmp_path, name, gzip.compress(content.encode())[:-4]))
    assert (tally.accepted, len(tally.rejected)) == (2, 1)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", f"{SECRET} Bell,called\nAnn,wrote\n", {}),
        ("a.csv", f"{SECRET} Bell,called\nAnn,wrote\n", {"text_column": "body"}),
        ("a.xlsx", workbook(Data=[[SECRET, "called"]]), {}),
        ("a.jsonl", lines({SECRET: "called"}), {}),
        ("a.jsonl", lines({"tokens": [{"text": {SECRET: 1}}]}), {}),
        ("a.conll", "Ann\tB-PER\nleft\tO\n\n" * 9 + f"Hi\t{SECRET}\n", {}),
        ("a.conllu", conllu("______") + f"{SECRET}\t" + "_\t" * 8 + "_\n", {}),
        ("a.conllu", conllu("______").replace("\t0\t", f"\t{SECRET}\t"), {}),
    ],
    ids=lambda value: str(value)[:9],
)
def test_no_reject_quotes_the_text(name, content, options, tmp_path):
    (tally,) = tallies(written(tmp_path, name, content), **options)
    assert tally.rejected
    assert SECRET not in repr(tally.rejected)


def kept(path):
    return pa.concat_tables(Plan.of(path, ReadOptions().keeping_blank()).read()).to_pydict()


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_job_can_keep_a_row_for_each_blank_or_null_text(name, tmp_path):
    table = pa.table({"text": ["One. Two.", "", " \n", "\u200b", None], "n": list("12345")})
    content = lines(*table.to_pylist()) if name == "a.jsonl" else parquet(table)
    rows = kept(written(tmp_path, name, content))
    assert rows["n"] == list("112345")
    assert rows["tokens"] == [["One", "."], ["Two", "."], [], [], [], []]
    assert rows["text"] == ["One.", "Two.", "", "", "", None]
    assert rows["space_after"] == [None, "", "", " \n", "\u200b", ""]


@pytest.mark.parametrize(
    ("name", "content", "tokens"),
    [
        ("a.csv", "id,text\n,\n\nid,text\n", [[], ["text"]]),
        ("a.csv", 'text\n""\nHi\n', [[], ["Hi"]]),
        ("a.jsonl", lines({"id": 1}, {"text": "Hi"}), [[], ["Hi"]]),
        ("a.jsonl", lines({"tokens": None}, {"tokens": []}, {"tokens": ["Hi"]}), [[], [], ["Hi"]]),
        ("a.parquet", parquet({"tokens": [None, ["Hi"]]}), [[], ["Hi"]]),
    ],
    ids=lambda value: str(value)[:9],
)
def test_such_a_job_gets_every_row_however_its_blank_is_written(name, content, tokens, tmp_path):
    assert kept(written(tmp_path, name, content))["tokens"] == tokens


def test_such_a_job_still_refuses_a_file_with_no_text_at_all(tmp_path):
    with pytest.raises(InputError, match="line 1: no column of words or text"):
        kept(written(tmp_path, "a.jsonl", lines({"body": "Hi"})))


def test_raw_text_in_one_long_line_is_not_taken_for_tokens(tmp_path):
    for padding in ("a", "aa"):  # One of them puts the head's end inside a character.
        path = written(tmp_path, "a.txt", f"{padding} It ends. " + "é" * 140_000)
        assert Plan.of(path, ReadOptions()).pieces[0].format == "text"
