"""The registry of rescorers. Each is a folder here that declares a `RESCORER`.

To add one, declare a `RescorerKind` in a new folder's `__init__.py`, and put the folder's name into
`_FOLDERS` at its place in the order. It is then saved, loaded, streamed and served.
tests/adaptation/toys/months/ is a whole example.
"""

from importlib import import_module

from dat_spark.adaptation.rescorer import RescorerKind

# They run in this order: what was learned, and then what the user has stated.
_FOLDERS = [
    "edges",
    "units",
    "stacking",
    "pooled",
    "plausibility",
    "ensemble",
    "labelled",
    "student",
    "rules",
    "patterns",
    "review",
]

RESCORERS: list[RescorerKind] = [import_module(f"{__name__}.{name}").RESCORER for name in _FOLDERS]
