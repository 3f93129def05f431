"""Split raw documents into sentences and tokens, keeping each token's place in the text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Ints, offsets_of, ranks_in_runs
from dat_spark.corpus.options import Style
from dat_spark.corpus.schema import with_columns
from dat_spark.corpus.tokeniser import ABBREVIATION, Text

# Menus and tables have no full stops, so a run this long is cut; nothing is dropped.
LONGEST_SENTENCE = 500

# A blank line, so that no sentence runs from one document into the next.
_BETWEEN = "\n\n"
_TERMINAL = r"^([.!?\x{2026}\x{61f}\x{964}]+|[\x{3002}\x{ff01}\x{ff1f}])$"
_CLOSER = r"""^["'_\p{Pe}\p{Pf}]$"""
# The lengths, in characters, of the full lines of hard-wrapped prose.
_WRAPPED_LINE = (50, 100)


def split_documents(documents: pa.Table, style: Style, wrapped: bool = False) -> pa.Table:
    """A row for each sentence of each `text`, with the document's other columns.

    A row with `text_start` above 0 continues the row before it. A line end also ends the sentence
    unless the sentence plainly goes on, or the text may be `wrapped` and the line is full.
    """
    texts = [text or "" for text in documents["text"].to_pylist()]
    joined = Text(_BETWEEN.join(texts))
    starts, ends = joined.token_spans(style)
    tokens = joined.slices(starts, ends)
    gaps = joined.slices(np.concatenate([[0], ends])[:-1], starts)
    origins = _origins(texts)
    owners = np.searchsorted(origins, starts, side="right") - 1

    is_cased = np.array([not text.islower() for text in texts], bool)[owners]
    breaks = _breaks(tokens, gaps, starts, is_cased, wrapped)
    firsts = np.flatnonzero(ranks_in_runs(np.cumsum(breaks)) % LONGEST_SENTENCE == 0)
    bounds = np.append(firsts, len(tokens)).astype(np.int32)
    rows, shift = owners[firsts], np.repeat(starts[firsts], np.diff(bounds))

    earlier = np.zeros(len(texts), np.int64)
    if "text_start" in documents.column_names:
        earlier = documents["text_start"].fill_null(0).to_numpy()
    return with_columns(
        documents.drop_columns("text").take(rows) if documents.num_columns > 1 else pa.table({}),
        sentence_index=pa.array(ranks_in_runs(np.cumsum(earlier == 0)[rows])),
        tokens=pa.ListArray.from_arrays(bounds, tokens),
        text=joined.slices(starts[firsts], ends[bounds[1:] - 1]),
        text_start=pa.array(starts[firsts] - origins[rows] + earlier[rows]),
        starts=pa.ListArray.from_arrays(bounds, (starts - shift).astype(np.int32)),
        ends=pa.ListArray.from_arrays(bounds, (ends - shift).astype(np.int32)),
    )


def has_our_tokens(sentences: pa.Table) -> bool:
    """Whether the rows were raw text, and nothing else depends on how it was split."""
    filled = {name: len(sentences) - sentences[name].null_count for name in sentences.column_names}
    is_raw = all(filled.get(name) == len(sentences) for name in ("text", "starts", "ends"))
    return is_raw and not filled.get("labels") and not filled.get("heads")


def retokenised(style: Style, sentences: pa.Table) -> pa.Table:
    """The same sentences, with their `text` split into tokens in another style."""
    if not has_our_tokens(sentences):
        return sentences
    texts = sentences["text"].to_pylist()
    joined = Text(_BETWEEN.join(texts))
    starts, ends = joined.token_spans(style)
    origins = _origins(texts)
    bounds = np.searchsorted(starts, origins).astype(np.int32)
    shift = np.repeat(origins[:-1], np.diff(bounds))
    return with_columns(
        sentences,
        tokens=pa.ListArray.from_arrays(bounds, joined.slices(starts, ends)),
        starts=pa.ListArray.from_arrays(bounds, (starts - shift).astype(np.int32)),
        ends=pa.ListArray.from_arrays(bounds, (ends - shift).astype(np.int32)),
    )


def _origins(texts: list[str]) -> Ints:
    return offsets_of(np.array([len(text) + len(_BETWEEN) for text in texts], np.int64))


def _breaks(
    tokens: pa.Array, gaps: pa.Array, starts: Ints, is_cased: Bools, wrapped: bool
) -> Bools:
    """Whether a sentence starts at each token."""
    words, spaces = tokens.dictionary_encode(), gaps.dictionary_encode()

    def matches(column: pa.DictionaryArray, pattern: str) -> Bools:
        found = np.array(pc.match_substring_regex(column.dictionary, pattern), bool)
        return np.asarray(found[column.indices.to_numpy()])

    is_attached = matches(spaces, "^$")
    is_short_form = matches(words, rf"^(\p{{Lu}}|{ABBREVIATION})$")
    is_stop = matches(words, _TERMINAL) & ~(matches(words, r"^\.$") & np.roll(is_short_form, 1))
    for _ in range(2):
        is_stop |= matches(words, _CLOSER) & is_attached & np.roll(is_stop, 1)
    goes_on = is_cased & matches(words, r"^(\p{Ll}+|[,;])$")
    after_stop = np.roll(is_stop, 1) & ~is_attached
    after_stop |= np.roll(matches(words, r"^[\x{3002}\x{ff01}\x{ff1f}]$"), 1)

    line_starts = matches(spaces, r"[\n\r\x{2028}]")
    if wrapped:
        places = np.flatnonzero(line_starts)
        widths = np.diff(starts[places], prepend=0) - matches(spaces, r"\r\n")[places]
        line_starts[places] = (widths < _WRAPPED_LINE[0]) | (widths > _WRAPPED_LINE[1])
    paragraph_starts = matches(spaces, r"\n\s*\n|\r\s*\r|\x{2029}")
    return np.asarray(paragraph_starts | ((after_stop | line_starts) & ~goes_on))
