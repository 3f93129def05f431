"""Split raw documents into sentences and tokens, keeping each token's place in the text."""

import warnings
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Ints, contiguous, offsets_of, ranks_in_runs
from dat_spark.corpus.options import Style
from dat_spark.corpus.schema import with_columns
from dat_spark.corpus.tabular.arrow_types import value_sizes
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
    documents: pa.Table, style: Style, wrapped: bool = False, spans: DocumentSpans | None = None
) -> pa.Table:
    """A row for each sentence of each `text`, with the document's other columns.

    A row with `text_start` above 0 continues the row before it. With `spans` the rows get `labels`,
    no token crosses the edge of a span, and only `LONGEST_SENTENCE` ends a sentence inside one.
    """
    texts = contiguous(documents["text"]).cast(pa.string()).fill_null("")
    placed = None if spans is None else _end_to_end(spans, texts)
    edges = None if placed is None else np.array([span[:2] for span in placed], np.int64).ravel()
    tokens = tokenise(texts, style, edges)
    is_first = sentence_starts(tokens, ~np.array(pc.utf8_is_lower(texts), bool), wrapped)
    labels = None if placed is None else _token_labels(tokens, placed, is_first)
    bounds = _cut_to_length(np.append(np.flatnonzero(is_first), len(tokens)))
    firsts = tokens.starts[bounds[:-1]]
    rows = np.searchsorted(tokens.origins, firsts, side="right") - 1

    earlier = np.zeros(len(texts), np.int64)
    if "text_start" in documents.column_names:
        earlier = documents["text_start"].fill_null(0).to_numpy()
    text, space_before, space_after = tokens.sentence_texts(bounds, rows)
    sentences = with_columns(
        _copied(documents.drop_columns("text"), rows),
        sentence_index=pa.array(ranks_in_runs(np.cumsum(earlier == 0)[rows])),
        text=text,
        text_start=pa.array(firsts - tokens.origins[rows] + earlier[rows]),
        **_token_columns(tokens, bounds, firsts),
        space_before=space_before,
        space_after=space_after,
    )
    if spans is None:
        return sentences
    is_unlabelled = pa.array(np.array([marked is None for marked in spans], bool)[rows])
    nested = pa.ListArray.from_arrays(bounds, labels, mask=is_unlabelled)
    return with_columns(sentences, labels=nested)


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
    shift = np.repeat(origins, np.diff(bounds))
    values = {"tokens": tokens.words, "starts": tokens.starts - shift, "ends": tokens.ends - shift}
    return {name: pa.ListArray.from_arrays(bounds, flat) for name, flat in values.items()}


def _cut_to_length(bounds: Ints) -> Ints:
    owners = np.repeat(np.arange(len(bounds) - 1), -(-np.diff(bounds) // LONGEST_SENTENCE))
    firsts = bounds[owners] + LONGEST_SENTENCE * ranks_in_runs(owners)
    return np.append(firsts, bounds[-1]).astype(np.int32)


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


def _copied(documents: pa.Table, rows: Ints) -> pa.Table:
    """The document's columns for each sentence. Copies of a long value would grow as its square."""
    copies, is_later = np.bincount(rows, minlength=len(documents)), ranks_in_runs(rows) > 0
    columns = {}
    for name, column in zip(documents.column_names, documents.columns, strict=True):
        sizes = value_sizes(contiguous(column))
        is_long = (sizes > _SHORT_VALUE_BYTES) & (sizes * (copies - 1) > _MOST_COPIED_BYTES)
        if name == "document_id" or not is_long.any():
            columns[name] = column.take(rows)
            continue
        columns[name] = column.take(pa.array(rows, mask=is_long[rows] & is_later))
        message = f"long values of {name!r} are kept only in their document's first row"
        warnings.warn(message, DatSparkWarning, stacklevel=2)
    return pa.table(columns)
