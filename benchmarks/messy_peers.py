"""What a user would put in front of the frozen model instead. Each keeps one word for a token."""

from functools import cache
from importlib.resources import files

import ftfy
from symspellpy import SymSpell, Verbosity
from truecase import get_truecaser


def fixed_text(words: list[str]) -> list[str]:
    return [ftfy.fix_text(word) or word for word in words]


def truecased(words: list[str]) -> list[str]:
    return get_truecaser().get_true_case_from_tokens([word.lower() for word in words])


def spell_checked(words: list[str]) -> list[str]:
    return [_corrected(word) if word.isalpha() and len(word) > 3 else word for word in words]


def truecased_if_caseless(words: list[str]) -> list[str]:
    text = "".join(words)
    return truecased(words) if text.islower() or text.isupper() else words


PEERS = {
    "ftfy": fixed_text,
    "symspellpy, one edit": spell_checked,
    "truecase": truecased,
    "truecase, only on sentences in one case": truecased_if_caseless,
    "all three, truecase only on sentences in one case": lambda words: truecased_if_caseless(
        spell_checked(fixed_text(words))
    ),
}


@cache
def _corrected(word: str) -> str:
    options = {"include_unknown": True, "transfer_casing": True}
    return _dictionary().lookup(word, Verbosity.TOP, **options)[0].term


@cache
def _dictionary() -> SymSpell:
    dictionary = SymSpell(max_dictionary_edit_distance=1)
    dictionary.load_dictionary(
        str(files("symspellpy") / "frequency_dictionary_en_82_765.txt"), 0, 1
    )
    return dictionary
