"""Filter records by the language that they state."""

from functools import lru_cache

import langcodes


def is_wanted(stated: object, wanted: tuple[str, ...]) -> bool:
    """A record that states no language is kept. Of several, the first is the main one."""
    if not wanted or not stated or not isinstance(stated, str):
        return True
    return _language(stated.split(",")[0]) in map(_language, wanted)


@lru_cache(maxsize=1024)
def _language(tag: str) -> str | None:
    """The same code for `en`, `eng` and `en-GB`."""
    try:
        return langcodes.Language.get(tag.strip()).language
    except ValueError:
        return tag.strip().lower()
