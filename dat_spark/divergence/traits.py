"""What is true of each document, such as that it has no capitals, as counts that add by key.

Every document counts once, however long it is. To look for one more kind of breakage, add a line
to `TRAITS` and a test to `_Documents.traits`; `findings.py` judges them all alike.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Floats, Ints, contiguous, hash_strings
from dat_spark.corpus.dataset import Dataset, summed
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import BATCH_SENTENCES, with_columns
from dat_spark.corpus.text.document_bounds import column_of, has_offsets
from dat_spark.corpus.text.languages import guesses
from dat_spark.corpus.text.prose import is_code, is_message
from dat_spark.divergence.privacy import excerpt
from dat_spark.divergence.profile import (
    MISSING,
    SENTENCES,
    TOKENS,
    WHOLE,
    Grouping,
    counted_columns,
)

# What the traits are shares of: all records, those that could be read, those of them that have
# text, and those of which a frozen model read any.
RECORDS, DOCUMENTS, TEXTS, TAGGED = "records", "documents", "texts", "tagged"
# The tokens of each long page of junk, by its address; the documents of each day; and those that
# have an entity with a confidence.
JUNK, DAY, RATED = "junk", "day", "rated"


class Trait(NamedTuple):
    finding: str
    # It completes "5% of the documents …", with the trait's value in the braces.
    wording: str
    among: str = TEXTS
    # By how much its share must rise. Sound text varies more in some traits than in others.
    least_rise: float = 0.01


TRAITS = {
    "rejected": Trait("rejects", "can't be read", RECORDS),
    "unwanted": Trait("language", "are left out for their language", RECORDS, 0.1),
    "empty": Trait("empty pages", "have no text", DOCUMENTS),
    "lower": Trait("lost case", "have next to no capitals"),
    "upper": Trait("lost case", "are in capitals throughout"),
    "title": Trait("lost case", "have a capital on nearly every word"),
    "misread": Trait("garbled encoding", "have UTF-8 that was read in another encoding"),
    "replaced": Trait("garbled encoding", "have characters that could not be decoded"),
    "questioned": Trait("garbled encoding", "have question marks in place of letters"),
    "escaped": Trait("garbled encoding", "have escapes in place of characters"),
    "joined": Trait("garbled encoding", "have words that run together"),
    "tags": Trait("markup or code", "have HTML tags"),
    "entities": Trait("markup or code", "have HTML escapes"),
    "script": Trait("markup or code", "have scripts, styles or JSON"),
    "code": Trait("markup or code", "are mostly code"),
    "error": Trait("error pages", "read like an error message"),
    "repeated": Trait("repeated pages", "are copies of another", least_rise=0.03),
    "unfinished": Trait("cut pages", "end in the middle of a sentence", least_rise=0.05),
    "ellipsis": Trait("cut pages", "end in an ellipsis", least_rise=0.05),
    "short": Trait("cut pages", "have under {} characters", least_rise=0.1),
    "language": Trait("language", "are in the language {}", least_rise=0.03),
    "few entities": Trait("answers", "have under {} entities in 100 tokens", TAGGED, 0.2),
    "many entities": Trait("answers", "have over {} entities in 100 tokens", TAGGED, 0.2),
    "unsure": Trait("answers", "have entities of a mean confidence under {}", TAGGED, 0.2),
    "type": Trait("answers", "have mostly entities of the type {}", TAGGED, 0.4),
}

# The bytes that follow the first of a character in UTF-8, as Latin-1 and Windows-1252 show them.
_NEXT_BYTE = r"[\x{80}-\x{bf}\x{152}-\x{192}\x{2c6}\x{2dc}\x{2013}-\x{203a}\x{20ac}\x{2122}]"
_PATTERNS = {
    "misread": rf"[\xc2-\xc5\xd0\xd1]{_NEXT_BYTE}|[\xe0-\xf0]{_NEXT_BYTE}{{2}}|\xe2\x{{20ac}}",
    "replaced": r"[\x{fffd}\x00-\x08]",
    "questioned": r"(?:^|\s)\pL+\?+\pL+[\s.,]|\pL \? s ",
    "escaped": r"\\u[0-9a-f]{4}|\\x[0-9a-f]{2}",
    "joined": r"(?:^|\s)\p{Latin}{40}",
    "tags": r"(?i)< ?/ ?[a-z]\w* ?>|< ?(?:p|br|div|span|a|img|li|td)(?: [^<>]*)?/? ?>",
    "entities": r"& ?(?:[a-z]{2,6}|#\d+|#x[0-9a-f]+) ?;",
    "script": r'function ?\w* ?\(.{0,40}\) ?\{|\{ ?"? ?[\w@-]+ ?"? ?: ?\S|\b(?:var|const) \w+ ?=',
}
# Looked for in short pages only, since an article may well be about such things.
_ERROR = (
    r"(?i)\b(?:error|http|status)\W{0,3}[45]\d\d\b|\b[45]\d\d\W{0,3}(?:error|not|forb|bad|unauth)"
    r"|(?:page|file|url|404) (?:\w+ )?(?:not|cannot be|n.t be) found|access (?:is )?denied"
    r"|server error|(?:service|temporarily) unavailable|bad gateway|gateway time|too many requests"
    r"|captcha|enable (?:javascript|cookies)|checking your browser|you are (?:a )?human"
    r"|(?:fatal|database) error|database connection|most recent call last|(?:under|for) maintenance"
)
_SHORT_PAGE, _SHORT_LINE, _FEW_WORDS, _LONG_PAGE_TOKENS = 1_000, 40, 5, 500
_LENGTHS = [2**power for power in range(5, 13)]
_SURE_OF_A_LANGUAGE = 0.7
# Where a corpus is a single document, so many of its sentences count as one.
_PASSAGE = 10
# These groups are new in every run, so they have no past to be compared with.
NO_HOSTS = {"day", "date", "document", "document_id"}
# Only the largest counts reach the driver, however many hosts there are.
MOST_COUNTS = 100_000

_KEYS = ("group", "trait", "value")
COUNTS = pa.schema([*((key, pa.string()) for key in _KEYS), ("count", pa.int64())])
_EXAMPLES = pa.schema([*((key, pa.string()) for key in (*_KEYS, "document", "text"))])

# A group, which is a host or `WHOLE`; a trait; and its value, which most have none of.
Key = tuple[str, str, str]
Counts = Counter[Key]


class Example(NamedTuple):
    """A document's address or id, and the part of its text that shows a trait."""

    document: str
    text: str


