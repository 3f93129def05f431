"""Split raw documents into sentences and tokens, keeping each token's place in the text."""

import warnings
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Ints, contiguous, offsets_of, ranks_in_runs
from dat_spark._util.jit import jit
from dat_spark.corpus.options import Style
from dat_spark.corpus.schema import with_columns
from dat_spark.corpus.text.boundaries import sentence_starts
from dat_spark.corpus.text.labels import OUTSIDE, Span, bio_labels
from dat_spark.corpus.text.tokeniser import Tokens, tokenise
from dat_spark.errors import DatSparkWarning

# The labelled spans of each document's characters, or None for a document that has no labels.
DocumentSpans = Sequence[Sequence[Span] | None]

# Menus and tables have no full stops, so a run this long is cut; nothing is dropped.
LONGEST_SENTENCE = 500
# A document's value is copied to all its sentences if it is short, or if the copies are few.
_SHORT_VALUE_BYTES, _MOST_COPIED_BYTES = 1 << 10, 1 << 20


def split_documents(
    documents: pa.Table,
    style: Style,
    wrapped: bool = False,
    spans: DocumentSpans | None = None,
    keeps_blank: bool = False,
) -> pa.Table:
    """A row for each sentence of each `text`, with the document's other columns.

    A row with `text_start` above 0 continues the row before it. With `spans` the rows get `labels`,
    no token crosses the edge of a span, and only `LONGEST_SENTENCE` ends a sentence inside one.
    With `keeps_blank`, a text with no token gives one row. Its white space is its `space_after`,
    and its `text` is empty, or null if it was null.
    """
    others = dict(zip(documents.column_names, documents.columns, strict=True))
    given = contiguous(others.pop("text"))
    texts = given.cast(pa.string()).fill_null("") if given.null_count else given
    placed = None if spans is None else _end_to_end(spans, texts)
    edges = None if placed is None else np.array([span[:2] for span in placed], np.int64).ravel()
    tokens = tokenise(texts, style, edges)
    is_cased = ~pc.utf8_is_lower(texts).to_numpy(zero_copy_only=False)
    is_first = sentence_starts(tokens, is_cased, wrapped)
    labels = None if placed is None else _token_labels(tokens, placed, is_first)

    earlier = np.zeros(len(texts), np.int64)
    if "text_start" in others:
        earlier += others["text_start"].fill_null(0).to_numpy()
    bounds, rows, indices = _sentences(is_first, tokens.bounds, earlier, keeps_blank)
    in_bytes = tokens.byte_starts, tokens.byte_ends, tokens.byte_origins
    firsts, before, start, end, after = _edges(
        bounds, rows, tokens.starts, tokens.origins, *in_bytes
    )
    has_text = np.array(given.is_valid(), bool)[rows] if given.null_count else None
    columns = {
        "sentence_index": indices,
        "text": tokens.slices(start, end, has_text),
        "text_start": firsts - tokens.origins[rows] + earlier[rows],
        **_token_columns(tokens, bounds, firsts),
        "space_before": tokens.slices(before, start),
        "space_after": tokens.slices(end, np.maximum(end, after), after >= 0),
    }
    if spans is not None:
        is_unlabelled = pa.array(np.array([marked is None for marked in spans], bool)[rows])
        columns["labels"] = pa.ListArray.from_arrays(bounds, labels, mask=is_unlabelled)
    kept = {name: column for name, column in others.items() if name not in columns}
    if len(rows) != len(texts) or np.count_nonzero(rows != np.arange(len(rows))):
        taken = pa.array(rows)
        kept = {name: _copied(name, column, taken) for name, column in kept.items()}
    return pa.table(kept | columns)


@jit
def _sentences(
    is_first: Bools, text_bounds: Ints, earlier: Ints, keeps_blank: bool
) -> tuple[Ints, Ints, Ints]:
    """The sentences' bounds among the tokens, and each one's text and index in its document."""
    found = np.empty((3, len(is_first) + len(text_bounds)), np.int64)
    count = index = 0
    for row in range(len(earlier)):
        index = index if earlier[row] else 0
        first, stop = text_bounds[row], text_bounds[row + 1]
        for token in range(first, max(stop, first + keeps_blank)):
            if token == first or is_first[token] or token - found[0, count - 1] == LONGEST_SENTENCE:
                found[0, count], found[1, count], found[2, count] = token, row, index
                count, index = count + 1, index + 1
    found[0, count] = len(is_first)
    return found[0, : count + 1].astype(np.int32), found[1, :count].copy(), found[2, :count].copy()


