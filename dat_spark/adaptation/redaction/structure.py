"""Names that a text's layout shows: mail headers, greetings, signatures, speakers, home folders.

A frozen model that learned from news has seen none of these, and the name in one has no sentence
around it.
"""

from collections.abc import Iterator

import regex

from dat_spark.adaptation.redaction.wording import PARTICLE, ROLE, TITLE, is_ordinary
from dat_spark.corpus.text.identifiers import heading_words

_WORD = r"\p{Lu}[\p{L}\p{M}'\u2019-]{0,30}+(?<!['\u2019]s)"
_NAME = (
    rf"(?:{TITLE}\.? )?+(?P<name>(?:\p{{Lu}}\. ?){{0,4}}{_WORD}"
    rf"(?:(?:(?<=\b.)\.)? (?:{PARTICLE} )*{_WORD}){{0,3}})"
)
_ANY_CASE = (
    r"(?P<name>\p{L}[\p{L}\p{M}'\u2019.-]{0,30}+(?:,? \p{L}[\p{L}\p{M}'\u2019.-]{0,30}+){0,3})"
)
_ADDRESS = r"""["']? ?[<\[(](?:mailto:)?[^\s<>@]{1,64}@"""
_LINE = r"(?m)^[> \t]{0,12}"
_HEADER = r"(?i:from|to|cc|bcc|reply-to|sender|attendees|participants):"
_CLOSING = (
    r"(?i:regards|sincerely|faithfully|cheers|thanks|thank you|thx|best|wishes|yours|love|truly"
    r"|grüßen?|cordialement|saludos|groeten?)"
)
_NAME_FIELD = (
    r"(?i:(?:first|last|full|given|family|middle|sur|nick|display|user|customer|client|contact"
    r"|patient)[ _]?name)"
)
_PERSON_FIELD = (
    rf"(?i:{_NAME_FIELD}|(?<![\p{{L}}_][ _]?)name|customer|client|patient|author|sender|recipient"
    r"|assignee|requester|reporter|owner|agent|employee|contact|(?:created|signed)[ _]by"
    r"|assigned[ _]to)"
)
_SIGNED = rf"(?m)\b{_CLOSING}[,!.]?[ \t]*+(?:\r?\n[> \t]*+){{1,3}}"
_GREETING = r"\b(?i:dear|hi|hello|hey|hallo|bonjour|hola|lieber?|good (?:morning|afternoon))"

# Here even an ordinary word is a name, as in `Dear Hope,`.
_SURE = [
    rf"\b{TITLE}\.? (?:{PARTICLE} ){{0,2}}{_NAME}",
    rf"{_GREETING} {_NAME}(?: (?:and|&) {_NAME})?(?=[,!:\r\n])",
    rf"{_SIGNED}{_NAME}[ \t]*\r?$",
    rf"""(?:\b{_HEADER}|>[,;])\s{{0,9}}["']?{_ANY_CASE}{_ADDRESS}""",
    rf"""\d:\d\d(?: ?[AP]M)?+,? ["']?{_ANY_CASE}{_ADDRESS}""",
    r"(?:(?<![\w.])/(?:home|Users)/|:\\{1,2}Users\\{1,2})(?P<name>\p{L}[\w.-]*+(?: \w+(?=\\))?)",
    rf"^{_NAME_FIELD}: {_ANY_CASE}$",
]
# Here stands a label as often as a name, as in `Status: open`.
_LIKELY = [
    rf"^{_PERSON_FIELD}: {_ANY_CASE}$",
    rf"{_SIGNED}(?:{_NAME} ?[,|(]|(?P<name>\p{{Ll}}+)\r?$)",
    rf"(?:{_GREETING}|\b(?i:thanks|thank you|regards|cheers|sincerely)),? {_NAME}",
    rf"\b(?i:my|his|her) (?:\w+ )?name is (?:{_NAME}|(?P<name>\p{{Ll}}+))",
    rf"(?m)(?:^|[.!?] )(?:--?|[~^\u2013\u2014]) ?{_NAME}[ \t]*\r?$",
    rf"{_LINE}{_HEADER}(?:[ \t,;\"']++{_NAME}){{1,50}}",
    rf"{_LINE}[\[(]?[\d/.,: -]{{0,14}}\d:\d\d(?::\d\d)?(?: ?[AP]M)?[\])]?[ -]++"
    rf"(?:{_NAME}:|<(?P<name>\w+)>)",
    rf"{_LINE}{_NAME} [\[(]\d\d?:\d\d",
    rf"(?<!\w){_NAME}(?: wrote:| <[^\s<>@]{{1,64}}@)",
    rf"""(?<![\p{{L}}]){_PERSON_FIELD}["']?[ \t]*[:=][ \t]*["']?{_NAME}""",
    r"(?<![\p{LC}.-])(?P<name>\p{LC}{3,30}+[._]\p{LC}{3,30}+)\d{0,4}@\w",
]
_RULES = [(regex.compile(pattern), pattern in _SURE) for pattern in _SURE + _LIKELY]
_SPEAKER = regex.compile(rf"{_LINE}{_NAME}: ")


def structural_names(text: str, heading: str = "") -> Iterator[tuple[int, int]]:
    """The start and end of each name. A column's `heading` counts as a label before the text."""
    opening = heading_words(heading)
    text, found = opening + text, list[tuple[tuple[int, int], bool]]()
    for pattern, is_sure in _RULES:
        found += [(edges, is_sure) for m in pattern.finditer(text) for edges in m.spans("name")]
    # With no time beside it, a label is a speaker only in a dialogue, where someone speaks again.
    turns = list(_SPEAKER.finditer(text, len(opening)))
    if len({turn["name"] for turn in turns}) < len(turns) or any(
        ROLE.fullmatch(turn["name"]) and turn["name"] != "Subject" for turn in turns
    ):
        found += [(turn.span("name"), False) for turn in turns]
    for (start, end), is_sure in found:
        words = regex.findall(r"\p{L}+", name := text[start:end])
        is_name = is_sure or not all(map(is_ordinary, words))
        if is_name and start >= len(opening) and not ROLE.search(name.replace("_", " ")):
            yield start - len(opening), end - len(opening)