def count_traits(rows: Dataset, group_by: str | None = None, may_cut: bool = False) -> Counts:
    """With `may_cut`, a corpus that is one document, such as a text file, counts by passages."""
    counts = _counted(rows, group_by, BATCH_SENTENCES)
    if may_cut and counts[WHOLE, RECORDS, ""] == 1 and not hosts_of(rows.schema).columns:
        return _counted(rows, group_by, _PASSAGE)
    return counts


def dropped(trait: str, count: int, host: str = WHOLE) -> Counts:
    """The counts of records that gave no row, since they were `rejected`, `unwanted` or `empty`."""
    return Counter({(host, name, ""): count for name in (trait, TRAITS[trait].among, RECORDS)})


def examples_of(rows: Dataset, group_by: str | None, keys: Collection[Key]) -> dict[Key, Example]:
    """For each key, the document with the lowest address, so that no engine finds another."""
    step = partial(_examples, hosts_of(rows.schema, group_by), set(keys))
    found = _whole(rows, group_by).map(step, _EXAMPLES).collect() if keys else None
    listed = sorted(map(tuple, map(dict.values, found.to_pylist() if found else [])), reverse=True)
    return {(group, trait, value): Example(*rest) for group, trait, value, *rest in listed}


def hosts_of(schema: pa.Schema, group_by: str | None = None) -> Grouping:
    """The user's own groups, such as feeds, take the place of hosts."""
    plain = {field.name for field in schema if not pa.types.is_nested(field.type)}
    if group_by in plain - NO_HOSTS:
        return Grouping.of(group_by, schema)
    return Grouping.of("host" if plain & {"host", "url"} else None, schema)


