"""Parts in order and a decoder, and `predict`, the one way in which they are run.

batch -> rewriters -> views -> frozen model -> spans -> scorers -> decoder -> entities
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import covered
from dat_spark.adaptation.catalogue import PARTS
from dat_spark.adaptation.decoding import Decoder, best_of, confidences_of
from dat_spark.adaptation.part import (
    CERTAIN,
    CONFIRMED,
    Evidence,
    Part,
    Rewriter,
    Scorer,
    Stored,
    WantedVectors,
)
from dat_spark.adaptation.reading import Remembered, ViewAnswer, read_vectors, read_views
from dat_spark.adaptation.view import Rewriting, View
from dat_spark.adaptation.voting import Voting
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.spans import NO_SPANS, Spans
from dat_spark.corpus.text.labels import OUTSIDE
from dat_spark.corpus.text.languages import language_of
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.description import Description, matching_members, source_of_vectors
from dat_spark.frozen.protocol import TEMPERATURE
from dat_spark.lm.model import Frequencies, LanguageModel

AnyPart = TypeVar("AnyPart", bound=Part)
AnyChain = TypeVar("AnyChain", bound="Chain")

# The weight of a view that only fills the gaps of the others.
_LAST_RESORT = 1e-6


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Chain(Stored):
    """All of a model that `predict` needs. Parts are fitted with it, so none imports `Model`."""

    parts: tuple[Part, ...] = ()
    # With none, and no scorer, the frozen model's own entities stand.
    decoder: Decoder | None = None
    # Of the source, or with none of the target's common words.
    frequencies: Frequencies = field(default_factory=Frequencies)
    # Only a source has one, since the target's sentences could be read back from theirs.
    language_model: LanguageModel | None = None
    # The frozen models that it was learned with. Their logits are divided by the temperature.
    frozen: tuple[Description, ...] = ()
    temperature: float = TEMPERATURE
    # A mix has an ordinary model for each of those, whose scores are voted on before its own
    # scorers run. `left_out` names the frozen models that were found to add nothing.
    members: tuple[Self, ...] = ()
    voting: Voting | None = None
    left_out: tuple[str, ...] = ()
    # With a frozen model for each language, an ordinary model for each. This one serves the rest.
    by_language: Mapping[str, Self] = field(default_factory=dict)
    # JSON figures about the learning.
    facts: dict[str, Any] = field(default_factory=dict, compare=False)
    # The confidence that the user asks of each type, for one job.
    thresholds: dict[str, float] = field(default_factory=dict, compare=False)

    @cached_property
    def rewriters(self) -> list[Rewriter]:
        return [part for part in self.parts if isinstance(part, Rewriter)]

    @cached_property
    def scorers(self) -> list[Scorer]:
        return [part for part in self.parts if isinstance(part, Scorer)]

    @cached_property
    def renames(self) -> dict[str, str]:
        """The frozen model's types that it gives under another name, or drops as O."""
        return {old: new for part in self.scorers for old, new in part.renames.items()}

    @property
    def wanted_vectors(self) -> WantedVectors | None:
        return next(filter(None, (part.wanted_vectors for part in self.scorers)), None)

    @property
    def encoder(self) -> Description | None:
        """The one that it needs beside its frozen models."""
        wanted, own = self.wanted_vectors, {each.identity for each in self.frozen}
        return wanted.source if wanted and wanted.source.identity not in own else None

    @property
    def changes_tokens(self) -> bool:
        return any(part.changes_tokens for part in self.rewriters)

    @property
    def unadapted(self) -> "Chain":
        """Its frozen model alone. Several have an equal say, under their types' common names."""
        return Chain(frozen=self.frozen, voting=self.voting and Voting(self.voting.names))

    def types(self, given: set[str]) -> set[str]:
        """The types that it can give, if the frozen model gives these."""
        if self.voting is not None:
            given = given | {kind for names in self.voting.names for kind in names.values()}
        return reduce(lambda types, part: part.types(types), self.parts, given) - {OUTSIDE}

    def for_language(self, language: str | None) -> Self:
        if not (language and self.by_language):
            return self
        return self.by_language.get(language_of(language, "", self.by_language), self)

    def in_each_language(self, change: Callable[[Self], Self]) -> Self:
        """With the same change made to it and to the model of each language."""
        changed = {language: change(own) for language, own in self.by_language.items()}
        return replace(change(self), by_language=changed)

    def part(self, kind: type[AnyPart]) -> AnyPart | None:
        """For a part's own module, which alone should ask."""
        return next((part for part in self.parts if isinstance(part, kind)), None)

    def with_parts(self, *parts: Part, without: Sequence[type[Part]] = ()) -> Self:
        """With these parts in their places, and in place of any of their kinds."""
        gone, order = (*without, *map(type, parts)), list(PARTS)
        kept = [*(part for part in self.parts if not isinstance(part, gone)), *parts]
        return replace(self, parts=tuple(sorted(kept, key=lambda part: order.index(part.name))))

    def with_facts(self, **facts: Any) -> Self:
        return replace(self, facts=self.facts | facts)

    def before(self, kind: type[Scorer]) -> Self:
        """Without the scorer of this kind and those after it: what such a scorer learns from."""
        later = list(PARTS)[list(PARTS).index(kind.name) :]
        return self.with_parts(without=[type(p) for p in self.scorers if p.name in later])

    def changed(self, change: Callable[[Part], Part | None]) -> Self:
        """With each part changed, or left out for None."""

        def of_one(chain: AnyChain) -> AnyChain:
            members, parts = [*map(of_one, chain.members)], filter(None, map(change, chain.parts))
            return replace(chain, parts=tuple(parts), members=tuple(members))

        return self.in_each_language(of_one)

    def rewriting(self, batch: Batch) -> Rewriting:
        written = Rewriting([View.of(batch)])
        return reduce(lambda rewriting, part: part.rewrite(rewriting), self.rewriters, written)


