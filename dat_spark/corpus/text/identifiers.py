"""Identifiers: strings, such as an e-mail address or a card number, that point to one person.

    >>> find_identifiers("Order 88231904 is late, so call 646-555-0107.")
    [Span(start=32, end=44, type='PHONE')]

A rule is a pattern for the shape of an identifier, and a check of what it matched. The checks are
what lets versions, dates and order numbers stay. Each pattern starts only where a run of its
characters starts, or has a bounded length, so the time is linear in the text.
"""

import ipaddress
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from importlib import import_module
from typing import NamedTuple

import numpy as np
import phonenumbers
import pyarrow as pa
import pyarrow.compute as pc
import regex
from stdnum import iban, luhn

from dat_spark._util.arrays import Bools
from dat_spark.corpus.text.labels import Span


class _Rule(NamedTuple):
    type: str
    # A text in which this pattern finds nothing is spared the rule.
    needs: str
    # The identifier is the group `value`, or else the whole match.
    pattern: str
    # It is given the identifier, and the text just before it.
    check: Callable[[str, str], object] | None = None


def find_identifiers(text: str, heading: str = "") -> list[Span]:
    """The identifiers of a text, in order and with no overlap.

    A `heading`, such as the name of the text's column, counts as the words before the text.
    """
    opening = heading_words(heading)
    plain, shift = opening + _plain(text), len(opening)
    present = {needs for needs in _NEEDS if _compiled(needs).search(plain)}
    found = (span for rule in _RULES if rule.needs in present for span in _matches(rule, plain))
    return merged(Span(max(s - shift, 0), e - shift, kind) for s, e, kind in found if e > shift)


@lru_cache(maxsize=1024)
def heading_words(heading: str) -> str:
    """A column's name as a label that a text could open with: `homePhone2` is `home Phone: `."""
    return " ".join(regex.findall(r"\p{Lu}?\p{Ll}+|\p{L}+", heading)) + ": " if heading else ""


def may_identify(words: pa.Array | pa.ChunkedArray) -> Bools:
    """For each token, whether it may be an identifier or a telling part of one.

    A token has no context, so this errs towards yes: `2014` may be a group of a card number.
    """
    return np.array(pc.match_substring_regex(words, _TELLING_TOKEN).fill_null(False), bool)


def merged(spans: Iterable[Span]) -> list[Span]:
    """The spans in order. Those that overlap become one, of the type of the one that is first."""
    result: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if result and span.start < result[-1].end:
            result[-1] = result[-1]._replace(end=max(span.end, result[-1].end))
        else:
            result.append(span)
    return result


def _matches(rule: _Rule, text: str) -> Iterator[Span]:
    pattern, position = _compiled(rule.pattern), 0
    while match := pattern.search(text, position):
        start, end = match.span("value" if "value" in pattern.groupindex else 0)
        before = text[max(start - _CONTEXT, 0) : start]
        # The last groups may be something else, such as the date after a card number.
        while rule.check and end > start and not rule.check(text[start:end], before):
            end = text.rfind(" ", start, end)
        if end > start:
            yield Span(start, end, rule.type)
        position = max(end, match.start() + 1)


@cache
def _compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern, regex.VERSION1)


def _plain(text: str) -> str:
    """The text with ASCII's digits, dashes and spaces. Each character keeps its place."""
    # A line end inside a JSON string is a backslash and a letter, which belongs to no word.
    text = _compiled(r"\\[nrt]").sub("\n\n", text) if "\\" in text else text
    if text.isascii():
        return text
    odd = r"[[\d\p{Pd}\p{Zs}\u2212\uff01-\uff5e]--\p{ASCII}]"
    return _compiled(odd).sub(lambda match: _in_ascii(match[0]), text)


def _in_ascii(character: str) -> str:
    if character.isdecimal():
        return str(int(character))
    usual = unicodedata.normalize("NFKC", character)
    return usual if usual.isascii() else "-"


def _digits(value: str) -> str:
    return "".join(filter(str.isdecimal, value))


