"""ARPA files, the text format of n-gram models that KenLM and SRILM read and write."""

import math
from collections.abc import Iterator
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import regex

from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.reading.records import ContentError, faults_named
from dat_spark.corpus.reading.streams import sound_lines
from dat_spark.io.atomic import staged
from dat_spark.io.location import PathLike
from dat_spark.lm.model import LOG_ZERO, MARKERS, PLACES, LanguageModel

_SEPARATORS = regex.compile(r"[ \t\r\n]+")
_COUNT = regex.compile(r"ngram\s+(\d+)\s*=\s*(\d+)")
_SECTION = regex.compile(r"\\(\d+)-grams:")
# What KenLM gives an unknown word when the file has no entry for it.
_MISSING_MARKER = (-100.0, 0.0)

# The log probability and back-off of each n-gram, by its words.
Entries = dict[tuple[str, ...], tuple[float, float]]


def write_arpa(model: LanguageModel, path: PathLike, overwrite: bool = False) -> None:
    """White space inside a word, which the format can't hold, is written as in a URL."""
    words = [
        _SEPARATORS.sub(lambda match: quote(match[0]), word)
        for word in model.vocabulary.words.to_pylist()
    ]
    unigrams = model.unigrams.append_column("first", [range(len(words))])
    tables = [unigrams, model.bigrams, model.trigrams]
    with staged(path, overwrite) as file, file.open("w", encoding="utf-8", newline="\n") as out:
        out.write("\\data\\\n")
        out.writelines(f"ngram {n}={table.num_rows}\n" for n, table in enumerate(tables, 1))
        for order, table in enumerate(tables, 1):
            out.write(f"\n\\{order}-grams:\n")
            for row in (row for batch in table.to_batches(10_000) for row in batch.to_pylist()):
                ngram = " ".join(words[row[place]] for place in PLACES[:order])
                backoff = f"\t{row['backoff']!r}" if "backoff" in row else ""
                out.write(f"{row['log_probability']!r}\t{ngram}{backoff}\n")
        out.write("\n\\end\\\n")


def read_arpa(path: PathLike) -> LanguageModel:
    """A model of order 3 or lower, plain or compressed."""
    with faults_named(str(path)):
        unigrams, bigrams, trigrams = _entries(sound_lines(str(path), ReadOptions()))
    unigrams = {(marker,): _MISSING_MARKER for marker in MARKERS} | unigrams
    ids = {word: index for index, (word,) in enumerate(unigrams)}

    def table(entries: Entries, order: int) -> pa.Table:
        words = np.array([ids[word] for ngram in entries for word in ngram], np.int32)
        scores = np.array(list(entries.values()), np.float64)
        columns = [*words.reshape(-1, order).T, *scores.reshape(-1, 2).T]
        return pa.table(columns, [*PLACES[:order], "log_probability", "backoff"])

    return LanguageModel(
        table(unigrams, 1).set_column(0, "word", [list(ids)]),
        table(bigrams, 2),
        table(trigrams, 3).drop_columns("backoff"),
    )


def _entries(lines: Iterator[tuple[int, str]]) -> list[Entries]:
    entries: list[Entries] = [{} for _ in PLACES]
    stated, order = [0 for _ in PLACES], 0
    for number, line in lines:
        line = line.strip(" \t\r\n")
        if line == "\\end\\":
            if (found := [len(section) for section in entries]) != stated or not found[0]:
                raise ContentError(f"it states {stated} n-grams and holds {found}", number)
            return entries
        if match := _SECTION.fullmatch(line) or (None if order else _COUNT.fullmatch(line)):
            if not 1 <= int(match[1]) <= len(PLACES):
                raise ContentError("only models of order 1 to 3 are read", number)
            if match.re is _SECTION:
                order = int(match[1])
            else:
                stated[int(match[1]) - 1] = int(match[2])
        elif line and order:
            _add(entries, order, _SEPARATORS.split(line), number)
    raise ContentError("not a whole ARPA file: \\end\\ is missing")


def _add(entries: list[Entries], order: int, cells: list[str], number: int) -> None:
    ngram = tuple(cells[1 : order + 1])
    try:
        (backoff,) = cells[order + 1 :] or ["0"]
        entries[len(ngram) - 1][ngram] = _score(cells[0]), _score(backoff)
    except ValueError:
        ngram = ()
    if len(ngram) != order:
        raise ContentError(f"not a score, {order} words and a back-off", number)
    if order > 1 and (ngram[:-1] not in entries[order - 2] or ngram[-1:] not in entries[0]):
        raise ContentError("its history or its last word has no entry of its own", number)


def _score(cell: str) -> float:
    """A finite one, since the decoder finds no path through a word that is impossible."""
    if (score := float(cell)) == -math.inf:
        return LOG_ZERO
    if not math.isfinite(score):
        raise ValueError(cell)
    return score
