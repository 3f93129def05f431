"""Split raw documents into sentences and tokens, keeping each token's place in the text.

The language need not be known.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from dat_spark._util.arrays import Bools, Ints, contiguous, offsets_of, ranks_in_runs
from dat_spark._util.jit import jit
from dat_spark.corpus.options import Style
from dat_spark.corpus.schema import with_columns
from dat_spark.corpus.text import tokeniser
from dat_spark.corpus.text.labels import OUTSIDE, Span, bio_labels
from dat_spark.corpus.text.tokeniser import CRLF, LINE_END, PARAGRAPH_END, Bytes, Tokens, tokenise
from dat_spark.errors import warn

# The labelled spans of each document's characters, or None for a document that has no labels.
DocumentSpans = Sequence[Sequence[Span] | None]

# Menus and tables have no full stops, so a run this long is cut; nothing is dropped.
LONGEST_SENTENCE = 500
# A document's value is copied to all its sentences if it is short, or if the copies are few.
_SHORT_VALUE_BYTES, _MOST_COPIED_BYTES = 1 << 10, 1 << 20

# A quote that opens in English closes in German. After a wide stop there is no space.
_STOP, _WIDE_STOP, _CLOSER, _EITHER_QUOTE = 1, 2, 3, 4
_CHARACTERS = {
    _STOP: r"[\p{Sentence_Terminal}\u2026\u037e\u0f0d\u0f0e]",
    _WIDE_STOP: r"[\u3002\uff01\uff1f\uff61]",
    _CLOSER: r"[\"'_\p{Pe}\p{Pf}\u200b\u200e\u200f\u2060\ufeff]",
    _EITHER_QUOTE: r"\p{Pi}",
}
_FRENCH_CLOSER = ord("\xbb")
_MOST_CLOSERS, _MATCHED_CHARACTERS = 3, 40
# The lengths, in characters, of the full lines of hard-wrapped prose.
_WRAPPED_LINE = (50, 100)
_RUNNING_SHARE, _FEWEST_RUNNING = 0.4, 3

# Short forms that stand before what they belong to, so that their stop ends no sentence.
_NEVER_LAST = (
    rf"\p{{Lu}}|{tokeniser.ABBREVIATION}|Sens?|Gov|Reps?|Pres|Hon|Amb|Atty|Asst|Assoc|Supt|Insp"
    r"|Lt|Lieut|Sgt|Cpl|Pvt|Maj|Adm|Brig|Cmdr|Mt|Ft|Ste|Fr|Drs|Mlles?|Mmes|MM|Sra|Srta|Dra|Sig|Dott"
    r"|Hrn?|Hl|Dipl|Ing|Nr|Mio|Mrd|Tsd|approx|viz|[Bb]zw|[Cc]a|[Vv]gl|evtl|ggf|inkl|zzgl|bspw|sog"
    r"|geb|gest|ehem|engl|frz|dt|lat|Det|Msgr"
)
_BEFORE_A_NUMBER = (
    r"(?i)Jan|Feb|Febr|Mar|Apr|Jun|Jul|Aug|Sept?|O[ck]t|Nov|De[cz]|janv|févr|déc"
    r"|nos?|núm|vols?|pp?|pg|pág|ch|chap|eqs?|refs?|tel|ext|est|abs|abb|bd|kap|rd"
    r"|(?-i:Art|Sec|Tab|Op|figs?)"
)
# German writes an ordinal as `4.`, and the noun after it with a capital.
_ORDINAL = r"\d{1,3}|[IVX]{2,5}"
_BEFORE_AN_ORDINAL = (
    r"(?i)d(er|ie|as|es|em|en)|[ai]m|vom|zu[mr]|beim|ins|als|(ein|sein|ihr|unser|dies|jed)e[mnrs]?"
    r"|sein|ihr"
)
_AFTER_AN_ORDINAL = (
    r"Januar|Jänner|Februar|März|April|Mai|Ju[nl]i|August|September|Oktober|November|Dezember"
    r"|Jahrhunderts?|Jahrtausends?|Jh"
)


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
    is_first = _sentence_starts(tokens, is_cased, wrapped)
    labels = None if placed is None else _token_labels(tokens, placed, is_first)

    earlier = np.zeros(len(texts), np.int64)
    if "text_start" in others:
        earlier += others["text_start"].fill_null(0).to_numpy()
    bounds, rows, indices = _sentences(is_first, tokens.bounds, earlier, keeps_blank)
    in_bytes = tokens.byte_starts, tokens.byte_ends, tokens.byte_origins
    in_characters = tokens.starts, tokens.origins
    firsts, before, start, end, after = _edges(bounds, rows, *in_characters, *in_bytes)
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
        warn(f"long values of {name!r} are kept only in their document's first row")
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


def _sentence_starts(tokens: Tokens, is_cased: Bools, wrapped: bool) -> Bools:
    """Whether a sentence starts at each token. `is_cased` says if each text has capitals.

    A line end also ends the sentence unless the sentence plainly goes on, or the text may be
    `wrapped` and the line is full.
    """
    starts: Bools = tokens.gaps & PARAGRAPH_END != 0
    for places in (_after_stops(tokens), _line_starts(tokens, is_cased, wrapped)):
        if len(places):
            texts = tokens.bounds.searchsorted(places, "right") - 1
            goes_on = is_cased[texts] & _are(tokens, places, r"\p{Ll}+|[,;]")
            starts[places[~goes_on]] = True
    return starts


@cache
def _matcher(pattern: str) -> Callable[[bytes], bool]:
    """Batch after batch has the same words."""
    compiled = regex.compile(pattern)

    @lru_cache(1 << 15)
    def matches(word: bytes) -> bool:
        return compiled.fullmatch(word.decode(errors="ignore")[:_MATCHED_CHARACTERS]) is not None

    return matches


@cache
def _character_kinds() -> Bytes:
    kinds, characters = np.zeros(1 << 16, np.uint8), "".join(map(chr, range(1 << 16)))
    for kind, pattern in _CHARACTERS.items():
        kinds[list(map(ord, regex.findall(pattern, characters)))] = kind
    return kinds


def _are(tokens: Tokens, places: Ints, pattern: str) -> Bools:
    """Whether the token at each place is the pattern. Past either end, none is."""
    spaced = tokens.spaced(places, 4 * _MATCHED_CHARACTERS)
    return np.fromiter(map(_matcher(pattern), spaced.split(b" ")), bool, len(places))


def _narrowed(chosen: Bools, tokens: Tokens, places: Ints, pattern: str) -> Bools:
    """`chosen & _are(...)`, which looks only at the chosen tokens."""
    found = chosen.copy()
    found[chosen] = _are(tokens, places[chosen], pattern)
    return found


def _after_stops(tokens: Tokens) -> Ints:
    """The tokens that follow a stop and its closing quotes and brackets."""
    kinds = _character_kinds().take(tokens.first_characters, mode="clip")
    (stops,) = ((kinds[:-1] == _STOP) | (kinds[:-1] == _WIDE_STOP)).nonzero()
    if not len(stops):
        return np.asarray(stops)
    stops = stops[~_end_short_forms(tokens, stops)]
    lengths = tokens.ends - tokens.starts
    return _past_closers(stops, kinds, tokens.first_characters, lengths, tokens.gaps)


@jit
def _past_closers(stops: Ints, kinds: Bytes, characters: Ints, lengths: Ints, gaps: Ints) -> Ints:
    starts, last = [], len(kinds) - 1
    for stop in stops:
        place, is_wide = stop + 1, kinds[stop] == _WIDE_STOP
        while place < last and place <= stop + _MOST_CLOSERS and lengths[place] == 1:
            closes = kinds[place] == _CLOSER or (kinds[place] == _EITHER_QUOTE and not is_wide)
            # French leaves a space on both sides of its closing quote.
            is_french = characters[place] == _FRENCH_CLOSER and gaps[place + 1]
            if not closes or (gaps[place] and not is_french):
                break
            place += 1
        is_last_closer = place == last and kinds[place] >= _CLOSER
        if not is_last_closer and (gaps[place] or (is_wide and kinds[place] != _WIDE_STOP)):
            starts.append(place)
    return np.array(starts, np.int64)


def _end_short_forms(tokens: Tokens, stops: Ints) -> Bools:
    """Whether each stop belongs to an abbreviation or an ordinal number."""
    is_period = tokens.first_characters[stops] == ord(".")
    is_period &= tokens.ends[stops] - tokens.starts[stops] == 1
    # Few stops come after these, so the costlier tests are left to those few.
    short = rf"{_NEVER_LAST}|\p{{Ll}}|{_ORDINAL}|(?:{_BEFORE_A_NUMBER})"
    found = _narrowed(is_period, tokens, stops - 1, short)
    if not len(word := stops[found] - 1):
        return found
    # A small letter by itself, as in `z. B.`, `u. a.`, `v. Chr.` or `d. 1332`.
    is_letter = _are(tokens, word, r"\p{Ll}") & (
        (_are(tokens, word + 2, r"\pL") & _are(tokens, word + 3, r"\."))
        | (_are(tokens, word - 1, r"\.") & (tokens.gaps[word] != 0))
        | _are(tokens, word + 2, r"Chr|\d{3,4}")
    )
    is_letter |= _are(tokens, word, "v")
    is_reference = _are(tokens, word, _BEFORE_A_NUMBER) & _are(tokens, word + 2, r"\d.*")
    is_ordinal = _are(tokens, word - 1, _BEFORE_AN_ORDINAL) & ~_are(tokens, word - 2, "[Ii]")
    is_ordinal |= _are(tokens, word + 2, _AFTER_AN_ORDINAL)
    # The number of an item or a heading.
    is_ordinal |= (tokens.gaps[word] & LINE_END != 0) & _starts_a_clause(tokens, word)
    is_short = is_letter | is_reference | (is_ordinal & _are(tokens, word, _ORDINAL))
    found[found] = _are(tokens, word, _NEVER_LAST) | (is_short & (tokens.gaps[word + 1] == 0))
    return found


def _starts_a_clause(tokens: Tokens, places: Ints) -> Bools:
    is_first = tokens.gaps[places] & PARAGRAPH_END != 0
    return np.asarray(is_first | _are(tokens, places - 1, "[.:!?]"))


def _line_starts(tokens: Tokens, is_cased: Bools, wrapped: bool) -> Ints:
    """Those at which a sentence may start."""
    (places,) = (tokens.gaps & LINE_END).nonzero()
    is_inner = tokens.gaps[places] & PARAGRAPH_END == 0
    if not np.count_nonzero(is_inner):
        return places[:0]
    texts = tokens.bounds.searchsorted(places, "right") - 1
    # A text is hard-wrapped, at whatever width, if many of its lines go on in small letters.
    goes_on = _narrowed(is_inner, tokens, places, r"\p{Ll}.*")
    goes_on &= ~_narrowed(goes_on, tokens, places - 1, r"[.!?:]+")
    running, lines = (np.bincount(texts, flags, len(is_cased)) for flags in (goes_on, is_inner))
    is_joined = (is_cased & (running >= np.maximum(_RUNNING_SHARE * lines, _FEWEST_RUNNING)))[texts]
    is_broken = is_inner & (tokens.gaps[places - 1] == 0)
    for shift, pattern in ((-1, f"[{tokeniser.HYPHENS}]"), (-2, r".*\pL"), (0, r"\pL.*")):
        is_broken = _narrowed(is_broken, tokens, places + shift, pattern)
    is_joined |= is_broken
    if wrapped:
        widths = np.diff(tokens.starts[places], prepend=0) - (tokens.gaps[places] & CRLF != 0)
        is_joined |= (widths >= _WRAPPED_LINE[0]) & (widths <= _WRAPPED_LINE[1])
    return np.asarray(places[is_inner & ~is_joined])