def _is_card(value: str, before: str) -> bool:
    """One number in ten passes Luhn's check, so a card needs one more sign."""
    digits = _digits(value)
    if len(digits) < 12:
        return False
    if _compiled(_CARD_WORD).search(before):
        # A mistyped card number still gives nearly all of the true one away.
        return luhn.is_valid(digits) or bool(_compiled(_MAJOR_CARD).fullmatch(digits))
    is_likely = _compiled(_MAJOR_CARD).fullmatch(digits) or (
        len(digits) > 12 and digits[0] in "23456" and not _compiled(_REFERENCE).search(before)
    )
    return bool(is_likely) and luhn.is_valid(digits)


def _is_ip_address(value: str, before: str) -> bool:
    try:
        address = ipaddress.ip_address(value)
    except ValueError:
        return False
    is_nobodys = address.is_loopback or address.is_unspecified or value.startswith("255.")
    # `dead::beef` and `a[1::2]` are code, and `version 1.2.3.4` is a version.
    is_other = len(_digits(value)) < 3 or _compiled(_VERSION).search(before)
    return not (is_nobodys or is_other)


def _is_phone(value: str, before: str) -> bool:
    number = _compiled(_EXTENSION + "$").sub("", value)
    digits = _digits(number)
    if not 7 <= len(digits) <= 17 or _compiled(_OTHER_NUMBER).search(number):
        return False
    if number.lstrip("(").startswith("+"):
        return phonenumbers.is_possible_number_string(number, phonenumbers.UNKNOWN_REGION)
    is_unbroken = number == digits
    if len(digits) > 15 or _compiled(_REFERENCE).search(before):
        return False
    if _compiled(_PHONE_WORD).search(before) or _compiled(_AMERICAN_PHONE).fullmatch(number):
        return True
    if is_unbroken:
        regions = _REGIONS if digits[0] == "0" else ("US",)
        is_id = _compiled(r"(?i)(?:\b|_)id\W*$").search(before)
        return len(digits) >= 10 and not is_id and bool(_national_layouts(digits, regions))
    if number[0] in "0(" or _compiled(_PREPOSITION).search(before):
        return bool(_national_layouts(digits, _REGIONS))
    return len(digits) >= 9 and _layout(number) in _national_layouts(digits, _REGIONS)


@lru_cache(maxsize=4096)
def _national_layouts(digits: str, regions: tuple[str, ...]) -> set[tuple[int, ...]]:
    """How each region in which the number is valid would write it."""
    layouts = set()
    for region in regions:
        try:
            number = phonenumbers.parse(digits, region)
        except phonenumbers.NumberParseException:
            continue
        if phonenumbers.is_valid_number(number):
            written = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL)
            layouts.add(_layout(written))
    return layouts


def _layout(number: str) -> tuple[int, ...]:
    """The lengths of a number's groups, without the 0 that is dialled only within a country."""
    return tuple(map(len, _compiled(r"\d+").findall(number.removeprefix("0"))))


def _is_national_id(value: str, before: str) -> bool:
    return not _compiled(_REFERENCE).search(before) and any(
        _compiled(shape).fullmatch(value) and import_module(f"stdnum.{name}").is_valid(value)
        for name, shape in _NATIONAL_IDS.items()
    )


def _email(letter: str) -> str:
    local = rf"[{letter}_.+'\u2019%\-]"
    at, dot = r"(?:@|%40|&#64;| ?[\[(]at[\])] ?)", r"(?:\.| ?[\[(]dot[\])] ?)"
    # These are no addresses: `ftp://user:password@host`, `git@host` and `logo@2x.png`.
    return (
        rf"(?<!{local}|://[\w.\-]{{0,99}}:)[.'\-]*+(?!git@)"
        rf"(?P<value>(?:(?!%40){local})++{at}(?!\d(?:\.\d)?x\.)"
        rf"(?:[{letter}\-]{{1,63}}+{dot}){{1,8}}(?:xn--[a-z\d\-]+|[{letter}--\d]{{2,24}}))"
    )


