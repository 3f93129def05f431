"""Records in a file = accepted + filtered + rejected.

Each file is written from a list of fates, so the right counts owe nothing to a reader.
"""

import gzip
import json
from dataclasses import replace

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dat_spark
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.plan import Plan
from dat_spark.corpus.reading.readers.jsonl import top_level
from dat_spark.corpus.reading.records import Tally
from tests.corpus.samples import parquet, response, warc, workbook, written, zipped

ACCEPTED, FILTERED, REJECTED = "accepted", "filtered", "rejected"
OPTIONS = ReadOptions(max_document_bytes=2_000, max_sentence_tokens=20)
LONG, BAD_BYTE = "x" * 2_001, "\udcff"
WORD = "1\t{}\t_\tX\t_\t_\t{}\troot\t_\t_\n\n"


def text_file(head="", between="", tail=""):
    return lambda records: (head + between.join(records) + tail).encode(errors="surrogateescape")


def strings(values):
    raw = [value and value.encode(errors="surrogateescape") for value in values]
    return pa.array(raw, pa.binary()).view(pa.string())


# `@` becomes a word that no other record has.
JSON = {
    ACCEPTED: ['{"text": "@"}', '{"tokens": ["@", "]"], "n": NaN}'],
    FILTERED: ['{"text": " "}', '{"tokens": []}'],
    REJECTED: [
        '{"text": null}',
        "7",
        '{"text": nul}',
        f'{{"text": "{LONG}"}}',
        f'{{"text": "{BAD_BYTE}"}}',
    ],
}
CRAWL = {
    ACCEPTED: [
        warc("conversion", "text/plain", b"@@@@@"),
        warc("resource", "text/html", b"<p>@@@@@"),
        response(b"@@@@@", "Content-Encoding: br", kind="text/plain; charset=none"),
    ],
    FILTERED: [
        *(
            warc(kind, "text/plain", b"a")
            for kind in ("warcinfo", "request", "revisit", "metadata")
        ),
        response(b"a", status=404),
        response(b"a", kind="image/png"),
    ],
    REJECTED: [
        warc("conversion", "text/plain", b"\xff"),
        warc("conversion", "text/plain", LONG.encode()),
        warc("conversion", "text/plain", b"abcdef").replace(b"Length: 6", b"Length: 2"),
        response(b"<UL><LI>" * 150),
    ],
}
FORMATS = {
    "a.jsonl": (text_file(between="\n"), JSON | {REJECTED: [*JSON[REJECTED], '{"text": "a', "{"]}),
    "a.json": (text_file("[", ",", "]"), JSON),
    "a.csv": (
        text_file("id,text\n"),
        {
            ACCEPTED: ["1,@\n", '1,"@, ""b""\nc"\n'],
            FILTERED: ["1,\n"],
            REJECTED: ['1,"open\n', "1,a,b\n", "1\n", f"1,{BAD_BYTE}\n", f"1,{LONG}\n"],
        },
    ),
    "a.tsv": (
        text_file("id\ttext\n"),
        {
            ACCEPTED: ["1\t@\n", '1\t"@ open\n', '1\t@ 9"\n', '1\t"@" said\n'],
            FILTERED: ["1\t\n"],
            REJECTED: ["1\ta\tb\n", f"1\t{BAD_BYTE}\n"],
        },
    ),
    "a.xlsx": (
        lambda rows: workbook(Data=[["id", "text"], *(row.split(",") for row in rows)]),
        {ACCEPTED: ["1,@"], FILTERED: ["1,"], REJECTED: ["1,a,b"]},
    ),
    "a.conll": (
        text_file(between="\n"),
        {
            ACCEPTED: ["@\tB-X\n" + "#\tO\n" * 9],
            REJECTED: ["a\tO\nb\n", f"{BAD_BYTE}\tO\n", "a\tO\n" * 21],
        },
    ),
    "a.conllu": (
        text_file(),
        {
            ACCEPTED: ["# text = a\n" + WORD.format("@", 0)],
            REJECTED: [
                WORD.format("a", 5),
                "2" + WORD.format("a", 0),
                WORD.format("a", 0)[:-2] + "\n2\tb\n\n",
            ],
        },
    ),
    "pairs": (text_file(), {ACCEPTED: ["@|O b|O\n"], REJECTED: ["a|O b\n", f"{BAD_BYTE}|O\n"]}),
    "a.tok": (text_file(), {ACCEPTED: ['@ " b\n', "@\r"], REJECTED: ["a " * 21 + "\n", "\0\n"]}),
    "text": (
        text_file(),
        {ACCEPTED: ["@.\n", "@\r\n\r\n"], REJECTED: [f"{LONG}\n", f"{BAD_BYTE}\n"]},
    ),
    "a.parquet": (
        lambda texts: parquet({"text": strings(texts)}, row_group_size=3),
        {ACCEPTED: ["@"], FILTERED: ["", " \n"], REJECTED: [None, LONG, BAD_BYTE]},
    ),
    "a.warc": (b"".join, CRAWL),
    "a.wet.gz": (lambda records: b"".join(map(gzip.compress, records)), CRAWL),
    "a.zip": (
        lambda records: zipped({f"{n:02}.jsonl": text_file()([r]) for n, r in enumerate(records)}),
        JSON,
    ),
}


