import pytest

import dat_spark
from dat_spark.errors import DatSparkWarning, InputError
from tests.corpus.samples import lines, parquet, response, written


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet"])
def test_a_long_value_is_not_copied_to_every_sentence(name, tmp_path):
    long = {"text": "One more. " * 2_000, "html": "<p>" * 9_000, "tags_2": ["a"] * 9_000, "n": "1"}
    short = long | {"text": "One. Two."}
    rows = {key: [long[key], short[key]] for key in long}
    path = written(tmp_path, name, lines(long, short) if name == "a.jsonl" else parquet(rows))
    with pytest.warns(DatSparkWarning, match="kept only in their document's first row"):
        table = dat_spark.read(path)
    assert table["n"].null_count == 0
    for column in ("html", "tags_2"):
        assert table[column].to_pylist() == [long[column], *[None] * 1_999, *[long[column]] * 2]


@pytest.mark.parametrize(
    "opening", ["<ul><li>", "<OL><LI></div>", "<DIV>", "<table><tr><td>", "<dl><dd>", "<p><b id=1>"]
)
def test_deeply_nested_html_is_refused(opening, tmp_path):
    with pytest.raises(InputError, match=r"record 1: its HTML .* nested over"):
        dat_spark.read(written(tmp_path, "a.warc", response(f"{opening}a".encode() * 5_000)))


def test_formatting_that_would_be_copied_into_every_block_is_refused(tmp_path):
    page = "".join(f"<div><b id={number}>a</div>" for number in range(4_000))
    with pytest.raises(InputError, match="unclosed formatting"):
        dat_spark.read(written(tmp_path, "a.warc", response(page.encode())))


def test_a_long_page_with_tags_left_open_is_read(tmp_path):
    page = b"<div><font><ul><li>One.<li><br>Two.</div>" * 2_000
    assert dat_spark.read(written(tmp_path, "a.warc", response(page))).num_rows > 3_900


def test_each_flag_of_a_long_run_is_a_token(tmp_path):
    flag = "\U0001f1f3\U0001f1f4"
    table = dat_spark.read(written(tmp_path, "a.jsonl", lines({"text": flag * 100_000})))
    assert table["tokens"].combine_chunks().flatten().to_pylist() == [flag] * 100_000
