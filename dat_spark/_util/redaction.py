"""Keep credentials out of messages, summaries and tracked runs."""

import os
import re

HIDDEN = "***"

_SECRET_NAME = (
    r"secret|passw(?:or)?d|token(?![a-z])|credential|signature|\bsig\b|jaas"
    r"|(?:access|api|account)[._-]?key"
)
_IN_URI = re.compile(r"(?<=://)[^\s/?#]*(?=@)|(?<=://)[^\s/:@]+:[^\s@]+(?=@)")
_ASSIGNED = re.compile(rf"((?:{_SECRET_NAME})[\w.-]{{0,40}}=)(\"[^\"]*\"|'[^']*'|[^\s&;,]+)", re.I)
# Shorter values, such as "1", would blot out innocent text.
_SHORTEST_SECRET = 8


def is_secret(name: str) -> bool:
    return re.search(_SECRET_NAME, name, re.IGNORECASE) is not None


def redacted(text: str) -> str:
    """The text without URIs' user parts, `password=...` and the like, or secret variables."""
    for name, value in os.environ.items():
        if len(value) >= _SHORTEST_SECRET and is_secret(name):
            text = text.replace(value, HIDDEN)
    return _ASSIGNED.sub(rf"\1{HIDDEN}", _IN_URI.sub(HIDDEN, text))
