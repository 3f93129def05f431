"""Small files in the layouts that users have, each with what reading it must give."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from datetime import datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

TEXT = "Ada Byron went to Kent."
WORDS = ["Ada", "Byron", "went", "to", "Kent", "."]
BIO = ["B-PER", "I-PER", "O", "O", "B-LOC", "O"]
NAMES = ["O", "B-PER", "I-PER", "B-LOC"]
NUMBERS = [1, 2, 0, 0, 3, 0]
PLACES = [(0, 3), (4, 9), (10, 14), (15, 17), (18, 22), (22, 23)]
TRIPLES = [[0, 9, "PER"], [18, 22, "LOC"]]
SPANS = [{"start": start, "end": end, "label": label} for start, end, label in TRIPLES]
STUDIO = [{"start": a, "end": b, "text": TEXT[a:b], "labels": [kind]} for a, b, kind in TRIPLES]
OBJECTS = [{"text": TEXT[start:end], "start": start, "end": end} for start, end in PLACES]

LABELLED = {"tokens": [WORDS], "labels": [BIO]}
RAW = {"text": [TEXT]}
PAGE = f"<html><head></head><body><p>{TEXT}</p></body></html>".encode()


def conll(*columns, separator="\t"):
    return (
        "".join(separator.join(map(str, row)) + "\n" for row in zip(*columns, strict=True)) + "\n"
    )


def conllu(misc, upos="X", *more):
    blank, count = ["_"] * len(WORDS), range(1, len(WORDS) + 1)
    rest = [upos] * len(WORDS), blank, blank, [n - 1 for n in count], ["dep"] * len(WORDS), blank
    return conll(count, WORDS, blank, *rest, misc, *more)


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def parquet(table, **options):
    sink = io.BytesIO()
    pq.write_table(pa.table(table), sink, **options)
    return sink.getvalue()


def workbook(**sheets):
    book, sink = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(sink)
    return sink.getvalue()


def zipped(members):
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return sink.getvalue()


def warc(kind, content_type, body, uri="http://example.test/"):
    head = f"WARC-Type: {kind}\r\nWARC-Target-URI: {uri}\r\nContent-Type: {content_type}\r\n"
    return f"WARC/1.0\r\n{head}Content-Length: {len(body)}\r\n\r\n".encode() + body + b"\r\n\r\n"


def response(body, *headers, kind="text/html", status=200):
    head = "\r\n".join([f"HTTP/1.1 {status} OK", f"Content-Type: {kind}", *headers, "", ""])
    return warc("response", "application/http; msgtype=response", head.encode() + body)


def chunked(body):
    return b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)


def class_labels(feature):
    metadata = {"huggingface": json.dumps({"info": {"features": {"ner_tags": feature}}})}
    return parquet(pa.table({"tokens": [WORDS], "ner_tags": [NUMBERS]}, metadata=metadata))


def as_written(labels):
    return conll(WORDS, labels.split()), {"tokens": [WORDS], "labels": [labels.split()]}


_CHUNKS = ["B-NP", "I-NP", "B-VP", "B-PP", "B-NP", "O"]
_BARE = ["PER", "PER", "O", "O", "LOC", "O"]
_COUNT, _INNER = range(1, 7), ["O", "B-LOC", "O", "O", "O", "O"]
_GZIP, _CHUNKED = "Content-Encoding: gzip", "Transfer-Encoding: chunked"
_TWO = [{"text": TEXT}, {"text": 'It said "[{,\\".'}]

SCHEMES = {
    "bare.conll": as_written("PER PER O O LOC O"),
    "underscore.conll": as_written("B_PER I_PER O O B_LOC O"),
    "suffixed.conll": as_written("PER-B PER-I O O LOC-B O"),
    "lower.txt": as_written("b-PER i-PER o o b-LOC o"),
    "zero.conll": as_written("B-PER I-PER 0 0 B-LOC 0"),
    "bmes.conll": as_written("B-PER E-PER O O S-LOC O"),
    "sequence.parquet": (class_labels({"feature": {"names": NAMES}}), LABELLED),
    "list.parquet": (class_labels([{"names": NAMES}]), LABELLED),
}
SAMPLES = SCHEMES | {
    # Quotes
    "stray.tsv": (
        'id\ttext\n1\t"Wait, she said.\n2\tTwo.\n3\tA 9" nail\n4\tFour.\n',
        {"document_id": ["1", "2", "3", "4"]},
    ),
    "tokenised.tsv": (
        'id\ttokens\n1\t" Go on "\n2\tI said " go " .\n',
        {"tokens": [['"', "Go", "on", '"'], ["I", "said", '"', "go", '"', "."]]},
    ),
    "pandas.tsv": ('id\ttext\n1\t"A ""b""\nc."\n', {"text": ['A "b"\nc.']}),
    "one-column.csv": (
        'text\nOne, two.\n"Three, four."\n',
        {"text": ["One, two.", "Three, four."]},
    ),
    # The choice of columns
    "chunks.conll": (conll(WORDS, _CHUNKS, _BARE, separator=" "), {"labels": [_BARE]}),
    "chunks-last.conll": (conll(WORDS, BIO, _CHUNKS), LABELLED),
    "no-entities.conll": (conll(WORDS, _CHUNKS, "OOOOOO"), {"labels": [list("OOOOOO")]}),
    "nested.tsv": (conll(_COUNT, WORDS, BIO, _INNER), LABELLED),
    "commented.tsv": ("#\tA note\t[2020-01-01]\n" + conll(_COUNT, WORDS, BIO, _INNER), LABELLED),
    "headed.tsv": ("TOKEN\tNE-COARSE-LIT\tMISC\n" + conll(WORDS, BIO, "______"), LABELLED),
    "spaced-type.conll": (
        "-DOCSTART- -X- O\nAda -X- _ B-Given name\nwent -X- _ O\nhome -X- _ O\n",
        {"labels": [["B-Given name", "O", "O"]]},
    ),
    "count.csv": (f"text,words\n{TEXT},5\n", {"tokens": [WORDS], "words": ["5"]}),
    "dirty-count.csv": ("text,words\nA b,n/a\nC,1\nD,1e0\n", {"text": ["A b", "C", "D"]}),
    "spaced-names.csv": (f"Tokens,NER Tags\n{' '.join(WORDS)},{' '.join(BIO)}\n", LABELLED),
    "count.jsonl": (lines({"text": TEXT, "tokens": 6}), {"tokens": [WORDS], "input_tokens": [6]}),
    "count.parquet": (parquet({"text": [TEXT], "words": [5]}), {"tokens": [WORDS], "words": [5]}),
    "ids.parquet": (parquet({"text": [TEXT], "tokens": [[7, 8]]}), {"tokens": [WORDS]}),
    "class.jsonl": (lines({"tokens": WORDS, "labels": 1, "ner_tags": BIO}), LABELLED),
    "topics.jsonl": (lines({"text": TEXT, "labels": ["travel"]}), {"input_labels": [["travel"]]}),
    "relations.jsonl": (
        lines({"tokens": WORDS, "relations": [{"head": 0}]}),
        {"other_fields": ['{"input_relations": [{"head": 0}]}']},
    ),
    # Users' columns
    "types.parquet": (
        parquet(
            {
                "id": pa.array([b"\xff" * 2], pa.binary(2)),
                "text": [TEXT],
                "at": pa.array([1_500], pa.timestamp("ns")),
                "hash": pa.array([2**64 - 1], pa.uint64()),
                "clock": pa.array([60], pa.time32("s")),
                "deep": pa.array([{"n": [2**63]}], pa.struct({"n": pa.large_list(pa.uint64())})),
            }
        ),
        {
            "document_id": ["ffff"],
            "at": [datetime(1970, 1, 1, microsecond=1)],
            "hash": [Decimal(2**64 - 1)],
            "clock": ["00:01:00.000"],
            "deep": [{"n": [Decimal(2**63)]}],
        },
    ),
    # Spans and token objects
    "doccano.jsonl": (lines({"text": TEXT, "label": TRIPLES}), LABELLED | RAW),
    "doccano-relations.jsonl": (
        lines({"text": TEXT, "entities": [{"start_offset": 0, "end_offset": 4, "label": "PER"}]}),
        {"labels": [["B-PER", *"OOOOO"]]},
    ),
    "inside-a-word.jsonl": (
        lines(
            {
                "text": "\U0001f600 Yahoo! Inc is Kent-based. Yes.",
                "spans": [[2, 12, "A"], [16, 20, "B"]],
            }
        ),
        {"labels": [["O", "B-A", "I-A", "I-A", "O", "B-B", "O", "O"], ["O", "O"]]},
    ),
    "none-marked.jsonl": (
        lines({"text": "No.", "labels": []}, {"text": TEXT, "labels": TRIPLES}),
        {"labels": [["O", "O"], BIO]},
    ),
    "prodigy.jsonl": (lines({"text": TEXT, "tokens": OBJECTS, "spans": SPANS}), LABELLED),
    "prodigy-answers.jsonl": (
        lines(
            {"text": TEXT, "spans": SPANS, "_task_hash": 1, "answer": "accept"},
            {"text": "No.", "_task_hash": 2, "answer": "accept"},
            {"text": TEXT, "spans": SPANS, "_task_hash": 3, "answer": "reject"},
        ),
        {"labels": [BIO, ["O", "O"], None]},
    ),
    "studio.json": (
        json.dumps(
            [{"data": {"text": TEXT}, "annotations": [{"result": [{"value": v} for v in STUDIO]}]}]
        ),
        LABELLED,
    ),
    "studio-min.json": (json.dumps([{"text": TEXT, "label": STUDIO}], indent=1), LABELLED),
    "studio.csv": (
        f'text,label\n{TEXT},"{json.dumps(STUDIO).replace(chr(34), chr(34) * 2)}"\n',
        LABELLED,
    ),
    "spacy.json": (json.dumps([[TEXT, {"entities": TRIPLES}]]), LABELLED),
    "spacy-doc.json": (
        json.dumps(
            {"text": TEXT, "ents": SPANS, "tokens": [{"start": a, "end": b} for a, b in PLACES]},
            indent=2,
        ),
        LABELLED,
    ),
    "spans.parquet": (parquet({"text": [TEXT], "spans": [SPANS]}), LABELLED),
    "columns-of-spans.parquet": (
        parquet({"text": [TEXT], "entities": [pa.Table.from_pylist(SPANS).to_pydict()]}),
        LABELLED,
    ),
    "objects.parquet": (parquet({"text": [TEXT], "tokens": [OBJECTS], "spans": [SPANS]}), LABELLED),
    "pairs.jsonl": (lines({"tokens": list(zip(WORDS, BIO, strict=True))}), LABELLED),
    # Lists in cells
    "python.csv": (
        f'tokens,tags\n"{WORDS}","{BIO}"\n"[""\'s"", \'a\\\\\']","[\'O\', \'O\']"\n',
        {"tokens": [WORDS, ["'s", "a\\"]], "labels": [BIO, ["O", "O"]]},
    ),
    "numpy.csv": (
        "tokens,ner_tags\n\"['Ada' 'Byron' 'went'\n 'to' 'Kent' '.']\",[ 1  2  0  0 13  0]\n",
        {"tokens": [WORDS], "labels": [["1", "2", "0", "0", "13", "0"]]},
    ),
    "spark.csv": ('tokens\n"[Go, ,, Ada]"\n', {"tokens": [["Go", ",", "Ada"]]}),
    "brackets.csv": ("tokens\n[ 1 ] Go\n", {"tokens": [["[", "1", "]", "Go"]]}),
    "written.parquet": (parquet({"tokens": [str(WORDS)], "labels": [json.dumps(BIO)]}), LABELLED),
    # Other layouts
    "array.json": (json.dumps(_TWO, indent=1), {"text": [row["text"] for row in _TWO]}),
    "bars.iob": (" ".join(map("|".join, zip(WORDS, BIO, strict=True))), LABELLED),
    "slashes.txt": ("Go/VB 1/2/CD ./.\n", {"tokens": [["Go", "1/2", "."]]}),
    "plus.conllup": (
        "# global.columns = ID FORM UPOS NER\n1-2\tAdaByron\t_\t_\n"
        + conll(_COUNT, WORDS, "XXXXXX", BIO),
        LABELLED
        | {"multiword_tokens": [[{"first_token": 0, "last_token": 1, "text": "AdaByron"}]]},
    ),
    "eleven.conllu": (conllu("______", "X", BIO), LABELLED | {"heads": [[0, 1, 2, 3, 4, 5]]}),
    "misc.conllu": (conllu([f"SpaceAfter=No|NE={label}" for label in BIO], "_"), LABELLED),
    "book.xlsx": (
        workbook(
            Notes=[["Hi"]],
            Data=[["Title"], [], ["ID", "Text", "On"], [7, TEXT, datetime(2026, 3, 1)]],
        ),
        RAW | {"document_id": ["7"], "On": ["2026-03-01"]},
    ),
    "packed.csv.bz2": (bz2.compress(f"text\n{TEXT}\n".encode()), RAW),
    "packed.jsonl.xz": (lzma.compress(lines({"text": TEXT}).encode()), RAW),
    "unnamed-gzip.jsonl": (gzip.compress(lines({"text": TEXT}).encode()), RAW),
    "several.zip": (
        zipped(
            {"a.conll": conll(WORDS, BIO), "b/c.txt": TEXT, "README.md": "No.", "__MACOSX/._a": "x"}
        ),
        {"tokens": [WORDS, WORDS], "labels": [BIO, None]},
    ),
    # Crawls
    "charsets.warc": (
        response(PAGE, kind="text/html; charset=utf8mb4")
        + response("<p>日本</p>".encode("shift_jis"), kind="text/html; charset=x-sjis")
        + response("<p>ไทย</p>".encode("cp874"), kind='text/html; charset="Windows-874"'),
        {"text": [TEXT, "日本", "ไทย"]},
    ),
    "encodings.warc": (
        b"".join(
            response(body, _GZIP, _CHUNKED)
            for body in (PAGE, gzip.compress(PAGE), chunked(PAGE), chunked(gzip.compress(PAGE)))
        ),
        {"text": [TEXT] * 4},
    ),
    "resource.warc": (
        warc("resource", "text/html", PAGE)
        + warc("resource", "text/plain", b"Log.", "metadata://a"),
        RAW,
    ),
}


def written(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
