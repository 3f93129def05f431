"""The measures of a frozen model's own outputs: how many entities, of which types, how sure."""

from collections.abc import Mapping, Sequence

import numpy as np

from dat_spark._util.arrays import Floats, Ints
from dat_spark.divergence.overlap import divergence_bits
from dat_spark.divergence.profile import (
    CONFIDENCE,
    ENTITY,
    FIXED_POINT,
    RATED,
    SENTENCES,
    TAGGED,
    TOKENS,
)


def output_measures(
    sources_types: Sequence[Mapping[str, int]], totals: Mapping[tuple[str, str], Ints]
) -> dict[str, Floats]:
    """Each measure as [unit, source]. `sources_types` counts each source's entities by type."""
    names = sorted({key for kind, key in totals if kind == ENTITY}.union(*sources_types))
    tokens = totals[TOKENS, ""]
    counts = np.array([totals[ENTITY, name] for name in names]).reshape(len(names), len(tokens)).T
    found = np.where(totals[TAGGED, ""] == totals[SENTENCES, ""], counts.sum(axis=1), np.nan)
    mixes = _ratio(counts, found[:, None])
    divergences = []
    for types in sources_types:
        theirs = np.array([types.get(name, 0) for name in names], np.float64)
        bits = divergence_bits(_ratio(theirs, theirs.sum()), mixes).sum(axis=1)
        divergences.append(np.where(found > 0, bits.clip(0, 1), np.nan))
    confidence = _ratio(totals[CONFIDENCE, ""] / FIXED_POINT, totals[RATED, ""])
    # These two describe the target alone, and only their references differ by source.
    alone = {"entities_per_token": _ratio(found, tokens), "entity_confidence": confidence}
    return {
        name: np.tile(values[:, None], len(sources_types)) for name, values in alone.items()
    } | {"entity_type_divergence": np.column_stack(divergences)}


def _ratio(parts: Floats | Ints, wholes: Floats | Ints) -> Floats:
    """NaN where there is nothing to divide by."""
    return np.asarray(parts / np.where(wholes > 0, wholes, np.nan))
