"""The score that an entity needs, where the user has chosen it."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from dat_spark.corpus.text.labels import usual_type
from dat_spark.errors import ConfigError
from dat_spark.frozen.protocol import MIN_PROBABILITY

# A number for all types, a mapping by type, or entries such as "0.6" and "PERSON=0.2".
Threshold = float | Mapping[str, float] | Sequence[str] | str | None

_ALL_TYPES = "*"
# The comma of `0,1` separates nothing, so that it is refused, and not read as 0 and then 1.
_SEPARATOR = re.compile(r",(?!\d+(?:,|$))")


@dataclass(frozen=True)
class Thresholds:
    by_type: Mapping[str, float]

    @classmethod
    def of(cls, given: Threshold) -> Self:
        pairs: list[tuple[str, float | str]]
        if isinstance(given, Mapping):
            pairs = list(given.items())
        elif isinstance(given, str | Sequence):
            texts = [given] if isinstance(given, str) else map(str, given)
            entries = [entry for text in texts for entry in _SEPARATOR.split(text)]
            parts = (entry.rpartition("=") for entry in entries if entry.strip())
            pairs = [(kind.strip() or _ALL_TYPES, value) for kind, _, value in parts]
        else:
            pairs = [] if given is None else [(_ALL_TYPES, given)]
        return cls({kind: _checked(value) for kind, value in pairs})

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        return cls(dict(zip(*table.to_pydict().values(), strict=True)))

    def to_table(self) -> pa.Table:
        return pa.table({"type": list(self.by_type), "threshold": list(self.by_type.values())})

    @property
    def types(self) -> list[str]:
        return [kind for kind in self.by_type if kind != _ALL_TYPES]

    def of_type(self, kind: str) -> float | None:
        return self.by_type.get(meant_by(kind, self.types) or _ALL_TYPES)


def meant_by(kind: str, names: Collection[str]) -> str | None:
    """The user's name for this type: its own in any letter case, or else PERSON for PER."""
    same = (name for name in names if name.lower() == kind.lower())
    alike = (name for name in names if usual_type(name) == usual_type(kind))
    return next(same, None) or next(alike, None)


def require_known(names: Collection[str], known: Collection[str] | None, flag: str) -> None:
    """Refuse a type that the model never gives, since a misspelt one would do nothing."""
    if known is None:
        return
    for name in names:
        if not any(meant_by(kind, [name]) for kind in known):
            listed = ", ".join(sorted(known))
            raise ConfigError(f"{flag} names {name}, and the model gives only {listed}")


def _checked(value: float | str) -> float:
    try:
        if 0 <= float(value) <= 1:
            return max(float(value), MIN_PROBABILITY)
    except (TypeError, ValueError):
        pass
    raise ConfigError(f"--threshold takes numbers from 0 to 1, as in PERSON=0.2, not {value!r}")
