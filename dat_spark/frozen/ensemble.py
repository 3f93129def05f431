"""Several frozen models that are given as one. `adaptation/mixing.py` weighs their answers."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self
from uuid import uuid4

from dat_spark._util.arrays import Floats
from dat_spark.corpus.text.labels import (
    OUTSIDE,
    bio_labels,
    disjoint,
    entity_spans,
    types_of,
    usual_type,
)
from dat_spark.errors import ConfigError
from dat_spark.frozen.adapter import Adapter, short_name
from dat_spark.frozen.calling import labels_from
from dat_spark.frozen.protocol import Output


@dataclass(frozen=True)
class Ensemble(Adapter):
    """Its payload has each tagger as it was given, by name. One is `opened` when it is needed."""

    opened: Callable[[Any], Adapter] = field(compare=False, repr=False, kw_only=True)

    @classmethod
    def of(cls, taggers: Mapping[str, Any], opened: Callable[[Any], Adapter]) -> Self:
        return cls(" + ".join(taggers), None, uuid4().hex, taggers, opened=opened)

    def load(self) -> Any:
        return self.members

    @cached_property
    def members(self) -> Mapping[str, Adapter]:
        members = {name: self.opened(tagger) for name, tagger in self.payload.items()}
        for name, member in members.items():
            if member.output != "spans":
                raise ConfigError(f"{name} gives plain tags, and only entities can be mixed")
        return members

    def without(self, names: Collection[str]) -> Adapter:
        given = vars(self).get("members", self.payload)
        kept = {name: tagger for name, tagger in given.items() if name not in names}
        if len(kept) in (0, len(given)):
            return self
        return self.of(kept, self.opened).beside(self.encoders)

    def checked_on(self, sample: Callable[[], list[list[str]]]) -> Adapter:
        return self.of(
            {name: m.checked_on(sample) for name, m in self.members.items()}, self.opened
        )

    def at_temperature(self, temperature: float) -> Self:
        """Whoever runs a member sets its temperature."""
        return self

    @property
    def output(self) -> Output:
        return "spans"

    @cached_property
    def labels(self) -> Sequence[str] | None:
        if any(member.labels is None for member in self.members.values()):
            return None
        types = sorted({name for names in self.type_names for name in names.values()})
        return [OUTSIDE, *(f"{position}-{kind}" for kind in types for position in "BI")]

    @cached_property
    def type_names(self) -> list[dict[str, str]]:
        return common_names([types_of(member.labels or ()) for member in self.members.values()])

    @property
    def requirements(self) -> list[str]:
        return sorted({name for member in self.members.values() for name in member.requirements})

    @property
    def word_counts(self) -> Mapping[str, int]:
        """Of the first member that knows words with a capital."""
        known = (member.word_counts for member in self.members.values())
        return next((counts for counts in known if any(map(str.istitle, counts))), {})

    def word_vectors(self) -> tuple[list[str], Floats] | None:
        return next(filter(None, (m.word_vectors() for m in self.members.values())), None)

    @property
    def is_pretrained(self) -> bool | None:  # type: ignore[override]
        answers = {member.is_pretrained for member in self.members.values()}
        return True if True in answers else None if None in answers else False

    @property
    def reads_subwords(self) -> bool:  # type: ignore[override]
        return any(member.reads_subwords for member in self.members.values())

    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        """The entities that at least half of the members give."""
        votes = [Counter[Any]() for _ in sentences]
        for member, names in zip(self.members.values(), self.type_names, strict=True):
            for counts, labels in zip(votes, labels_from(member, sentences), strict=True):
                spans = sorted(entity_spans(labels))
                counts.update(span._replace(type=names.get(span.type, span.type)) for span in spans)
        return [
            bio_labels(
                disjoint([span for span, n in counts.most_common() if 2 * n >= len(self.members)]),
                len(words),
            )
            for counts, words in zip(votes, sentences, strict=True)
        ]


def by_name(taggers: Sequence[Any]) -> dict[str, Any]:
    """SPECs or adapters, each under a name of its own."""
    named, seen = {}, Counter[str]()
    for tagger in taggers:
        is_spec = isinstance(tagger, str | os.PathLike)
        name = short_name(os.fspath(tagger) if is_spec else tagger.name)
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name} ({seen[name]})"] = tagger
    return named


def common_names(types: Sequence[Collection[str]]) -> list[dict[str, str]]:
    """For each tagger, what each of its types is called among them all.

    PERSON beside PER takes the earlier tagger's name. GPE and FAC beside LOC become LOC, since one
    of the taggers can't tell them apart.
    """
    spellings = defaultdict[str, list[list[str]]](list)
    for kinds in types:
        for usual in {usual_type(kind) for kind in kinds}:
            spellings[usual].append(sorted(kind for kind in kinds if usual_type(kind) == usual))

    def name_of(kind: str) -> str:
        fewest = min(spellings[usual_type(kind)], key=len)
        return next((name for name in fewest if name.lower() == kind.lower()), fewest[0])

    return [{kind: name_of(kind) for kind in sorted(kinds)} for kinds in types]