# A letter, mark or digit of a script with spaces. In the others, a word may touch an identifier.
SPACED_LETTER = r"[[\p{L}\p{M}\d]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\u30fc]]"
# The characters before a match that a check may read.
_CONTEXT = 40
# A number starts and ends where it is no part of a longer code, such as a UUID or a version.
_START = rf"(?<![{SPACED_LETTER}]|\d\.|\d,(?=\d{{3}}[ ,])|[\da-fA-F]{{4}}-|\b\p{{Lu}}{{2,}}-)"
_END = rf"(?![{SPACED_LETTER}]|[.:\-]\d|(?<=\D\d{{3}}),\d\d\b|-[\da-fA-F]{{4}})"
_THEN_ITS_NUMBER = r"(?:[\W_]{0,3}(?:number|num|no|nr|id|code|is|was)\b){0,3}[\W_]{0,4}"
_REFERENCE = (
    r"(?i)\b(?:order|invoice|ticket|case|ref|reference|tracking|serial|isbn|issn|ean|sku|part|item"
    r"|model|build|version|error|transaction|booking|confirmation|parcel|timestamp|amount|total)s?"
    rf"{_THEN_ITS_NUMBER}$"
)
_VERSION = r"(?i)(?:\b(?:v|ver|version|release|build|firmware|section)\W{0,3}|[=~]=)$"
_CARD_WORD = r"(?i)\b(?:cards?|cc|visa|mastercard|amex|maestro|credit|debit)\b\D*$"
# Visa, Mastercard, Discover, JCB and UnionPay have 16 digits, and American Express has 15.
_MAJOR_CARD = r"(?:4\d|5[1-5]|2[2-7]|6[0245]|35)\d{14}|3[47]\d{13}"
_PHONE_WORD = (
    r"(?i)\b(?:(?:tele|cell)?phones?|t[eé]l(?:[eé]fono?|éphone)?|mob(?:ile?)?|cell|fax|call|ring"
    r"|dial|sms|whatsapp|landline|(?:text|reach|contact) (?:me|us|him|her)|(?:my|his|her) number"
    r"|contact(?= ?(?:number|no|:)))\b"
)
_PREPOSITION = r"(?i)\b(?:at|on|to|from) $"
_AMERICAN_PHONE = r"(?:(?:00)?1[ .\-])?(?:\(\d{3}\) ?|\d{3}[.\-])\d{3}[ .\-]\d{4}"
_EXTENSION = r"(?: ?(?i:x|ext\.?) ?\d{1,5})"
# A date, a range of years, a decimal fraction, a round sum, an American postcode or a version.
_OTHER_NUMBER = (
    r"^(?:(?:19|20)\d\d([.\-/ ])\d\d?\1\d\d?|\d\d?([.\-/ ])\d\d?\2(?:19|20)\d\d)(?: |$)"
    r"|^(?:(?:1\d|20)\d\d[ \-/]?){2,}$|^\+?\d+\.\d+$|^[1-9]\d{0,2}(?:[ .]\d{3})*[ .]000$"
    r"|^[1-9]\d{4}-\d{4}$|^\d.*\.\d\b"
)
# Some region would take nearly any number, so one with no country code is tried only in these.
_REGIONS = (
    *("US", "GB", "DE", "FR", "ES", "IT", "NL", "BE", "CH", "SE", "PL", "RU", "TR"),
    *("IN", "CN", "JP", "KR", "ID", "AU", "BR", "MX", "ZA", "NG"),
)
# python-stdnum's name for each id whose shape tells it from other numbers, and that shape.
_NATIONAL_IDS = {
    "us.ssn": r"\d{3}-\d\d-\d{4}",
    "us.itin": r"9\d\d-\d\d-\d{4}",
    "ca.sin": r"\d{3}-\d{3}-\d{3}",
    "br.cpf": r"\d{3}\.\d{3}\.\d{3}-\d\d",
    "mx.curp": r"[A-Z]{4}\d{6}[A-Z]{6}\w\d",
    "es.dni": r"\d{8}-?[A-Z]",
    "es.nie": r"[XYZ]-?\d{7}-?[A-Z]",
    "fr.nir": r"[12] ?\d\d ?\d\d ?\d[\dAB] ?\d{3} ?\d{3} ?\d\d",
    "it.codicefiscale": r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]",
    "ch.ssn": r"756\.\d{4}\.\d{4}\.\d\d",
    "se.personnummer": r"(?:19|20)?\d{6}-\d{4}",
    "fi.hetu": r"\d{6}[A\-]\d{3}[\dA-Y]",
    "in_.aadhaar": r"\d{4} \d{4} \d{4}",
    "in_.pan": r"[A-Z]{5}\d{4}[A-Z]",
    "cn.ric": r"\d{17}[\dX]",
    "kr.rrn": r"\d{6}-\d{7}",
}
_BRITISH_INSURANCE_NUMBER = r"[A-CEGHJ-TW-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]"
_NAMED_ID = (
    r"(?i:\b(?:ssn|social security|national (?:id|insurance)|passport|driv\S{2,5} licen[cs]e|nhs"
    rf"|tax (?:id|number)|id card|bsn|pesel|cpf|dni|aadhaar){_THEN_ITS_NUMBER})"
    r"(?P<value>[A-Z]{0,3}\d(?:[ .\-]?[\dA-Z]){5,17})\b"
)
# A decorator, a package's scope, a time, a call to all and a company's help desk are no person.
_NOBODY = r"(?:here|all|everyone|channel|param|returns?|throws|media|import)"
_HANDLE = (
    rf"(?<![{SPACED_LETTER}_@\\])@(?!\d{{1,4}}(?i:[ap]m|[hkx])?\b|{_NOBODY}\b)"
    r"\w++(?:[.\-]\w++){0,3}+(?<!(?i:support|help|cares?|services?))"
    r"(?!\(|(?<!/@[\w.\-]{1,40})/\w|\s+(?:def|class|public|private|protected)\s+\w+[\w ]*[(:{])"
)
_PROFILE = (
    r"(?:\b(?:(?:twitter|x|instagram|facebook)\.com|linkedin\.com/in|t\.me)/|(?<![\w.])/?u/)"
    r"(?P<value>[\w\-]{3,}+(?:\.\w+)*)"
)
_SECRET_NAME = r"(?i:passw(?:or)?d|pwd|secret|token|(?:api|access|private)[_\-]?key)"
_SECRETS = (
    r"://(?P<value>[^\s/:@]{0,99}+:[^\s/]{1,200}|[\w\-]{20,200})@",
    rf"[?&;#](?:[\w\-]{{0,30}}(?:{_SECRET_NAME}|(?i:signature|session_?(?:id)?))|key|sig|auth|pass)"
    r"""=(?P<value>[^\s&#"'<>]*[^\s&#"'<>.,;)])""",
    r"(?:/(?i:reset|verify|confirm|activate|invite|token)[\w\-]{0,20}/|[?&]code=)"
    r"(?P<value>[\w\-]{16,})",
    # Outside a link the value must not be a plain word, as it is in `password: forgotten`.
    rf"""{_SECRET_NAME}["']?(?: ?[:=]| is) ?["']?(?=[^\s"']{{0,40}}[\d!@#$%*_]\S|\S{{5,40}}\d)"""
    r"""(?P<value>[^\s"'&]{5,}[^\s"'&.,;)])""",
    r"\bBearer (?P<value>[\w.~+/=\-]{15,}[\w=])",
    r"(?<![\w\-])(?P<value>eyJ[\w\-]{8,}+\.[\w\-]{8,}+\.[\w\-]*)",
)
_NAME = r"\p{Lu}[\p{L}'\-]{0,30}+"
_HOUSE = r"\d{1,5}[A-Za-z]?\b"
_STREETS = (
    rf"{_HOUSE},? (?:(?:{_NAME}\.?|\d{{1,3}}(?:st|nd|rd|th)) ){{1,3}}(?:Street|St|Road|Rd|Ave"
    r"|Avenue|Lane|Ln|Drive|Boulevard|Blvd|Court|Place|Square|Terrace|Crescent|Close|Way|Parkway)\b",
    rf"{_HOUSE},? (?i:rue|avenue|boulevard|chemin|quai)(?: \p{{Ll}}{{1,3}}){{0,2}}"
    rf"(?: (?:[dl]')?{_NAME}){{1,3}}",
    r"(?:Rua|Via|Viale|Piazza|Corso|Calle|Avenida|Avda\.|Paseo|Plaza|ul\.)"
    rf"(?: (?:{_NAME}|d\p{{Ll}}{{1,4}}|la)){{1,4}},? {_HOUSE}",
    r"(?:\p{Lu}[\p{L}\-]{1,30} ?)(?i:stra(?:ss|ß)e|str\.|gasse|weg|platz|allee|straat|laan|gracht"
    rf"|gatan|vägen|gade|vej|veien|katu) {_HOUSE}",
    r"(?i:apt\.?|apartment|suite|p\.? ?o\.? box) #?\d{1,5}[A-Z]?\b",
)

