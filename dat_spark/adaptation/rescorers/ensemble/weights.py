"""Weigh each frozen model by how well the others agree with it, and drop those that add nothing."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats
from dat_spark._util.progress import report
from dat_spark.adaptation.frozen_model import described
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.rescorers.ensemble.counting import Agreement
from dat_spark.adaptation.rescorers.ensemble.voting import Voting
from dat_spark.adaptation.rescorers.labelled.stored import renames_in
from dat_spark.adaptation.rewriter import LearningInputs
from dat_spark.corpus.text.labels import OUTSIDE, types_of, usual_type
from dat_spark.frozen.ensemble import common_names

# A type's own counts are smoothed with those of all types, scaled to this many entities.
_PRIOR_ENTITIES = 20
# A model is left out if it agrees this well with another, or has less than this of the weight.
_SAME_AGREEMENT, _LEAST_SHARE = 0.98, 0.03
# Of three models, none can be shown to copy another's errors.
_FEWEST_TO_COMPARE = 4


def with_weights(model: Model, inputs: LearningInputs) -> tuple[Model, LearningInputs]:
    """The inputs' tagger then has only the members that were kept."""
    assert inputs.tagger is not None
    tagger, renames = inputs.tagger, renames_in(model.tables)
    members = dict(tagger.members)
    found = Agreement.of_none(len(members))
    if inputs.target_text is not None:
        report(f"Comparing the answers of {len(members)} frozen models")
        found = Agreement.of(model, inputs.target_text, tagger, renames)
    own_types = [
        {*types_of(member.labels or ()), *seen}
        for member, seen in zip(members.values(), found.entities, strict=True)
    ]
    names = _names(own_types, renames)
    kept = _useful(found, names)
    voting = Voting([names[member] for member in kept], _weights(found, names, kept))
    left_out = [name for number, name in enumerate(members) if number not in kept]
    tagger = tagger.without(left_out)
    model = model.with_tables(
        frozen_model=described(tagger),
        ensemble=voting.to_table() if len(kept) > 1 and any(voting.names) else None,
        left_out=pa.table({"name": left_out}) if left_out else None,
    )
    shares = dict(zip(kept, _shares(found.shared(names, kept)).tolist(), strict=True))
    taggers = [
        {"name": name, "weight": round(shares.get(n, 0), 2), "seconds_a_million_tokens": cost}
        for n, (name, cost) in enumerate(zip(members, found.costs, strict=True))
    ]
    facts = {"taggers": taggers, "frozen_models": contributions(taggers)}
    return replace(model, facts=model.facts | facts), replace(inputs, tagger=tagger)


def contributions(taggers: list[dict[str, Any]]) -> str:
    """A model's `taggers` in plain words."""

    def in_words(name: str, weight: float, seconds_a_million_tokens: float | None) -> str:
        share = f"weight {weight:.0%}" if weight else "left out"
        cost = seconds_a_million_tokens
        return f"{name} ({share}{'' if cost is None else f', {cost:,.0f} s a million tokens'})"

    return "; ".join(in_words(**tagger) for tagger in taggers)


def _names(own_types: list[set[str]], renames: Mapping[str, str]) -> list[dict[str, str]]:
    """The user's label map comes first."""
    mapped = [{own: renames.get(own.lower(), own) for own in sorted(types)} for types in own_types]
    common = common_names([set(names.values()) for names in mapped])
    return [
        {own: names[kind] for own, kind in each.items()}
        for each, names in zip(mapped, common, strict=True)
    ]


def _agreements(products: Floats) -> Floats:
    """The expected F1 of each member against each other."""
    masses = np.diag(products)
    return np.asarray(2 * products / np.maximum(masses[:, None] + masses, 1e-9))


def _shares(products: Floats) -> Floats:
    """A member that finds more counts for more, as long as the others bear it out.

    Of two, agreement can't tell which is right.
    """
    agreements = _agreements(products)
    weights = np.diag(products) * (agreements.sum(axis=1) - np.diag(agreements)) ** 2
    if len(products) <= 2 or not weights.any():
        weights = np.ones(len(products))
    return np.asarray(weights / weights.sum())


def _weights(found: Agreement, names: list[dict[str, str]], kept: list[int]) -> dict[str, Floats]:
    weights, overall = {}, found.shared(names, kept)
    prior = _PRIOR_ENTITIES * overall / max(np.diag(overall).mean(), 1e-9)
    for kind in {kind for member in kept for kind in names[member].values()}:
        is_shared = all(kind in names[member].values() for member in kept)
        products = found.of_type(usual_type(kind), kept) + prior if is_shared else overall
        weights[kind] = np.round(_shares(products), 3)
    return weights


def _useful(found: Agreement, names: list[dict[str, str]]) -> list[int]:
    """The members to keep. One that alone finds a type is always kept."""
    kept = list(range(len(names)))

    def is_replaceable(member: int) -> bool:
        others = {kind for other in kept if other != member for kind in names[other].values()}
        return {names[member][own] for own in found.entities[member]} <= {*others, OUTSIDE}

    while len(kept) > 1 and any(found.entities):
        silent = [member for member in kept if not found.entities[member]]
        idle = [kept[place] for place in _idle(found.shared(names, kept))]
        if (dropped := next(filter(is_replaceable, silent + idle), None)) is None:
            break
        kept.remove(dropped)
    return kept


def _idle(products: Floats) -> list[int]:
    """The members that may go, the first to go first."""
    agreements, members = _agreements(products), range(len(products))
    copies = [b for a, b in combinations(members, 2) if agreements[a, b] >= _SAME_AGREEMENT]
    weightless = np.flatnonzero(_shares(products) < _LEAST_SHARE).tolist()
    return [*copies, *_outdone(agreements), *weightless]


def _outdone(agreements: Floats) -> list[int]:
    """Two models of one family make the same errors, and would outvote a better one.

    A member is outdone by its nearest if that one agrees better with each of the rest, though less
    well than the two agree. The widest gap comes first.
    """
    gaps, members = {}, range(len(agreements))
    for member in members if len(members) >= _FEWEST_TO_COMPARE else ():
        *rest, nearest = sorted({*members} - {member}, key=agreements[member].__getitem__)
        own, theirs = agreements[member, rest], agreements[nearest, rest]
        if (theirs >= own).all() and agreements[member, nearest] > theirs.mean():
            gaps[member] = (theirs - own).mean()
    return sorted(gaps, key=gaps.__getitem__, reverse=True)