def _counted(rows: Dataset, group_by: str | None, longest: int) -> Counts:
    step = partial(_count, hosts_of(rows.schema, group_by), longest)
    sums = _whole(rows, group_by).map(step, COUNTS).sum_by(*_KEYS).map(_copies, COUNTS)
    ranked = COUNTS.append(pa.field("rank", pa.int64()))
    counts = sums.sum_by(*_KEYS).map(lambda t: with_columns(t, rank=pc.negate(t["count"])), ranked)
    largest = counts.smallest(MOST_COUNTS, "rank", *_KEYS).to_pylist()
    return Counter({(row["group"], row["trait"], row["value"]): row["count"] for row in largest})


def _whole(rows: Dataset, group_by: str | None) -> Dataset:
    """The columns that are read, in batches that end where a document does."""
    names = ["document_id", "sentence_index", "text", "starts", "ends", "space_before", "url"]
    names += ["date", "untagged", *hosts_of(rows.schema, group_by).columns]
    present = (name for name in names if name in rows.schema.names)
    needed = rows.select(*dict.fromkeys([*counted_columns(rows.schema), *present]))
    return needed.then(_with_whole_documents, needed.schema)


def _with_whole_documents(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    unfinished: list[pa.Table] = []
    for batch in filter(len, batches):
        rows = pa.concat_tables([*unfinished, batch])
        last = _openings(rows, BATCH_SENTENCES)[-1]
        unfinished = [rows[last:]]
        yield rows[:last]
    yield from unfinished


def _openings(rows: pa.Table, longest: int) -> Ints:
    """Tokenised rows form a document too, if they share its id."""
    ids = column_of(rows, "document_id")
    indices = column_of(rows, "sentence_index").fill_null(0).to_numpy()
    opens = (indices % longest == 0) & ((indices > 0) | has_offsets(rows))
    opens[1:] |= np.array(pc.not_equal(ids[1:], ids[:-1]).fill_null(True), bool)
    return np.union1d([0], np.flatnonzero(opens))


class _Documents:
    def __init__(self, rows: pa.Table, hosts: Grouping, longest: int) -> None:
        self.rows, self.words = rows, Encoded.of(rows["tokens"])
        self.openings = _openings(rows, longest)
        self.bounds = np.append(self.openings, len(rows))
        self.firsts, self.tokens = rows.take(self.openings), self.sums(self.words.lengths)
        self.hosts = hosts(self.firsts)
        joined = pc.binary_join(contiguous(rows["tokens"]), " ").fill_null("")
        self.sentences = pc.if_else(has_offsets(rows), column_of(rows, "text"), joined)
        spaces = column_of(rows, "space_before").fill_null(" ")
        spaced = pc.binary_join_element_wise(spaces, self.sentences, "")
        lists = pa.ListArray.from_arrays(self.bounds.astype(np.int32), spaced)
        self.texts = pc.utf8_trim_whitespace(pc.binary_join(lists, ""))

    def sums(self, by_row: Ints | Floats | Bools) -> Floats:
        return np.asarray(np.add.reduceat(by_row.astype(float), self.openings))

    @cached_property
    def names(self) -> pa.Array:
        urls = (
            self.firsts["url"] if "url" in self.firsts.column_names else pa.nulls(len(self.texts))
        )
        ids = column_of(self.firsts, "document_id").fill_null("")
        return contiguous(pc.coalesce(urls.cast(pa.string()), ids))

    def traits(self) -> Iterator[tuple[str, str | pa.Array, Bools | Floats]]:
        """Each trait, its value for all the documents or for each, and what each adds to it."""
        has_text = self.tokens > 0
        yield from ((name, "", np.ones(len(has_text), bool)) for name in (RECORDS, DOCUMENTS))
        yield "empty", "", ~has_text
        for trait, value, adds in (*self._of_text(), *self._of_case(), *self._of_answers()):
            yield trait, value, adds * has_text

    def _of_text(self) -> Iterator[tuple[str, str | pa.Array, Bools | Floats]]:
        texts, lengths = self.texts, pc.utf8_length(self.texts).to_numpy()
        yield from ((TEXTS, "", lengths > 0), (TOKENS, "", self.tokens))
        yield SENTENCES, "", self.sums(self.words.lengths > 0)
        yield from ((name, "", _match(texts, pattern)) for name, pattern in _PATTERNS.items())
        yield from (("short", f"{most:,}", lengths < most) for most in _LENGTHS)
        sizes = pc.utf8_length(self.sentences).to_numpy()
        code, messages = (self.sums(sizes * test(self.sentences)) for test in (is_code, is_message))
        yield "code", "", 2 * code > lengths
        yield (
            JUNK,
            self.names,
            self.tokens * (2 * code > lengths) * (self.tokens > _LONG_PAGE_TOKENS),
        )
        is_error = _match(texts, _ERROR) & (lengths < _SHORT_PAGE)
        yield "error", "", is_error | (2 * messages > lengths)
        # A sound page often ends in a short line with no stop, such as a signature.
        ends = pc.utf8_slice_codeunits(texts, -_SHORT_LINE)
        yield "unfinished", "", _match(ends, r"^[^\n]*[\pL\pN,]$")
        yield "ellipsis", "", _match(ends, r"(?:\.\.\.|\x{2026})\W?$")
        yield "repeated", pa.array(hash_strings(texts)).cast(pa.string()), lengths > 0
        found = [guesses(text)[0] if text else ("", 0.0) for text in texts.to_pylist()]
        languages, probabilities = zip(*found, strict=True)
        yield "language", pa.array(languages), np.array(probabilities) >= _SURE_OF_A_LANGUAGE
        if "date" in self.firsts.column_names:
            yield (
                DAY,
                Grouping.of("day", self.firsts.select(["date"]).schema)(self.firsts),
                lengths > 0,
            )

    def _of_case(self) -> Iterator[tuple[str, str, Bools]]:
        def words(pattern: str) -> Floats:
            return self.sums(self.words.sums(_match(self.words.words, pattern)[self.words.ids]))

        cased, small, upper = (
            words(r"^[\p{Lu}\p{Ll}]"),
            words(r"^\p{Ll}"),
            words(r"^\p{Lu}\P{Ll}*$"),
        )
        is_upper, has_words = upper > 0.9 * cased, cased >= _FEW_WORDS
        yield "lower", "", has_words & (small > 0.995 * cased)
        yield "upper", "", has_words & is_upper
        yield "title", "", has_words & (small < 0.1 * cased) & ~is_upper

    def _of_answers(self) -> Iterator[tuple[str, str | pa.Array, Bools]]:
        if "entities" not in counted_columns(self.rows.schema):
            return
        lists = contiguous(self.rows["entities"])
        is_read = np.array(lists.is_valid(), bool)
        if "untagged" in self.rows.column_names:
            is_read &= np.array(self.rows["untagged"].is_null(), bool)
        tokens, entities = self.sums(self.words.lengths * is_read), lists.flatten()
        owners = self.openings.searchsorted(pc.list_parent_indices(lists).to_numpy(), "right") - 1
        found = np.bincount(owners, minlength=len(tokens))
        yield TAGGED, "", tokens > 0
        yield from (("few entities", str(n), 100 * found < n * tokens) for n in (1, 2, 4, 8))
        yield from (("many entities", str(n), 100 * found > n * tokens) for n in (8, 16, 32))
        if entities.type.get_field_index("confidence") >= 0:
            confidences = entities.field("confidence")
            yield RATED, "", np.bincount(owners, np.array(confidences.is_valid()), len(tokens)) > 0
            sums = np.bincount(owners, confidences.fill_null(1), len(tokens))
            yield from (("unsure", str(p), sums < p * found) for p in (0.5, 0.6, 0.7, 0.8, 0.9))
        labels = entities.field("label")
        for kind in labels.unique().drop_null().to_pylist():
            is_of_kind = np.array(pc.equal(labels, kind).fill_null(False), bool)
            yield "type", kind, 2 * np.bincount(owners, is_of_kind, len(tokens)) > found

    def counts(self) -> Iterator[pa.Table]:
        """A row for each document and trait, in the whole and in its group, with its `number`."""
        for trait, value, adds in self.traits():
            numbers = np.flatnonzero(adds)
            own = pa.repeat(value, len(numbers)) if isinstance(value, str) else value.take(numbers)
            counts = pa.repeat(trait, len(numbers)), own, adds[numbers].astype(np.int64), numbers
            whole, hosts = pa.repeat(WHOLE, len(numbers)), self.hosts.take(numbers)
            names = [*COUNTS.names, "number"]
            yield pa.table([whole, *counts], names)
            yield pa.table([hosts, *counts], names).filter(
                ~pc.field("group").isin([WHOLE, MISSING])
            )


def _match(texts: pa.Array, pattern: str) -> Bools:
    return np.array(pc.match_substring_regex(texts, pattern), bool)


def _count(hosts: Grouping, longest: int, rows: pa.Table) -> pa.Table:
    counts = pa.concat_tables(_Documents(rows, hosts, longest).counts())
    return summed(counts.select(COUNTS.names), *_KEYS)


def _copies(counts: pa.Table) -> pa.Table:
    """A text is counted under its hash, and all but one of each count are copies."""
    is_text = pc.equal(counts["trait"], "repeated")
    copies = pc.subtract(counts["count"], is_text.cast(pa.int64()))
    counts = with_columns(counts, value=pc.if_else(is_text, "", counts["value"]), count=copies)
    return counts.filter(pc.field("count") > 0)


def _examples(hosts: Grouping, wanted: set[Key], rows: pa.Table) -> pa.Table:
    documents = _Documents(rows, hosts, BATCH_SENTENCES)
    counts, found = pa.concat_tables(documents.counts()), []
    for key in wanted:
        group, trait, value = key
        own = counts.filter((pc.field("group") == group) & (pc.field("trait") == trait))
        if trait == "repeated":
            times = pc.value_counts(own["value"])
            copied = times.field("values").filter(pc.greater(times.field("counts"), 1))
            numbers = own.filter(pc.field("value").isin(copied))["number"]
        else:
            numbers = own.filter(pc.field("value") == value)["number"]
        if len(numbers):
            first = min(numbers.to_pylist(), key=lambda number: documents.names[number].as_py())
            text = _excerpt(documents.texts[first : first + 1], trait)
            found.append([*key, documents.names[first].as_py(), text])
    return pa.table(list(zip(*found, strict=True)) or [[]] * len(_EXAMPLES), schema=_EXAMPLES)


def _excerpt(texts: pa.Array, trait: str, width: int = 160) -> str:
    text, start = texts[0].as_py(), 0
    if trait in _PATTERNS:
        place = pc.find_substring_regex(texts, _PATTERNS[trait])[0].as_py()
        start = len(text.encode()[:place].decode(errors="ignore")) - width // 3
    elif trait in ("unfinished", "ellipsis"):
        start = len(text) - width
    start = max(start, 0)
    return (
        "…" * (start > 0) + excerpt(text, start, start + width) + "…" * (start + width < len(text))
    )
