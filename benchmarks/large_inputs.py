"""Large inputs made from the shared text."""

import gzip
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from harness import CORPORA

import dat_spark
from dat_spark.corpus.encoded import Encoded

BOOKS = CORPORA / "text" / "books"
_PAGE_CHARACTERS = 8_000
_WET_FILES = 8


@cache
def biomedical() -> pa.Table:
    return dat_spark.read(CORPORA / "text" / "biomedical.tok.txt.gz")


def write_copies(folder: Path, copies: int, new_words: bool = False) -> Path:
    """With `new_words`, each copy spells its rare words its own way, so the vocabulary grows."""
    folder.mkdir()
    table = biomedical()
    text = Encoded.of(table["tokens"])
    for copy in range(copies):
        words = text.words
        if new_words and copy:
            own = pc.binary_join_element_wise(
                words, chr(ord("a") + copy % 26) * (1 + copy // 26), ""
            )
            words = pc.if_else(text.counts <= 2, own, words)
        ids = pc.binary_join_element_wise(
            str(copy), pa.array(range(len(text))).cast(pa.string()), "-"
        )
        rows = {"document_id": ids, "sentence_index": table["sentence_index"]}
        rows["tokens"] = text.nested(words.take(text.ids))
        pq.write_table(pa.table(rows), folder / f"part-{copy:03}.parquet", row_group_size=25_000)
    return folder


def write_wet(folder: Path) -> Path:
    """The books as pages, with a paragraph a line and a gzip member a record, as in a crawl."""
    folder.mkdir()
    for number, book in enumerate(sorted(BOOKS.iterdir())):
        opener = gzip.open if book.suffix == ".gz" else open
        with opener(book, "rt", encoding="utf-8") as file:
            text = "\n".join(" ".join(part.split()) for part in file.read().split("\n\n"))
        with (folder / f"{number % _WET_FILES}.warc.wet.gz").open("ab") as archive:
            for start in range(0, len(text), _PAGE_CHARACTERS):
                archive.write(
                    wet_record(f"{number}-{start}", text[start : start + _PAGE_CHARACTERS])
                )
    return folder


def wet_record(id: str, text: str) -> bytes:
    page = text.encode()
    head = (
        f"WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Record-ID: <urn:{id}>\r\n"
        f"Content-Type: text/plain\r\nContent-Length: {len(page)}\r\n\r\n"
    )
    return gzip.compress(head.encode() + page + b"\r\n\r\n", 3)
