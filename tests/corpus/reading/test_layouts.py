import json
import subprocess
import sys
from decimal import Decimal

import pyarrow as pa
import pytest

import dat_spark
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.files import File, find, walk
from dat_spark.corpus.reading.formats import look_at
from dat_spark.corpus.reading.plan import Plan
from dat_spark.corpus.reading.records import Tally
from dat_spark.corpus.schema import CRAWL, LABELS, OFFSETS, OTHER_FIELDS, SENTENCE
from dat_spark.corpus.text.labels import entity_spans
from dat_spark.corpus.writers import rendered
from dat_spark.errors import DatSparkWarning, InputError
from tests.corpus.samples import (
    BIO,
    NAMES,
    NUMBERS,
    SAMPLES,
    SCHEMES,
    TEXT,
    WORDS,
    conll,
    conllu,
    lines,
    parquet,
    response,
    workbook,
    written,
    zipped,
)

pytestmark = pytest.mark.filterwarnings("ignore::dat_spark.errors.DatSparkWarning")


@pytest.mark.parametrize("name", SAMPLES)
def test_each_layout_gives_its_rows(name, tmp_path):
    content, expected = SAMPLES[name]
    rows = dat_spark.read(written(tmp_path, name, content)).to_pydict()
    assert {column: rows.get(column) for column in expected} == expected


@pytest.mark.parametrize("name", SCHEMES)
def test_each_scheme_marks_the_same_entities(name, tmp_path):
    labels = dat_spark.read(written(tmp_path, name, SCHEMES[name][0]))["labels"][0].as_py()
    assert entity_spans(labels) == entity_spans(BIO)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", lines({"tokens": WORDS, "ner_tags": NUMBERS})),
        ("a.conll", conll(WORDS, NUMBERS)),
        ("b.conll", conll(WORDS, [f"LABEL_{number}" for number in NUMBERS])),
        ("c.conll", conll(WORDS, [f"{number}.0" for number in NUMBERS])),
        ("a.parquet", parquet({"tokens": [WORDS], "ner_tags": [NUMBERS]})),
    ],
    ids=lambda value: str(value)[:9],
)
def test_numbers_are_named_by_a_flag_or_get_a_warning(name, content, tmp_path):
    path = written(tmp_path, name, content)
    with pytest.warns(DatSparkWarning, match="numbers with no names.*label.names"):
        dat_spark.read(path)
    for names in (NAMES, ",".join(NAMES)):
        assert dat_spark.read(path, label_names=names)["labels"].to_pylist() == [BIO]
    with pytest.raises(InputError, match="the label 3 is not among the 3 label names"):
        dat_spark.read(path, label_names=NAMES[:3])


def test_the_choice_of_columns_is_stated_and_can_be_overruled(tmp_path):
    path = written(tmp_path, "a.tsv", SAMPLES["nested.tsv"][0])
    with pytest.warns(DatSparkWarning, match="columns 3 and 4 .* 3 is read .*label.column"):
        assert Plan.of(path, ReadOptions()).columns == ("words: column 2, labels: column 3",)
    assert dat_spark.read(path, label_column=4)["labels"][0].as_py().count("O") == 5
    path = written(tmp_path, "a.csv", SAMPLES["count.csv"][0])
    assert Plan.of([path, path], ReadOptions()).columns == ("text: 'text' (2 files)",)


def test_the_labels_of_pairs_are_the_last_column_unless_another_is_named(tmp_path):
    (path := tmp_path / "a.iob").write_text("Ann|NNP|B-PER ran|VBD|O\n")
    assert dat_spark.read(path)["labels"].to_pylist() == [["B-PER", "O"]]
    (row,) = dat_spark.read(path, label_column=2).to_pylist()
    assert (row["labels"], row["column_3"]) == (["NNP", "VBD"], ["B-PER", "O"])


def test_labels_in_misc_beside_tags(tmp_path):
    misc = ["_" if label == "O" else f"NER={label}" for label in BIO]
    path = written(tmp_path, "a.conllu", conllu(misc))
    with pytest.warns(DatSparkWarning, match="label.column.* to misc:ner"):
        assert dat_spark.read(path)["labels"].to_pylist() == [["X"] * 6]
    for column in ("misc:NER", "NER", "misc"):
        assert dat_spark.read(path, label_column=column)["labels"].to_pylist() == [BIO]


