"""A batch of whole documents: their text end to end, and where its tokens and sentences lie."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import (
    Bools,
    Floats,
    Ints,
    Strings,
    contiguous,
    lengths_of,
    offsets_of,
    places_of,
)
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.options import Style
from dat_spark.corpus.schema import OFFSETS, SENTENCE, words_array
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.document_bounds import gaps_before, has_offsets
from dat_spark.corpus.text.labels import OUTSIDE, Span, SpanScores, bio_labels, entity_spans
from dat_spark.corpus.text.sentences import split_documents

# Libraries refuse an empty token, and no span could mark one.
FOR_EMPTY_TOKEN = "_"
# A prediction holds up to a few kilobytes for each token, so it is made for about so many at once.
_SLICE_TOKENS = 50_000


class Batch:
    """It is made from rows of sentences, and works out each of its properties once, when asked.

    Every place counts characters of the whole batch's `text`. A sentence that came as tokens is a
    document of its own, with a space between its tokens.
    """

    def __init__(self, rows: pa.Table) -> None:
        self.rows, self.tokens = rows, Encoded.of(rows["tokens"])

    @classmethod
    def of_sentences(cls, sentences: Sequence[Sequence[str]]) -> Self:
        return cls(pa.table({"tokens": words_array(sentences)}))

    @classmethod
    def of_texts(cls, documents: pa.Table, style: Style) -> Self:
        """Each `text` is a whole document. A blank one has no row."""
        batch = cls(split_documents(documents, style))
        # These are known here, and working them out would cost a short text more than the rest.
        batch.is_raw = np.ones(len(batch), bool)
        batch._gaps = np.minimum(batch.rows["sentence_index"].to_numpy(), 1) - 1
        return batch

    def __len__(self) -> int:
        """The number of rows."""
        return len(self.tokens)

    @cached_property
    def sentences(self) -> list[list[str]]:
        words = self.tokens.strings[self.tokens.ids].tolist()
        return [words[start:end] for start, end in pairwise(self.tokens.offsets.tolist())]

    @cached_property
    def is_raw(self) -> Bools:
        """For each row, whether it came as text and not as tokens."""
        return has_offsets(self.rows)

    @cached_property
    def openings(self) -> Ints:
        """Document i has the rows from `openings[i]` up to `openings[i + 1]`."""
        return np.concatenate([(self._gaps < 0).nonzero()[0], [len(self)]])

    @cached_property
    def document_numbers(self) -> Ints:
        """For each row."""
        return offsets_of(self._gaps < 0)[1:] - 1

    @cached_property
    def text(self) -> str:
        return "".join(self._pieces)

    @cached_property
    def bounds(self) -> Ints:
        """Document i is `text[bounds[i]:bounds[i + 1]]`."""
        return self._piece_bounds[::3][self.openings]

    @property
    def texts(self) -> list[str]:
        """Of each document."""
        return [self.text[start:end] for start, end in pairwise(self.bounds.tolist())]

    @property
    def origins(self) -> Ints:
        """Where each row's own text starts."""
        return self._piece_bounds[1::3]

    @property
    def closing_spaces(self) -> list[str]:
        """For each row, the white space that ends its document."""
        return self._pieces[2::3]

    @cached_property
    def starts(self) -> Ints:
        """Of each token."""
        return self._edges("starts")

    @cached_property
    def ends(self) -> Ints:
        return self._edges("ends")

    @cached_property
    def spaces(self) -> Strings:
        """What lies before each token, since the last one or the start of its document."""
        since, text = self.bounds[self.document_numbers].repeat(self.tokens.lengths), self.text
        since[1:] = np.maximum(since[1:], self.ends[:-1])
        edges = zip(since.tolist(), self.starts.tolist(), strict=True)
        return np.array([text[start:end] for start, end in edges], object)

    def slices(self) -> Iterator["Batch"]:
        """Its rows, in batches of bounded size. A document is cut only if it alone is too long."""
        if len(self.tokens.ids) <= _SLICE_TOKENS:
            yield self
            return
        firsts, openings = self.tokens.offsets[:-1], self.openings[:-1]
        # A cut inside a document depends on that document alone, as every answer must.
        inner = (firsts - firsts[openings][self.document_numbers]) // _SLICE_TOKENS
        between = openings[np.diff(firsts[openings] // _SLICE_TOKENS, prepend=-1) > 0]
        cuts = np.union1d(between, np.flatnonzero(np.diff(inner, prepend=0) > 0))
        for start, stop in pairwise([*cuts.tolist(), len(self)]):
            yield Batch(self.rows[start:stop])

    def column(self, name: str) -> list[Any]:
        """A value for each row, which is None where the rows lack this column."""
        is_there = self.rows.schema.get_field_index(name) >= 0
        return self.rows[name].to_pylist() if is_there else [None] * len(self)

    def name(self, row: int) -> str:
        """For messages."""
        if not {"document_id", "sentence_index"} <= set(self.rows.column_names):
            return "the sentence"
        return f"{self.rows['document_id'][row]}, sentence {self.rows['sentence_index'][row]}"

    def token_ranges(self, spans: Spans) -> tuple[Ints, Ints]:
        """The first token of the batch that each span touches, and the token after its last."""
        return self.ends.searchsorted(spans.starts, "right"), self.starts.searchsorted(spans.ends)

    def rows_of(self, spans: Spans) -> Ints:
        """The row in which each span starts."""
        return self.tokens.sentences_of(self.ends.searchsorted(spans.starts, "right"))

    def spans_on(self, firsts: Ints, stops: Ints, types: Any, scores: Any) -> Spans:
        """The reverse of `token_ranges`."""
        return Spans.of(self.starts[firsts], self.ends[stops - 1], types, scores)

    def token_scores(self, spans: Spans, columns: Ints, width: int) -> Floats:
        """How likely each token is to lie in some span. Span i adds its score to `columns[i]`."""
        tokens, owners = places_of(*self.token_ranges(spans))
        cells, size = tokens * width + columns[owners], len(self.starts) * width
        return np.minimum(np.bincount(cells, spans.scores[owners], size), 1.0).reshape(-1, width)

    def by_row(self, spans: Spans) -> list[SpanScores]:
        """As spans of the tokens of the row in which each starts. Of equals, the best counts."""
        (firsts, stops), offsets = self.token_ranges(spans), self.tokens.offsets
        rows, result = self.tokens.sentences_of(firsts), [SpanScores() for _ in range(len(self))]
        firsts, stops = firsts - offsets[rows], np.minimum(stops, offsets[rows + 1]) - offsets[rows]
        on_tokens = map(Span, firsts.tolist(), stops.tolist(), spans.types.tolist())
        for row, span, score in zip(rows.tolist(), on_tokens, spans.scores.tolist(), strict=True):
            result[row][span] = max(score, result[row].get(span, 0.0))
        return result

    def labels(self, spans: Spans) -> list[list[str]]:
        """BIO labels for each row. Where two spans share a token, the first has it."""
        flat, taken = [OUTSIDE] * len(self.tokens.ids), 0
        firsts, stops = (places.tolist() for places in self.token_ranges(spans))
        for first, stop, kind in zip(firsts, stops, spans.types.tolist(), strict=True):
            if (first := max(first, taken)) < stop:
                flat[first:stop] = bio_labels([Span(0, stop - first, kind)], stop - first)
                taken = stop
        return [flat[start:end] for start, end in pairwise(self.tokens.offsets.tolist())]

    def marked(self) -> Spans:
        """The spans that the rows' own `labels` mark."""
        return Spans.listed(
            (self.starts[offset + first], self.ends[offset + stop - 1], kind, 1.0)
            for offset, labels in zip(self.tokens.offsets, self.column("labels"), strict=False)
            for first, stop, kind in entity_spans(labels)
        )

    @cached_property
    def _gaps(self) -> Ints:
        return gaps_before(self.rows)

    @cached_property
    def _pieces(self) -> list[str]:
        """Three for each row: the white space before it, its text, and the white space after it."""
        pieces = list[str]()
        columns = map(self.column, ("text", "text_start", "space_before", "space_after"))
        for row, (is_raw, gap, text, start, before, after) in enumerate(
            zip(self.is_raw.tolist(), self._gaps.tolist(), *columns, strict=True)
        ):
            if not is_raw:
                words = self.sentences[row]
                words = [w or FOR_EMPTY_TOKEN for w in words] if "" in words else words
                before, text = "", " ".join(words)
            elif before is None:
                before = " " * gap
            elif gap < 0 and len(before) != start:
                # A sample may start inside a document, and the model must not see a space there.
                before = ""
            pieces += before, text, after or ""
        return pieces

    @cached_property
    def _piece_bounds(self) -> Ints:
        return offsets_of(lengths_of(self._pieces))

    def _edges(self, name: str) -> Ints:
        """The column `starts` or `ends` as places of the batch. Tokenised rows have none stored."""
        tokens, origins = self.tokens, self.origins.repeat(self.tokens.lengths)
        if len(self) and self.is_raw.all():
            return np.asarray(origins + contiguous(self.rows[name]).flatten().to_numpy())
        lengths = np.maximum(lengths_of(tokens.strings), len(FOR_EMPTY_TOKEN))[tokens.ids]
        passed = offsets_of(lengths + 1)
        edges = passed[:-1] - passed[tokens.offsets[:-1]].repeat(tokens.lengths)
        edges += lengths * (name == "ends")
        if self.is_raw.any():
            stored = contiguous(self.rows[name]).filter(self.is_raw).flatten().to_numpy()
            edges[self.is_raw.repeat(tokens.lengths)] = stored
        return np.asarray(origins + edges)


def needed_columns(schema: pa.Schema) -> list[str]:
    """All that a `Batch` reads. Select them before a step that only predicts."""
    return [field.name for field in SENTENCE + OFFSETS if field.name in schema.names]
