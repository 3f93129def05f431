"""When two spellings are one name."""

import re
import unicodedata
from difflib import SequenceMatcher
from functools import lru_cache

_LONGEST = 200
# The articles of English, and the definite ones of German, Dutch, French, Spanish and Italian.
_ARTICLES = "the|an?|de[rnms]?|die|das|het|les?|las?|el|los|il"
_ARTICLE = re.compile(rf"(?i)(({_ARTICLES}) |l ?['\u2019] ?)(?=\w)")
# A possessive, or a bracket that opens nothing.
_ENDING = re.compile(r"(?i)(?<=\S) ?(['\u2019]( ?s)?|\()$")
# A frozen model may take the acronym into the name, with or without its closing bracket.
_BRACKETED = re.compile(r"(.+?)\s*\(\s*([^\s()]+)\s*\)?")
_ACCENTS = re.compile("(?<=[a-z])[\u0300-\u036f]+")
# These signs tell C++ from C, and 1.5 from 15.
_MEANT_SIGNS = re.compile(r"(?<=\w)[+#]+(?!\w)|(?<=\d)\.(?=\d)")
_LONGEST_ACRONYM = 10
_LEAST_LIKENESS = 0.7


@lru_cache(maxsize=1 << 16)
def plain(written: str) -> tuple[str, str]:
    """A name without its possessive or a lower-case article, and any acronym that it ends with."""
    name, acronym = _ENDING.sub("", " ".join(written[:_LONGEST].split())), ""
    if (parts := _BRACKETED.fullmatch(name)) and abbreviates(parts[2], parts[1]):
        name, acronym = parts.groups()
    return _without_article(name) if name[:1].islower() else name, acronym


@lru_cache(maxsize=1 << 16)
def key_of(name: str) -> str:
    """The same whatever the case, accents, article, spaces and punctuation."""
    text = _ACCENTS.sub("", unicodedata.normalize("NFKD", _without_article(name).casefold()))
    meant = {place for match in _MEANT_SIGNS.finditer(text) for place in range(*match.span())}
    kept = (c for i, c in enumerate(text) if i in meant or unicodedata.category(c)[0] in "LMN")
    return unicodedata.normalize("NFC", "".join(kept)) or name or "?"


def is_acronym(word: str) -> bool:
    word = _without_article(word)
    return len(word) <= _LONGEST_ACRONYM and " " not in word and sum(map(str.isupper, word)) > 1


def abbreviates(word: str, name: str) -> bool:
    """Whether the word is an acronym whose letters the name has in order, from its first on."""
    if not is_acronym(word):
        return False
    short, long = key_of(word), key_of(name)
    letters = iter(long)
    return 2 * len(short) < len(long) and short[0] == long[0] and all(c in letters for c in short)


@lru_cache(maxsize=1 << 16)
def initials(name: str) -> str:
    """The key of the acronym of a name's capitalised words."""
    return key_of("".join(word[0] for word in _without_article(name).split() if word[0].isupper()))


def is_repair(rewritten: str, name: str) -> bool:
    """A repair mends a few letters, where a stand-in is another name."""
    return SequenceMatcher(None, key_of(rewritten), key_of(name)).ratio() >= _LEAST_LIKENESS


def _without_article(name: str) -> str:
    return name[article.end() :] if (article := _ARTICLE.match(name)) else name