def marked(record, word):
    if isinstance(record, bytes):
        return record.replace(b"@@@@@", word.encode())
    return record and record.replace("@", word)


@pytest.mark.parametrize("name", FORMATS)
@given(data=st.data(), parts=st.integers(1, 3))
def test_every_record_is_counted_once(name, data, parts, tmp_path):
    join, kinds = FORMATS[name]
    choices = [(fate, record) for fate, records in kinds.items() for record in records]
    planted = [choices[0], *data.draw(st.lists(st.sampled_from(choices), max_size=12))]
    words = [f"w{number:04}" for number in range(len(planted))]
    content = join([marked(record, w) for (_, record), w in zip(planted, words, strict=True)])
    options = OPTIONS if "." in name else replace(OPTIONS, format=name)
    plan, tally = Plan.of(written(tmp_path, name, content), options), Tally()
    parts = parts if name in ("a.jsonl", "a.json", "a.tok", "a.parquet") else 1
    pieces = [replace(plan.pieces[0], part=part, parts=parts) for part in range(parts)]
    tables = [rows for piece in pieces for rows in piece.batches(plan.schema, options, tally)]

    fates = [fate for fate, _ in planted]
    counts = {ACCEPTED: tally.accepted, FILTERED: tally.filtered, REJECTED: len(tally.rejected)}
    assert counts == {fate: fates.count(fate) for fate in counts}
    found = [w for rows in tables for own in rows["tokens"].to_pylist() for w in own if w in words]
    assert found == [word for word, fate in zip(words, fates, strict=True) if fate == ACCEPTED]


def test_a_damaged_row_group_costs_only_its_rows(tmp_path):
    texts = [f"Sentence {number}." for number in range(9)]
    content = parquet({"text": texts}, row_group_size=3, compression="none")
    page = content.index(b"Sentence 3.")
    path = written(tmp_path, "a.parquet", content[: page - 4] + b"\xff" * 4 + content[page:])
    plan = Plan.of(path, OPTIONS)
    tally = plan.tally(plan.pieces[0])
    assert (tally.accepted, [rejected.place for rejected in tally.rejected]) == (6, [4, 5, 6])


def test_offsets_count_a_rejected_line_but_no_byte_order_mark(tmp_path):
    path = written(tmp_path, "a.txt", b"\xef\xbb\xbfOne.\n\xff\nTwo.")
    plan = Plan.of(path, ReadOptions(format="text"), skips_bad_records=True)
    assert pa.concat_tables(plan.read())["text_start"].to_pylist() == [0, 7]


@given(
    values=st.lists(st.text('a"\\[]{},\n', max_size=6), min_size=1, max_size=5),
    size=st.integers(1, 7),
)
def test_a_json_array_is_cut_alike_in_chunks_of_any_size(values, size):
    records = [{"text": value, "more": [[value]]} for value in values]
    text = json.dumps(records, indent=1)
    chunks = [text[start : start + size] for start in range(0, len(text), size)]
    assert [json.loads(record) for _, record in top_level(chunks, OPTIONS)] == records


def test_real_tokens_saved_as_plain_tsv_lose_no_row(shared, tmp_path):
    sentences = dat_spark.read(shared / "corpora/pos/upos/web.conll").select(["tokens", "labels"])
    rows = (f"{' '.join(r['tokens'])}\t{' '.join(r['labels'])}\n" for r in sentences.to_pylist())
    path = written(tmp_path, "web.tsv", "tokens\tlabels\n" + "".join(rows))
    assert dat_spark.read(path).select(["tokens", "labels"]) == sentences