_DIGIT, _AT, _SIGN = _NEEDS = r"\d", r"@|%40|&#64;|[\[(]at[\])]", r"[/=:]|Bearer|eyJ|[dnty] is "
# Of two rules that match the same characters, the earlier one names the type.
_RULES = (
    *(_Rule("SECRET", _SIGN, pattern) for pattern in _SECRETS),
    _Rule("EMAIL", _AT, _email(SPACED_LETTER)),
    _Rule("EMAIL", _AT, _email(rf"[\p{{L}}--{SPACED_LETTER}]")),
    _Rule("HANDLE", _AT, _HANDLE),
    _Rule("HANDLE", _SIGN, _PROFILE),
    _Rule(
        "IBAN",
        _DIGIT,
        rf"(?i){_START}[a-z]{{2}}\d\d(?:[ \-]?[a-z\d]{{4}}){{2,7}}(?:[ \-]?[a-z\d]{{1,3}})?",
        lambda value, _: iban.is_valid(value, check_country=False),
    ),
    _Rule("NATIONAL_ID", _DIGIT, _NAMED_ID),
    _Rule("NATIONAL_ID", _DIGIT, rf"{_START}{_BRITISH_INSURANCE_NUMBER}{_END}"),
    _Rule(
        "CARD",
        _DIGIT,
        rf"{_START}(?:\d{{12,19}}|\d{{4}}(?:(?:[.\-\n]|  ?)\d{{3,6}}){{2,4}})"
        r"(?![\da-fA-F]|-\w{4})",
        _is_card,
    ),
    _Rule(
        "NATIONAL_ID",
        _DIGIT,
        rf"(?=[\dA-Z]){_START}(?:{'|'.join(_NATIONAL_IDS.values())}){_END}",
        _is_national_id,
    ),
    _Rule("IP", _DIGIT, r"(?<![\da-zA-Z.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)", _is_ip_address),
    _Rule(
        "IP",
        _SIGN,
        r"(?<![\da-zA-Z])(?:[\da-fA-F]{0,4}:){2,7}(?:[\da-fA-F]{1,4}|(?<=::))(?![\da-zA-Z])",
        _is_ip_address,
    ),
    _Rule(
        "PHONE",
        _DIGIT,
        rf"(?=[+(\d]){_START}(?<!\p{{Sc}} ?|\d[:\-])(?:\+ ?)?(?:\(\+?\d{{1,5}}\)|\d{{1,15}}+)"
        rf"(?:[ .\-]?\(\d{{1,4}}\)|(?:[ .\-]|(?<=\))|(?<=\b0\d{{2,4}})/)\d{{1,12}}+){{0,7}}"
        rf"{_EXTENSION}?{_END}(?! ?[%\p{{Sc}}](?!\d))",
        _is_phone,
    ),
    *(_Rule("ADDRESS", _DIGIT, rf"\b{pattern}") for pattern in _STREETS),
)
IDENTIFIER_TYPES = tuple(sorted({rule.type for rule in _RULES}))

# In the syntax of RE2, which Arrow uses.
_TELLING_TOKEN = "|".join(
    [
        r".[@\x{ff20}]|[@\x{ff20}].|%40",  # An e-mail address or a handle.
        r"://|^www\.|[/\\].*[/\\]|[?&]\w+=",  # A link or a path.
        r"^\PL*(\p{Nd}\PL*){3}$",  # A number, or one group of it.
        r"(\p{Nd}.*){5}",  # An account, or an id that has letters too.
        r"^[[:xdigit:]]*(:[[:xdigit:]]*){2}",  # An IPv6 address.
        r"^\S*\p{Nd}\pL+\p{Nd}\S{10}",  # A key.
    ]
)