# The frozen model's answers as its owner would get them.
UNADAPTED = Chain()


@dataclass(frozen=True)
class Prediction:
    """For a batch. `steps` has the spans after each scorer that changed them."""

    chain: Chain
    evidence: Evidence
    steps: dict[str, Spans]
    # Of a mix, each member's own.
    members: Sequence["Prediction"] = ()
    # Where the frozen model gives plain tags, one for each token of each row.
    tags: list[list[str]] | None = None

    @property
    def batch(self) -> Batch:
        return self.evidence.batch

    @property
    def spans(self) -> Spans:
        return next(reversed(self.steps.values()))

    @property
    def failures(self) -> dict[int, str]:
        """For a row of each text on which a frozen model always fails, the cause."""
        answers = (answer for own in self.members or [self] for answer in own.evidence.answers)
        return {row: cause for answer in answers for row, cause in answer.failures.items()}

    @property
    def translation(self) -> pa.ListArray:
        """For each row, one word for each token."""
        words = self.evidence.rewriting.translation.applied_to(self.batch.tokens)
        return words.nested(words.tokens)

    @cached_property
    def own_answer(self) -> ViewAnswer | None:
        """The frozen model's answer, if there is nothing to weigh and so it stands."""
        chain, (answer, *others) = self.chain, self.evidence.answers
        if others or chain.decoder or chain.scorers or chain.thresholds:
            return None
        is_aligned = np.array_equal(answer.view.starts, np.arange(len(self.batch.tokens.ids)))
        return answer if is_aligned else None

    @cached_property
    def entities(self) -> Spans:
        if self.tags is not None:
            return NO_SPANS
        if (answer := self.own_answer) is not None:
            chosen = best_of(answer.chosen, self.batch, self.evidence.certain)
            return chosen.scored(answer.spans.scores_of(chosen))
        decoder = self.chain.decoder or Decoder()
        return decoder.entities(self.evidence, self.spans, self.chain.thresholds)

    @cached_property
    def labels(self) -> list[list[str]]:
        """For each row. The frozen model's own stay in its own scheme."""
        if self.tags is not None:
            return self.tags
        own = {} if self.own_answer is None else self.own_answer.labels
        return [own.get(row, bio) for row, bio in enumerate(self.batch.labels(self.entities))]

    @property
    def confidences(self) -> list[float | None]:
        """Of each entity. A frozen model that only votes gives none, unless a scorer does."""
        if self.evidence.has_probabilities or any(p.is_calibrated for p in self.chain.scorers):
            return list(confidences_of(self.entities).tolist())
        return [None] * len(self.entities)

    @property
    def givers(self) -> list[str]:
        """Of each entity: the user, a part that answered first, or the surest frozen model."""
        entities, members, draft = self.entities, self.evidence.members, self.evidence.draft
        givers = np.full(len(entities), "frozen model", object)
        if members:
            surest = np.argmax([own.scores_of(entities) for own in members.values()], axis=0)
            givers = np.array(list(members), object)[surest]
        if draft is not None:
            givers[~draft.is_doubted[self.batch.rows_of(entities)]] = draft.giver
        givers[entities.scores >= CONFIRMED] = "user"
        return list(givers.tolist())