def spanned(*spans):
    return lines({"text": TEXT, "spans": spans})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", spanned([0, 9, "A"], [4, 14, "B"]), "line 1: .* overlaps another"),
        ("a.jsonl", spanned([0, 99, "A"]), "marks no word of the text's 23 characters"),
        ("a.jsonl", spanned({"start": 1, "end": 4, "text": "Ada", "label": "A"}), "its own text"),
        ("a.json", '[\n{"text": "a"},\n{"text": "b', "line 3: the JSON is cut off"),
        ("a.jsonl", lines({"text": "\U0001f600 Ada went", "label": [[3, 9, "A"]]}), "an emoji"),
        ("a.csv", "body,words\nA cat.,2\n", "'words' holds numbers"),
        ("a.csv", 'text,n\n"Wait,1\nTwo,2\nA 9",3\n', "line 2: a quote opens a cell"),
        ("a.xlsx", workbook(A=[["name", "age"]]), "row 1: no column of words or text"),
        ("a.json", '{"text": {"0": "a"}}', "orient='records'"),
        ("a.csv", "tokens\n['a' 'b' ... 'y' 'z']\n", "line 2: .* shortened"),
        ("a.csv", "tokens\n\"['a', 'b\"\n", "line 2: .* cut off"),
        ("a.iob", "a|O b|O " * 9 + "\nc|O d\n", "line 2: item 2 is not like word.label"),
        ("a.arc", "filedesc://a.arc 0.0.0.0 2020 text/plain 9\n", "this is an ARC file"),
        ("a.csv", b"\xd0\xcf\x11\xe0", "save it as xlsx or CSV"),
        ("a.xlsx", workbook(A=[["text"]], B=[["text"]]), "'A', 'B' .*sheet"),
        ("a.zip", zipped({"a.tok": "a", "b.jsonl": "{"}), "a.zip/b.jsonl, line 1"),
        ("a.parquet", parquet({"text": ["A.", None]}), "row 2: its text is missing"),
        ("a.warc", response(b"\x1f\x8b\x08\x00" * 9, "Content-Encoding: gzip"), "can't be decoded"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_is_bad_or_ambiguous_names_its_cause(name, content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        dat_spark.read(written(tmp_path, name, content))


@pytest.mark.parametrize("name", SAMPLES)
def test_each_layout_fits_the_fixed_columns_of_a_stream(name, tmp_path):
    content, expected = SAMPLES[name]
    (piece, _), tally = look_at(File(str(written(tmp_path, name, content))), ReadOptions()), Tally()
    schema = pa.schema(SENTENCE + LABELS + OFFSETS + CRAWL + OTHER_FIELDS)
    rows = pa.concat_tables(piece.batches(schema, ReadOptions(), tally)).to_pydict()
    assert not tally.rejected
    for column, values in expected.items():
        assert rows[column] == values if column in rows else column in rows["other_fields"][0]


def test_spans_can_be_left_unread(tmp_path):
    path = written(tmp_path, "a.jsonl", spanned([0, 9, "A"], [4, 14, "B"]))
    assert "labels" not in dat_spark.read(path, label_column="none").column_names


def test_a_table_in_memory_may_have_rows_with_no_text(model):
    with pytest.warns(DatSparkWarning, match="1 rows have no text"):
        assert dat_spark.translate(model, pa.table({"text": [None, TEXT]})).num_rows == 1


@pytest.mark.parametrize("pattern", ["", "*/*/*", "**/p.*", "language=fr/*/p.*"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.jsonl", lines({"text": TEXT, "day": "own"})),
        ("p.parquet", parquet({"text": [TEXT], "day": ["own"]})),
    ],
    ids=["jsonl", "parquet"],
)
def test_partition_folders_are_columns(name, content, pattern, tmp_path):
    for language in ("en", "fr"):
        written(tmp_path, f"language={language}/day=a%2Fb/{name}", content)
    rows = dat_spark.read(tmp_path / pattern, languages=["fr"])
    assert rows.select(["language", "day", "input_day"]).to_pylist() == [
        {"language": "fr", "day": "a/b", "input_day": "own"}
    ]


def test_a_delta_table_below_stops_only_a_path_that_would_read_it(tmp_path):
    for name in (
        "a/1.tok",
        "table/_delta_log/0.json",
        "table/_delta_log/1.json",
        "table/p.parquet",
    ):
        written(tmp_path, name, "word")
    for pattern in ("*/*.tok", "**/*.tok", "a*"):
        assert [file.name for file in find(str(tmp_path / pattern))] == ["1.tok"]
    for pattern in ("", "*", "*/*.parquet", "**/*.parquet"):
        with pytest.raises(InputError, match="table: a Delta table must be named by itself"):
            find(str(tmp_path / pattern))
    assert [file.name for file in walk(str(tmp_path))] == ["1.tok", "0.json"]


def test_with_both_columns_named_a_file_needs_only_one(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"pieces": ["One", "."]}')
    (tmp_path / "b.jsonl").write_text('{"body": "Two."}')
    rows = dat_spark.read(tmp_path, word_column="pieces", text_column="body")
    assert rows["tokens"].to_pylist() == [["One", "."], ["Two", "."]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"label_column": 1}, "which has the words"),
        ({"format": "delta"}, "must be named by itself"),
        ({"encoding": "base64"}, "not a known encoding"),
    ],
)
def test_an_option_that_cannot_hold_is_refused(options, cause, tmp_path):
    (path := tmp_path / "a.conll").write_text("Anna B-PER\nleft O\n")
    with pytest.raises(dat_spark.DatSparkError, match=cause):
        dat_spark.read([path, path], **options)


def test_json_output_is_valid_for_any_value():
    batch = pa.table({"x": [[float("nan"), 1.0]], "raw": [b"\xff"], "n": [Decimal(2**64 - 1)]})
    row = json.loads(rendered(batch, "jsonl", []), parse_constant=pytest.fail)
    assert row == {"x": [None, 1.0], "raw": "/w==", "n": 2**64 - 1}


def test_crawl_archives_are_planned_without_being_opened(tmp_path):
    manifest = written(tmp_path, "wet.paths", "".join(f"/none/{n}.wet.gz\n" for n in range(9)))
    opened = []
    plan = Plan.of(manifest, ReadOptions(), look_all=lambda files, _: opened.extend(files) or [])
    assert (opened, len(plan.pieces), "url" in plan.schema.names) == ([], 9, True)


@pytest.mark.slow
def test_the_shared_cases(shared):
    check = [sys.executable, shared / "cases/check_files.py"]
    done = subprocess.run(check, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
