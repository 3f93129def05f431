"""Find patterns in documents, with RE2, which never backtracks."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools
from dat_spark.adaptation.views import covered
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.labels import Span, disjoint
from dat_spark.errors import InputError

HIDE = "hide"
# A model's table named `patterns`. Where two match the same text, the earlier row holds.
PATTERNS = pa.schema({"pattern": pa.string(), "is_phrase": pa.bool_(), "type": pa.string()})

# One search is linear, but finding all matches is not, so each looks at this much text at most.
_PIECE_CHARACTERS = 5_000
_MOST_SET_BYTES = 1 << 29
_CLASS_OR_ESCAPE = re.compile(r"\[\^?\]?(?:\[:\w+:\]|\\.|[^]\\])*\]|\\.", re.DOTALL)
# The underscore is at neither end, where a hyphen beside it in brackets would make a range.
_IN_ANY_SCRIPT = {r"\w": r"\pL_\pM\pN", r"\d": r"\p{Nd}", r"\s": r"\s\pZ"}


class Matcher:
    def __init__(self, patterns: pa.Table) -> None:
        import re2

        rows = patterns.to_pylist()
        self._patterns = [
            (compiled(r["pattern"], r["is_phrase"]), r["is_phrase"], r["type"]) for r in rows
        ]
        # One pass over a text tells which patterns it has, so a long list costs little more.
        options = re2.Options()
        options.max_mem = _MOST_SET_BYTES
        self._set = re2.Set.SearchSet(options)
        for pattern, _, _ in self._patterns:
            self._set.Add(pattern.pattern)
        try:
            self._set.Compile()
        except re2.error:
            raise InputError(f"{len(rows):,} patterns are too many for one model") from None

    def matches(self, documents: Documents) -> list[Span]:
        """They don't overlap, and have no white space at their edges. A phrase is whole tokens."""
        edges, found = {*documents.starts.tolist(), *documents.ends.tolist()}, []
        for origin, text in _pieces(documents):
            for row in sorted(self._set.Match(text) or ()):
                pattern, is_phrase, kind = self._patterns[row]
                for match in pattern.finditer(text):
                    start = origin + match.end() - len(match[0].lstrip())
                    end = start + len(match[0].strip())
                    if start < end and (not is_phrase or {start, end} <= edges):
                        found.append(Span(start, end, kind))
        firsts, stops = documents.token_ranges(found)
        return disjoint(
            [s for s, is_filled in zip(found, firsts < stops, strict=True) if is_filled]
        )

    def hidden_tokens(self, documents: Documents) -> Bools:
        hidden = [span for span in self.matches(documents) if span.type == HIDE]
        return covered(*documents.token_ranges(hidden), len(documents.starts))


def compiled(pattern: str, is_phrase: bool) -> Any:
    """Raises `re2.error`. A phrase matches in any letter case, and across any white space."""
    import re2

    if is_phrase:
        pattern = "(?i)" + r"\s+".join(map(re2.escape, pattern.split()))
    options = re2.Options()
    options.log_errors = False
    return re2.compile(_CLASS_OR_ESCAPE.sub(_widened, pattern), options)


def _widened(found: re.Match[str]) -> str:
    """RE2's classes hold only ASCII, and users expect those of Python."""
    if (part := found[0]).startswith("["):
        return re.sub(r"\\.", lambda escape: _IN_ANY_SCRIPT.get(escape[0], escape[0]), part)
    if part.lower() in _IN_ANY_SCRIPT:
        return f"[{'^' * part.isupper()}{_IN_ANY_SCRIPT[part.lower()]}]"
    return part


def _pieces(documents: Documents) -> Iterator[tuple[int, str]]:
    """Whole documents, or for a long one as many whole sentences as fit, and where each starts."""
    bounds, origins = documents.bounds.tolist(), documents.origins
    for start, last in pairwise(bounds):
        while start < last:
            end = min(start + _PIECE_CHARACTERS, last)
            sentence = int(origins[max(np.searchsorted(origins, end, side="right") - 1, 0)])
            end = sentence if start < sentence and end < last else end
            yield start, documents.text[start:end]
            start = end