def predict(
    chain: Chain,
    batch: Batch,
    tagger: Adapter | None,
    remembered: Remembered | None = None,
    wanted: WantedVectors | None = None,
) -> Prediction:
    """With no tagger, the batch is only rewritten.

    Give several calls one `remembered`, and the frozen model reads what they share once. The
    evidence has the vectors that are `wanted`, which by default are those that a scorer wants.
    """
    rewriting = chain.rewriting(batch)
    names = {old: new for old, new in chain.renames.items() if new != OUTSIDE}
    evidence = Evidence(rewriting, list(map(ViewAnswer, rewriting.views)), chain.frequencies, names)
    if tagger is None:
        return Prediction(chain, evidence, {"views": NO_SPANS})
    if draft := next(filter(None, (part.draft(rewriting) for part in chain.scorers)), None):
        doubted = [view.only(draft.is_doubted) for view in rewriting.views]
        evidence = replace(evidence, answers=list(map(ViewAnswer, doubted)), draft=draft)
    remembered = {} if remembered is None else remembered
    if wanted := wanted or chain.wanted_vectors:
        source = source_of_vectors(wanted.source, tagger).at_temperature(chain.temperature)
        vectors = read_vectors(evidence.answers[-1].view, source, wanted.projection, remembered)
        evidence = replace(evidence, vectors=vectors)
    return _predicted(chain, evidence, tagger, remembered)


def _predicted(
    chain: Chain, unread: Evidence, tagger: Adapter, remembered: Remembered
) -> Prediction:
    names = list(tagger.members)
    if len(names) > 1:  # Models that are compared may each have left out other members.
        names = matching_members(chain.frozen, tagger) or names
    if len(names) > 1:
        own: Sequence[Chain] = chain.members or [Chain(temperature=chain.temperature)] * len(names)
        members = {
            name: _predicted(
                member, replace(unread, type_names={}), tagger.members[name], remembered
            )
            for name, member in zip(names, own, strict=True)
        }
        voting = chain.voting or Voting.equal(map(tagger.members.__getitem__, names))
        evidence = voting.combined({name: each.evidence for name, each in members.items()})
        evidence = replace(evidence, type_names=unread.type_names)
        voted = voting.averaged(evidence.batch, [each.spans for each in members.values()])
        steps = _scored(chain, evidence, {"views": evidence.average, "mix": voted})
        return Prediction(chain, evidence, steps, list(members.values()))

    tagger = tagger.members[names[0]].at_temperature(chain.temperature)
    answers, certain = read_views([answer.view for answer in unread.answers], tagger, remembered)
    if tagger.gives_only_chosen and unread.rewriting.is_repair:
        answers = [answer.with_votes() for answer in answers]
    evidence = replace(unread, answers=answers, certain=certain)
    unscored = Prediction(chain, evidence, {"views": evidence.average})
    if tagger.output == "tags" and unscored.own_answer is None:
        return replace(unscored, tags=_tags(evidence, tagger, remembered))
    return Prediction(chain, evidence, _scored(chain, evidence, unscored.steps))


def _scored(chain: Chain, evidence: Evidence, earlier: Mapping[str, Spans]) -> dict[str, Spans]:
    """What was learned comes first, then the hits of the user's rules, then what was stated."""
    steps, spans = dict(earlier), list(earlier.values())[-1]

    def with_hits(evidence: Evidence, spans: Spans) -> Spans:
        hits = evidence.certain.renamed(evidence.type_names)
        return spans.updated(hits.scored(np.full(len(hits), CERTAIN)))

    learned = {part.name: part.rescore for part in chain.scorers if not part.is_stated}
    stated = {part.name: part.rescore for part in chain.scorers if part.is_stated}
    rules = {"rules": with_hits} if len(evidence.certain) else {}
    for name, rescore in (learned | rules | stated).items():
        if (rescored := rescore(evidence, spans)) is not spans:
            steps[name] = spans = rescored
    return steps


def _tags(evidence: Evidence, tagger: Adapter, remembered: Remembered) -> list[list[str]]:
    """Every token needs a tag, so the original is read too where all views dropped one."""
    batch = evidence.batch
    is_tagged = covered(*batch.token_ranges(evidence.average), len(batch.starts))
    if not is_tagged.all():
        original = View.of(batch).named(
            "original", _LAST_RESORT * (batch.tokens.sums(~is_tagged) > 0)
        )
        answers, _ = read_views([original], tagger, remembered)
        evidence = replace(evidence, answers=[*evidence.answers, *answers])
    # Where a view has joined tokens, each of them gets the tag of the whole.
    tags, columns = np.unique(evidence.average.types, return_inverse=True)
    scores = batch.token_scores(evidence.average, columns, max(len(tags), 1))
    flat = tags[scores.argmax(axis=1)].tolist()
    return [flat[start:end] for start, end in pairwise(batch.tokens.offsets.tolist())]