@jit
def _edges(
    bounds: Ints,
    rows: Ints,
    starts: Ints,
    origins: Ints,
    byte_starts: Ints,
    byte_ends: Ints,
    byte_origins: Ints,
) -> Ints:
    """Five rows, with a column for each sentence.

    The first is its first character. The others count bytes: where the white space before it
    starts, its start, its end, and its text's end if it is the last there, or else -1.
    """
    edges = np.empty((5, len(rows)), np.int32)
    for sentence, row in enumerate(rows):
        first, stop = bounds[sentence], bounds[sentence + 1]
        opens = sentence == 0 or rows[sentence - 1] != row
        closes = sentence == len(rows) - 1 or rows[sentence + 1] != row
        edges[0, sentence] = starts[first] if first < stop else origins[row]
        edges[1, sentence] = byte_origins[row] if opens else byte_ends[first - 1]
        edges[2, sentence] = byte_starts[first] if first < stop else byte_origins[row]
        edges[3, sentence] = byte_ends[stop - 1] if first < stop else byte_origins[row]
        edges[4, sentence] = byte_origins[row + 1] if closes else -1
    return edges


def has_our_tokens(sentences: pa.Table) -> bool:
    """Whether the rows were raw text, and nothing else depends on how it was split."""
    filled = {name: len(sentences) - sentences[name].null_count for name in sentences.column_names}
    is_raw = all(filled.get(name) == len(sentences) for name in ("text", "starts", "ends"))
    return is_raw and not filled.get("labels") and not filled.get("heads")


def retokenised(style: Style, sentences: pa.Table) -> pa.Table:
    """The same sentences, with their `text` split into tokens in another style."""
    if not has_our_tokens(sentences):
        return sentences
    tokens = tokenise(contiguous(sentences["text"]), style)
    return with_columns(sentences, **_token_columns(tokens, tokens.bounds, tokens.origins[:-1]))


def _token_columns(tokens: Tokens, bounds: Ints, origins: Ints) -> dict[str, pa.Array]:
    shift, offsets = origins.repeat(bounds[1:] - bounds[:-1]), pa.array(bounds)
    values = {"tokens": tokens.words, "starts": tokens.starts - shift, "ends": tokens.ends - shift}
    return {name: pa.ListArray.from_arrays(offsets, flat) for name, flat in values.items()}


def _end_to_end(spans: DocumentSpans, texts: pa.Array) -> list[Span]:
    origins = offsets_of(pc.utf8_length(texts).to_numpy())[:-1].tolist()
    return [
        Span(origin + start, origin + end, kind)
        for origin, marked in zip(origins, spans, strict=True)
        for start, end, kind in marked or ()
    ]


def _token_labels(tokens: Tokens, spans: list[Span], is_first: Bools) -> pa.Array:
    """It also clears `is_first` inside each span."""
    labels = [OUTSIDE] * len(tokens)
    edges = np.searchsorted(tokens.starts, [span[:2] for span in spans]).tolist()
    for (first, stop), span in zip(edges, spans, strict=True):
        labels[first:stop] = bio_labels([Span(0, stop - first, span.type)], stop - first)
        is_first[first + 1 : stop] = False
    return pa.array(labels, pa.string())


def _copied(name: str, column: pa.ChunkedArray, rows: pa.Array) -> pa.ChunkedArray:
    """A document's value for each sentence. Copies of a long value would grow as its square."""
    if name == "document_id" or column.get_total_buffer_size() <= _SHORT_VALUE_BYTES:
        return column.take(rows)
    owners, sizes = rows.to_numpy(), _sizes(contiguous(column))
    copies = np.bincount(owners, minlength=len(column)) - 1
    is_long = (sizes > _SHORT_VALUE_BYTES) & (sizes * copies > _MOST_COPIED_BYTES)
    if is_long.any():
        message = f"long values of {name!r} are kept only in their document's first row"
        warnings.warn(message, DatSparkWarning, stacklevel=2)
        rows = pa.array(owners, mask=is_long[owners] & (ranks_in_runs(owners) > 0))
    return column.take(rows)


def _sizes(values: pa.Array) -> Ints:
    """About how many bytes each value of a portable type takes."""
    if values.type in (pa.string(), pa.binary()):
        return np.array(pc.binary_length(values).fill_null(0), np.int64)
    if pa.types.is_struct(values.type):
        return np.asarray(np.sum(list(map(_sizes, values.flatten())), axis=0))
    if pa.types.is_list(values.type) or pa.types.is_map(values.type):
        passed = offsets_of(_sizes(values.values) + 4)
        return np.asarray(np.diff(passed[values.offsets.to_numpy()]))
    return np.full(len(values), 8)
