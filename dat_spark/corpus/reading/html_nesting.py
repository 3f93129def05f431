"""Refuse HTML before it is parsed, if its cost would grow as the square of its size."""

import re
from collections import Counter, defaultdict

from dat_spark.corpus.reading.records import BadRecordError

# Browsers stop nesting at 512. Each item of a list is indented by its depth.
_DEEPEST, _DEEPEST_LIST = 1_000, 100
# A parser copies each distinct formatting element that is left open into every later block.
_FORMATTING = {
    *("b", "big", "code", "em", "font", "i", "nobr"),
    *("s", "small", "strike", "strong", "tt", "u"),
}
_MOST_COPIES = 1_000_000
# These have no content, or end where the next one starts.
_NEVER_NESTED = {
    *("area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param"),
    *("source", "track", "wbr", "a", "p", "li", "dd", "dt", "tr", "td", "th", "tbody", "option"),
}
_TAG = re.compile(r"<(/?)([a-z][^\s/<>]*+)([^<>]*+)")


def require_shallow(html: str) -> None:
    html = html.lower()
    if html.count("<") > _DEEPEST or html.count("<ul") + html.count("<ol") > _DEEPEST_LIST:
        tags = _TAG.findall(html)
        _require_few_open(tags)
        _require_few_copies(tags)


def _require_few_open(tags: list[tuple[str, str, str]]) -> None:
    stack, counts = list[str](), Counter[str]()
    for closes, name, rest in tags:
        if name in _NEVER_NESTED or (rest.endswith("/") and counts["svg"]):
            continue
        if closes:
            while counts[name]:
                counts[closed := stack.pop()] -= 1
                if closed == name:
                    break
            continue
        stack.append(name)
        counts[name] += 1
        if len(stack) > _DEEPEST:
            raise BadRecordError(f"its HTML is nested over {_DEEPEST:,} deep")
        if name in ("ul", "ol") and counts["ul"] + counts["ol"] > _DEEPEST_LIST:
            raise BadRecordError(f"its HTML has lists nested over {_DEEPEST_LIST} deep")


def _require_few_copies(tags: list[tuple[str, str, str]]) -> None:
    left_open, distinct, copies = defaultdict[str, dict[str, None]](dict), 0, 0
    for closes, name, rest in tags:
        if name not in _FORMATTING:
            copies += distinct
        elif not closes and rest not in left_open[name]:
            left_open[name][rest], distinct = None, distinct + 1
        elif closes and left_open[name]:
            left_open[name].popitem()
            distinct -= 1
    if copies > _MOST_COPIES:
        raise BadRecordError("its HTML has unclosed formatting nested over too many blocks")
