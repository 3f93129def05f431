"""Weigh each frozen model by how well the others agree with it, and drop those that add nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np

from dat_spark._util.arrays import Floats
from dat_spark._util.progress import report
from dat_spark.adaptation.chain import AnyChain, Chain
from dat_spark.adaptation.decoding import Decoder
from dat_spark.adaptation.lessons import Lessons
from dat_spark.adaptation.sampling import results, sample_of
from dat_spark.adaptation.voting import Voting, votes_of
from dat_spark.corpus.spans import NO_SPANS, Spans
from dat_spark.corpus.text.labels import OUTSIDE, types_of
from dat_spark.frozen.ensemble import common_names

# Where models disagree, their average is lower than one model's score would be.
DECODER = Decoder(threshold=0.35, rival_share=0.25)

# The weights are few, so a sample fixes them.
_SENTENCES = 3_000
# A type's own counts are smoothed with those of all types, scaled to this many entities.
_PRIOR_ENTITIES = 20
# A model is left out if it agrees this well with another, or has less than this of the weight.
_SAME_AGREEMENT, _LEAST_SHARE = 0.98, 0.03
# Of three models, none can be shown to copy another's errors.
_FEWEST_TO_COMPARE = 4


@dataclass(frozen=True)
class _Agreement:
    """`votes` has a row for each of the `spans`, and a column for each member."""

    names: list[dict[str, str]]
    # The common types that each member gave.
    given: list[set[str]]
    spans: Spans
    votes: Floats

    def products(self, members: list[int], kind: str | None = None) -> Floats:
        """Of each two members' scores, summed over a type, or over all that they can all give."""
        shared = set.intersection(*({*self.names[member].values()} for member in members))
        votes = self.votes[self.spans.is_of([kind] if kind else shared)][:, members]
        return np.asarray(votes.T @ votes)

    def weights(self, kind: str, members: list[int]) -> Floats:
        overall = self.products(members)
        if not all(kind in self.names[member].values() for member in members):
            return _shares(overall)
        prior = _PRIOR_ENTITIES * overall / max(np.diag(overall).mean(), 1e-9)
        return _shares(self.products(members, kind) + prior)

    def useful(self, members: list[int]) -> list[int]:
        """Those of these to keep. One that alone finds a type is always kept."""
        for member in (members[place] for place in _idle(self.products(members))):
            others = [other for other in members if other != member]
            if self.given[member] <= {kind for n in others for kind in self.names[n].values()}:
                return self.useful(others) if others else members
        return members


def fit(chain: Chain, lessons: Lessons) -> Chain:
    """The scorers so far move into a model for each frozen model that is kept."""
    if lessons.tagger is None or len(taggers := lessons.tagger.members) == 1:
        return chain
    learned = chain.changed(lambda part: None if part.is_stated else part)
    members = [replace(learned, frozen=(own,), facts={}) for own in chain.frozen]
    scores, entities = [NO_SPANS] * len(taggers), [NO_SPANS] * len(taggers)
    costs: list[int | None] = [None] * len(taggers)
    if (target := lessons.target) is not None:
        report(f"Comparing the answers of {len(taggers)} frozen models")
        sample, _ = sample_of(target, _SENTENCES)
        found = [results([chain], target, sample, tagger)[0] for tagger in taggers.values()]
        scores, entities = [each.spans for each in found], [each.entities for each in found]
        costs = [round(1e6 * each.processor_seconds / max(len(each.capitals), 1)) for each in found]
    own_types = [
        {*types_of(tagger.labels or ()), *spans.types.tolist()}
        for tagger, spans in zip(taggers.values(), entities, strict=True)
    ]
    names = _names(own_types, lessons.label_map)
    given = [set(each.types.tolist()) for each in map(Spans.renamed, entities, names)]
    agreement = _Agreement(names, given, *votes_of(list(map(Spans.renamed, scores, names))))

    # A member that found nothing may yet know names that the sample lacks, so it stays. Where it
    # does find one, it weighs as much as all the others.
    voters = [number for number, spans in enumerate(entities) if len(spans)]
    silent = [number for number in range(len(taggers)) if voters and number not in voters]
    voters = agreement.useful(voters) if voters else list(range(len(taggers)))
    kept = sorted(voters + silent)

    def with_silent(shares: Floats) -> list[float]:
        by_member = dict(zip(voters, shares.round(3).tolist(), strict=True))
        return [by_member.get(member, 1.0) for member in kept]

    names = [names[member] for member in kept]
    kinds = sorted({kind for own in names for kind in own.values()} - {OUTSIDE})
    weights = {kind: with_silent(agreement.weights(kind, voters)) for kind in kinds}
    overall = dict(zip(voters, _shares(agreement.products(voters)).round(2).tolist(), strict=True))
    shares = dict.fromkeys(silent) | overall
    facts = [
        {"name": name, "weight": shares.get(number, 0), "seconds_a_million_tokens": costs[number]}
        for number, name in enumerate(taggers)
    ]
    chain = replace(
        chain.with_facts(taggers=facts, frozen_models=contributions(facts)),
        frozen=tuple(chain.frozen[member] for member in kept),
        left_out=tuple(name for number, name in enumerate(taggers) if number not in kept),
    )
    voting = Voting(names, weights, list(map(kept.index, silent)))
    return mixed(chain, [members[member] for member in kept], voting) if len(kept) > 1 else chain


def mixed(chain: AnyChain, members: Sequence[AnyChain], voting: Voting) -> AnyChain:
    chain = chain.with_parts(without=list(map(type, chain.scorers)))
    return replace(chain, members=tuple(members), voting=voting, decoder=DECODER)


def contributions(taggers: list[dict[str, Any]]) -> str:
    """A model's `taggers` in plain words."""

    def in_words(name: str, weight: float | None, seconds_a_million_tokens: float | None) -> str:
        share = "found nothing yet" if weight is None else "left out"
        share = f"weight {weight:.0%}" if weight else share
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
