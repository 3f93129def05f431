"""A batch of documents: their text end to end, and where our tokens and sentences lie in it."""

from collections.abc import Collection, Iterable
from functools import cached_property, lru_cache
from itertools import pairwise
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Ints, offsets_of
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import OFFSETS, SENTENCE
from dat_spark.corpus.text.document_bounds import column_of, gaps_before, has_offsets
from dat_spark.corpus.text.labels import OUTSIDE, Span, SpanScores, bio_labels

# Libraries refuse an empty token, and no span could mark one.
FOR_EMPTY_TOKEN = "_"


class Documents:
    """Made of rows of sentences. Every place counts characters of the whole batch's `text`.

    A sentence that came as tokens is a document of its own, with a space between its tokens.
    """

    def __init__(self, rows: pa.Table) -> None:
        self.rows, self.encoded = rows, Encoded.of(rows["tokens"])

    def __len__(self) -> int:
        """The number of rows."""
        return len(self.rows)

    @cached_property
    def tokens(self) -> list[list[str]]:
        return [words or [] for words in self.rows["tokens"].to_pylist()]

    @cached_property
    def is_raw(self) -> Bools:
        """For each row."""
        return has_offsets(self.rows)

    @cached_property
    def openings(self) -> Ints:
        """Document i has the rows from `openings[i]` up to `openings[i + 1]`."""
        return np.append(np.flatnonzero(self._gaps < 0), len(self))

    @cached_property
    def text(self) -> str:
        return "".join(pc.binary_join_element_wise(*self._parts, "").to_pylist())

    @cached_property
    def bounds(self) -> Ints:
        """Document i is `text[bounds[i]:bounds[i + 1]]`."""
        return np.asarray(self._row_bounds[self.openings])

    @cached_property
    def origins(self) -> Ints:
        """Where each row's own text starts."""
        return np.asarray(self._row_bounds[:-1] + pc.utf8_length(self._parts[0]).to_numpy())

    @property
    def starts(self) -> Ints:
        """Of each token."""
        return self._token_edges[0]

    @property
    def ends(self) -> Ints:
        return self._token_edges[1]

    @cached_property
    def spaces(self) -> pa.StringArray:
        """What lies before each token, since the last one or the start of its document."""
        if not self.is_raw.any():
            return pa.repeat(" ", len(self.starts))
        opened = self.bounds[np.searchsorted(self.bounds, self.starts, side="right") - 1]
        since, text = np.maximum(np.append(0, self.ends)[:-1], opened), self.text
        # Most are nothing or one space, and need no string of their own.
        letters = np.frombuffer(f"{text}.".encode("utf-32-le"), np.uint32)
        ids = self.starts - since
        odd = np.flatnonzero((ids != 0) & ((ids != 1) | (letters[since] != ord(" "))))
        ids[odd] = 2 + np.arange(len(odd))
        edges = zip(since[odd].tolist(), self.starts[odd].tolist(), strict=True)
        return pa.array(["", " ", *(text[start:end] for start, end in edges)], pa.string()).take(
            ids
        )

    @property
    def closing_spaces(self) -> pa.StringArray:
        """For each row, the white space that ends its document."""
        return self._parts[2]

    def name(self, row: int) -> str:
        """For messages."""
        if not {"document_id", "sentence_index"} <= set(self.rows.column_names):
            return "the sentence"
        return f"{self.rows['document_id'][row]}, sentence {self.rows['sentence_index'][row]}"

    def token_ranges(self, spans: Collection[Span]) -> tuple[Ints, Ints]:
        """The first token of the batch that each span touches, and the token after its last."""
        starts, ends = edges_of(spans)
        return np.searchsorted(self.ends, starts, "right"), np.searchsorted(self.starts, ends)

    def rows_of(self, spans: Collection[Span]) -> Ints:
        """The row in which each span starts."""
        return self.encoded.sentences_of(self.token_ranges(spans)[0])

    def on_tokens(self, spans: Collection[Span]) -> list[tuple[int, Span]]:
        """For each span, the row in which it starts, and the tokens of that row that it touches."""
        (firsts, stops), offsets = self.token_ranges(spans), self.encoded.offsets
        rows = self.encoded.sentences_of(firsts)
        firsts, stops = firsts - offsets[rows], np.minimum(stops, offsets[rows + 1]) - offsets[rows]
        columns = zip(rows.tolist(), firsts.tolist(), stops.tolist(), spans, strict=True)
        return [(row, Span(first, stop, span.type)) for row, first, stop, span in columns]

    def by_row(self, scores: SpanScores) -> list[SpanScores]:
        """As spans of each row's tokens. Of spans on the same tokens, the best counts."""
        rows: list[SpanScores] = [{} for _ in range(len(self))]
        for (row, span), score in zip(self.on_tokens(scores), scores.values(), strict=True):
            rows[row][span] = max(score, rows[row].get(span, 0.0))
        return rows

    def in_characters(self, rows: Iterable[SpanScores], earlier: SpanScores) -> SpanScores:
        """The reverse of `by_row`. A span that is among the `earlier` ones gets its edges back."""
        exact: dict[tuple[int, Span], list[Span]] = {}
        for key, span in zip(self.on_tokens(earlier), earlier, strict=True):
            exact.setdefault(key, []).append(span)
        scores: SpanScores = {}
        for row, (offset, new) in enumerate(zip(self.encoded.offsets.tolist(), rows, strict=False)):
            for span, score in new.items():
                if known := exact.get((row, span)):
                    best = max(map(earlier.__getitem__, known))
                    scores |= {s: score * (earlier[s] / best if best else 1) for s in known}
                else:
                    start, end = self.starts[offset + span.start], self.ends[offset + span.end - 1]
                    scores[Span(int(start), int(end), span.type)] = score
        return scores

    def labels(self, spans: Collection[Span]) -> list[list[str]]:
        """BIO labels for each row. Where two spans share a token, the first has it."""
        flat, offsets, taken = [OUTSIDE] * len(self.starts), self.encoded.offsets.tolist(), 0
        firsts, stops = (places.tolist() for places in self.token_ranges(spans))
        for first, stop, kind in sorted(zip(firsts, stops, (s.type for s in spans), strict=True)):
            if (first := max(first, taken)) < stop:
                flat[first:stop] = _span_labels(kind, stop - first)
                taken = stop
        return [flat[start:end] for start, end in pairwise(offsets)]

    @cached_property
    def _gaps(self) -> Ints:
        return gaps_before(self.rows)

    @cached_property
    def _words(self) -> pa.StringArray:
        return filled(self.encoded.words).take(self.encoded.ids)

    @cached_property
    def _parts(self) -> tuple[pa.Array, pa.Array, pa.Array]:
        """For each row: the white space before it, its text, and the white space after it."""
        text, before, after, text_start = (
            column_of(self.rows, name)
            for name in ("text", "space_before", "space_after", "text_start")
        )
        if not self.is_raw.all():
            joined = pc.binary_join(self.encoded.nested(self._words), " ")
            text = pc.if_else(self.is_raw, text, joined)
        # A sample may start inside a document, and the model must not see a space there.
        opens_document = pc.equal(pc.utf8_length(before), text_start).fill_null(False)
        is_kept = self.is_raw & ((self._gaps >= 0) | np.array(opens_document, bool))
        guessed = pc.binary_repeat(" ", np.maximum(self._gaps, 0))
        return pc.if_else(is_kept, pc.coalesce(before, guessed), ""), text, after.fill_null("")

    @cached_property
    def _row_bounds(self) -> Ints:
        return offsets_of(np.sum([pc.utf8_length(part).to_numpy() for part in self._parts], axis=0))

    @cached_property
    def _token_edges(self) -> tuple[Ints, Ints]:
        lengths, counts = pc.utf8_length(self._words).to_numpy(), self.encoded.lengths
        passed = offsets_of(lengths + 1)
        starts = passed[:-1] - np.repeat(passed[self.encoded.offsets[:-1]], counts)
        ends, is_raw = starts + lengths, np.repeat(self.is_raw, counts)
        for name, edges in (("starts", starts), ("ends", ends)):
            edges[is_raw] = column_of(self.rows, name).filter(self.is_raw).flatten().to_numpy()
        origins = np.repeat(self.origins, counts)
        return starts + origins, ends + origins


@lru_cache(maxsize=1024)
def _span_labels(kind: str, length: int) -> list[str]:
    return bio_labels([Span(0, length, kind)], length)


def needed_columns(schema: pa.Schema) -> list[str]:
    """All that `Documents` reads. Select them before a step that only predicts."""
    return [field.name for field in SENTENCE + OFFSETS if field.name in schema.names]


def edges_of(spans: Collection[Span]) -> tuple[Ints, Ints]:
    starts = np.fromiter(map(itemgetter(0), spans), np.int64, len(spans))
    return starts, np.fromiter(map(itemgetter(1), spans), np.int64, len(spans))


def filled(words: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(words, ""), FOR_EMPTY_TOKEN, words)
