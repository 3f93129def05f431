"""The pattern that a handle or a code shares with others of its kind."""

import re

from dat_spark.corpus.text.labels import OUTSIDE

_CODE = re.compile(r"([@#]|[A-Za-z]+[-_]?)\d{3,}")
_HANDLE = r"@\w+"


def pattern_for(phrase: tuple[str, ...], suggested: str) -> str | None:
    """A handle that is taken for a name may be a person's or a company's, so it has none."""
    if len(phrase) > 1:
        return None
    if code := _CODE.fullmatch(phrase[0]):
        return rf"\b{code[1]}\d+" if code[1][0].isalpha() else rf"{code[1]}\d+"
    return rf"\B{_HANDLE}" if suggested == OUTSIDE and re.fullmatch(_HANDLE, phrase[0]) else None
