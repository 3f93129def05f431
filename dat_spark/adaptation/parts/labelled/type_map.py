"""Which of the user's types each of the frozen model's is."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.labels import OUTSIDE, usual_type

# A type that the labels lack is not wanted once it was refused so often, or so much is labelled.
_REFUSALS, _ENOUGH_SENTENCES = 8, 100
# A frozen type is taken for a labelled one if, for either pair, their spans overlap that often,
# and that is over that share of the frozen type's entities.
_MEETINGS = ((2, 0.5), (4, 0.25))


@dataclass(frozen=True)
class TypeMap:
    """A frozen type that `names` lacks is passed on as it is."""

    types: list[str]
    # The user's name for each of the frozen model's types, or O.
    names: dict[str, str]

    @classmethod
    def of(
        cls,
        gold: Spans,
        chosen: Spans,
        renames: Mapping[str, str],
        *,
        frozen_types: Collection[str],
        main_types: Collection[str],
        sentences: int,
    ) -> "TypeMap":
        """`renames` has lower-case keys.

        `main_types` are common in the target, so a sample that lacks them may just be unlike it.
        """
        types = {span.type.lower(): span.type for span in gold}
        by_meaning = {usual_type(kind): kind for kind in types.values()}
        pairs, given = chosen.overlaps(gold), Counter(chosen.types.tolist())
        met = Counter(zip(chosen.types[pairs.mine], gold.types[pairs.theirs], strict=True))
        # An entity that the labels give another type is a mistake, not an unwanted kind of name.
        refused = Counter(np.delete(chosen.types, pairs.mine).tolist())
        kinds, found = sorted({*frozen_types, *given}), {}
        named = {by_meaning.get(usual_type(kind)) for kind in kinds}
        is_enough = sentences >= _ENOUGH_SENTENCES
        for kind in kinds:
            name = renames.get(kind.lower(), kind)
            meetings, partner = max((met[kind, other], other) for other in types.values())
            is_met = any(meetings >= n and meetings > share * given[kind] for n, share in _MEETINGS)
            if name.lower() in types or kind.lower() in renames:
                found[kind] = types.get(name.lower(), name)
            elif usual_type(kind) in by_meaning:
                found[kind] = by_meaning[usual_type(kind)]
            elif is_met and not (kind in main_types and partner in named):
                found[kind] = partner
            elif refused[kind] >= _REFUSALS or (is_enough and kind not in main_types):
                found[kind] = OUTSIDE
        return cls(sorted({*types.values(), *found.values()} - {OUTSIDE}), found)

    @cached_property
    def columns(self) -> dict[str, int]:
        """The place in `types` of each type, by the frozen model's name or the user's."""
        places = {kind: place for place, kind in enumerate(self.types)}
        return places | {old: places[new] for old, new in self.names.items() if new != OUTSIDE}
