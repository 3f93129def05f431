"""Tell a page's prose from its menus, its code, and the lines that its site repeats."""

from urllib.parse import urlsplit

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Ints, contiguous, hash_strings, places_in
from dat_spark._util.hash_table import mix
from dat_spark.corpus.text.document_bounds import column_of, gaps_before, has_offsets

# A menu is a run of this many short lines with no stop, or one line that bars divide.
_MENU_LINES, _MENU_WORDS, _MENU_BARS = 3, 5, 2
_STOP = r"[.!?:;,\x{2026}\x{3002}\x{ff01}\x{ff1f}][\pP\s]*$"
_BAR = r"\s[|\x{2022}\x{b7}\x{bb}\x{203a}]\s"
# A Chinese or Japanese character is about half a word.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]{1,2}|[^\s\p{Han}\p{Hiragana}\p{Katakana}]+"
# Code has at least so many of these signs, in this share of its characters.
_CODE_SIGN = r"[{}\[\]=<>\\$`]|\w\(|\w_\w|\);|::|(?:^|\s)--?[a-z]"
_CODE_SIGNS, _CODE_SHARE = 2, 0.04
_PROMPT = r"^(?:\$|>>>) "
# A program's warning, stack trace or log names a line of a file, or has a time and a level.
_MESSAGE = (
    r"\w\.[a-z]{1,5}(?:\"?,? (?:on |at )?line |:|\()\d+(?:[^/\d]|$)"
    r"|\d\d:\d\d:\d\d\S*\s.{0,40}\b(?:ERROR|WARN|WARNING|INFO|DEBUG|FATAL)\b"
)
_REPEATING_PAGES, _REPEATS_ON_A_PAGE = 3, 10


def repeated_lines(rows: pa.Table) -> Ints:
    """In order, the keys of the sentences that several pages of one host have."""
    if "url" not in rows.column_names:
        return np.empty(0, np.int64)
    rows = rows.filter(pc.field("url").is_valid())
    pages = hash_strings(contiguous(rows["url"]).cast(pa.string()))
    pairs = np.unique(np.column_stack([_keys(rows), pages]), axis=0)
    keys, counts = np.unique(pairs[:, 0], return_counts=True)
    return np.asarray(keys[counts >= _REPEATING_PAGES])


def non_prose(rows: pa.Table, repeated: Ints) -> pa.Array:
    """For each row: `repeated`, `code`, `menu`, or null for prose. Tokenised rows are prose."""
    text, is_raw = column_of(rows, "text").fill_null(""), has_offsets(rows)
    pages, lengths = (
        np.cumsum(gaps_before(rows) < 0).astype(np.int64),
        pc.utf8_length(text).to_numpy(),
    )
    is_repeated = _is_refrain(text, pages)
    if len(repeated):
        is_repeated |= places_in(repeated, _keys(rows)) >= 0
    # Messages are cut into sentences at odd places, so a page that is mostly messages goes whole.
    is_broken = 2 * np.bincount(pages, lengths * is_message(text)) > np.bincount(pages, lengths)
    reasons = [~is_raw, is_repeated, is_code(text) | is_broken[pages], _in_menu(rows, text)]
    return pa.array([None, "repeated", "code", "menu"]).take(np.select(reasons, range(4), 0))


def is_code(sentences: pa.Array) -> Bools:
    """Which are program text, or a program's messages."""
    least = np.maximum(_CODE_SIGNS, _CODE_SHARE * pc.utf8_length(sentences).to_numpy())
    has_signs = _counts(sentences, _CODE_SIGN) >= least
    return np.asarray(has_signs | (_counts(sentences, _PROMPT) > 0) | is_message(sentences))


def is_message(sentences: pa.Array) -> Bools:
    return np.array(pc.match_substring_regex(sentences, _MESSAGE), bool)


def _is_refrain(text: pa.Array, pages: Ints) -> Bools:
    """Which sentences their page has many times, apart from their numbers."""
    keys = mix(pages, hash_strings(pc.replace_substring_regex(text, r"\d+", "0")))
    _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.asarray(counts[places] >= _REPEATS_ON_A_PAGE)


def _in_menu(rows: pa.Table, text: pa.Array) -> Bools:
    opens = gaps_before(rows) < 0
    opens_line = opens | (_counts(column_of(rows, "space_before").fill_null(""), r"[\r\n]") > 0)
    # The sentence splitter joins lines that seem to go on, as a menu in small letters does.
    lines, words = 1 + _counts(text, r"\s*[\r\n]\s*"), _counts(text, _WORD)
    has_stop, bars = _counts(text, _STOP) > 0, _counts(text, _BAR)
    is_item = opens_line & np.append(opens_line[1:], True) & ~has_stop
    is_item &= words <= _MENU_WORDS * lines
    runs = np.cumsum(~is_item | opens)
    sizes = np.bincount(runs, lines * is_item)
    is_divided = (bars >= _MENU_BARS) & (words <= _MENU_WORDS * (bars + 1)) & ~has_stop
    return np.asarray(is_item & (sizes[runs] >= _MENU_LINES) | is_divided)


def _counts(texts: pa.Array, pattern: str) -> Ints:
    return np.array(pc.count_substring_regex(texts, pattern), np.int64)


def _keys(rows: pa.Table) -> Ints:
    urls = contiguous(rows["url"]).cast(pa.string()).fill_null("").dictionary_encode()
    hosts = hash_strings(pa.array(map(_host, urls.dictionary.to_pylist()), pa.string()))
    lines = hash_strings(column_of(rows, "text").fill_null(""))
    return np.asarray(mix(hosts[urls.indices.to_numpy()], lines))


def _host(url: str) -> str:
    try:
        return urlsplit(url).netloc.lower()
    except ValueError:
        return url
