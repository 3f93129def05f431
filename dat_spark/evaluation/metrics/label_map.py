"""Which types are scored, and under what names."""

import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from dat_spark.corpus.text.labels import OUTSIDE, parse_label, unnamed
from dat_spark.errors import ConfigError, DatSparkWarning, InputError

# As a mapping, or as entries such as "PERSON=PER", of which one string may hold several.
Renames = Mapping[str, str] | Sequence[str] | str | None
Types = Sequence[str] | str | None

_TYPES_SHOWN = 20


@dataclass(frozen=True)
class LabelMap:
    """For the gold and the tagger alike, in any letter case. `renames` has lower-case keys."""

    renames: Mapping[str, str] = field(default_factory=dict)
    types: tuple[str, ...] = ()

    @classmethod
    def of(cls, renames: Renames = None, types: Types = None) -> Self:
        if isinstance(renames, Mapping):
            pairs = [(str(old), new) for old, new in renames.items()]
        else:
            pairs = [(old, new) for old, _, new in (e.partition("=") for e in _entries(renames))]
        found: dict[str, str] = {}
        for old, new in ((old.strip(), new.strip()) for old, new in pairs):
            if not old or not new:
                raise ConfigError(f"--label-map takes entries such as PERSON=PER, not {old!r}")
            if found.setdefault(old.lower(), new) != new:
                raise ConfigError(f"--label-map gives {old} two names")
        return cls(found, tuple(_entries(types)))

    def renamed(self, name: str) -> str:
        """Of a type, or of a whole label such as `LABEL_1`."""
        return self.renames.get(name.lower(), name)

    def labels(self, sentences: Sequence[Sequence[str]]) -> Sequence[Sequence[str]]:
        """With whole labels renamed. A bare label is a type too, and waits for its span."""
        whole = {
            old: new
            for old, new in self.renames.items()
            if unnamed([old]) or old == "0" or not parse_label(old).is_bare
        }
        if not whole:
            return sentences
        return [[whole.get(label.lower(), label) for label in labels] for labels in sentences]

    def scored_types(self, gold: Collection[str]) -> dict[str, str]:
        """The gold's spelling of each, by its lower case."""
        spellings = {kind.lower(): kind for kind in sorted(gold, reverse=True) if kind != OUTSIDE}
        if missing := [kind for kind in self.types if kind.lower() not in spellings]:
            raise ConfigError(f"--types names {missing[0]}, but the gold has {_listed(gold)}")
        wanted = {kind.lower() for kind in self.types} or spellings
        return {key: kind for key, kind in spellings.items() if key in wanted}


def check_types(gold: Collection[str], predicted: Counter[str], scored: Collection[str]) -> None:
    """Refuse a score that would only measure how the two sets are named."""
    theirs, ours = ({kind.lower() for kind in kinds} for kinds in (gold, predicted))
    remedy = "give the names that mean the same with --label-map, as in PERSON=PER"
    if numbers := unnamed(gold) or unnamed(predicted):
        remedy = (
            f"labels such as {numbers[0]} are numbers with no known meaning: name the gold's with "
            "--label-names, or either side's with --label-map, as in LABEL_1=B-PER"
        )
    if theirs and ours and not theirs & ours:
        raise InputError(
            f"the gold and the tagger share no type: the gold has {_listed(gold)}, and the tagger "
            f"gives {_listed(predicted)}; {remedy}"
        )
    missed = [kind for kind in scored if kind.lower() not in ours]
    others = [kind for kind, _ in predicted.most_common() if kind.lower() not in theirs]
    if numbers:
        warnings.warn(
            f"this is the accuracy of plain tags; {remedy}", DatSparkWarning, stacklevel=2
        )
    elif missed and others:
        message = (
            f"the tagger never gives {_listed(missed)}, and the gold never has {_listed(others)}; "
            f"{remedy}"
        )
        warnings.warn(message, DatSparkWarning, stacklevel=2)


def _entries(given: Sequence[str] | str | None) -> list[str]:
    parts = [given] if isinstance(given, str) else given or []
    return [entry.strip() for part in parts for entry in part.split(",") if entry.strip()]


def _listed(kinds: Iterable[str]) -> str:
    names = sorted(kind or "spans with no type" for kind in kinds)
    return ", ".join(names[:_TYPES_SHOWN]) + " and more" * (len(names) > _TYPES_SHOWN)
