"""What a model remembers of a frozen model that it was learned with."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from dat_spark.errors import ConfigError
from dat_spark.frozen.adapter import Adapter, short_name


@dataclass(frozen=True)
class Description:
    """What the frozen model does not state is None."""

    identity: str | None = None
    labels: list[str] | None = None
    name: str = field(default="", compare=False)
    # Opens it again. It is None for code, which only the user may name.
    spec: str | None = field(default=None, compare=False)

    @classmethod
    def of_each(cls, tagger: Adapter) -> tuple[Self, ...]:
        return tuple(
            cls(own.identity, None if own.labels is None else list(own.labels), name, own.spec)
            for name, own in tagger.members.items()
        )


def source_of_vectors(described: Description, tagger: Adapter) -> Adapter:
    """The encoder or frozen model whose vectors a model learned from. No other's would fit."""
    for source in (*tagger.encoders, *tagger.members.values()):
        if source.identity == described.identity and source.has_vectors:
            return source
    given = " and ".join(short_name(encoder.name) for encoder in tagger.encoders)
    raise ConfigError(
        f"the model learned its labels from the vectors of {described.name}, and "
        f"{given or short_name(tagger.name)} does not give those; give that one, or learn it again"
    )


def matching_members(described: Sequence[Description], tagger: Adapter) -> list[str] | None:
    """The name of the tagger's member that may be each of these, or None if one is missing."""
    free, names = {name: member.identity for name, member in tagger.members.items()}, []
    for description in described:
        same = [name for name, theirs in free.items() if theirs == description.identity]
        unknown = [name for name, theirs in free.items() if None in (theirs, description.identity)]
        if not (same or unknown):
            return None
        fitting = same or unknown
        names.append(name := description.name if description.name in fitting else fitting[0])
        del free[name]
    return names
