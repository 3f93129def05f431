"""Score the spans of a batch by what the labelled sentences taught.

There are up to three opinions on a span: the frozen model's, a regression's that corrects it by
spellings and neighbours, and a probe's of hidden states. Its score is their weighted mean.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit, logit

from dat_spark._util.arrays import Floats, Ints, places_in
from dat_spark.adaptation.decoding import Decoder
from dat_spark.adaptation.part import Evidence, Scorer, Stored, WantedVectors
from dat_spark.adaptation.parts.labelled.features import range_features
from dat_spark.adaptation.parts.labelled.probe import Weights, token_features
from dat_spark.adaptation.parts.labelled.regression import Regression
from dat_spark.adaptation.parts.labelled.type_map import TypeMap
from dat_spark.adaptation.parts.pool.part import Pool
from dat_spark.adaptation.phrases import Names, sentence_keys
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.spans import NO_SPANS, Spans
from dat_spark.errors import ConfigError
from dat_spark.frozen.description import Description
from dat_spark.frozen.protocol import Projection

# The `fold` of the weights that were fitted on all the labels. Any other's left that fold out.
ALL_FOLDS = -1
# This share of the frozen opinion is the answer that would be given with no labels. So where that
# opinion is trusted, the labels change no answer.
_DECISION_SHARE = 0.3


class Opinions(NamedTuple):
    """Under the user's names for the types."""

    frozen: Spans
    regression: Spans
    probe: Spans

    def blended(self, trust: Mapping[str, list[float]]) -> Spans:
        """`trust` has the weight of each opinion, for each type."""
        weighed = (
            own.scored(own.scores * [trust[kind][number] for kind in own.types.tolist()])
            for number, own in enumerate(self)
        )
        spans = Spans.joined(weighed, np.add)
        return spans[spans.scores > 0]


@dataclass(frozen=True, eq=False, repr=False)
class Probe(Stored):
    # The frozen model or encoder whose vectors it reads.
    source: Description
    frozen_types: list[str]
    probe_weights: pa.Table

    @cached_property
    def by_fold(self) -> dict[int, Weights]:
        folds = self.probe_weights["fold"].unique().to_pylist()
        return {fold: Weights.from_table(_of_fold(self.probe_weights, fold)) for fold in folds}


@dataclass(frozen=True, eq=False, repr=False)
class Reranker(Scorer):
    """Each table has a column `fold`: of the weights, the labelled names and their sentences."""

    name = "labelled"
    is_calibrated = True

    type_map: TypeMap
    label_weights: pa.Table
    label_names: pa.Table
    label_folds: pa.Table
    # A probability's log odds are multiplied by `slope`, and `intercept` is added.
    slope: float = 1.0
    intercept: float = 0.0
    is_held_out: bool = False
    # What would choose the entities if there were no labels.
    earlier_decoder: Decoder = field(default_factory=Decoder)
    probe: Probe | None = None
    # For each type, the weight of each of the `Opinions`. With none, the regression decides.
    trust: dict[str, list[float]] = field(default_factory=dict)
    # Its own answers over the target.
    pool: Pool | None = None

    def rescore(self, evidence: Evidence, spans: Spans) -> Spans:
        opinions, type_map = self.opinions(evidence, spans), self.type_map
        own = opinions.blended(self.trust) if self.trust else opinions.regression
        own = own.scored(self.calibrated(own.scores))
        if self.pool is not None:
            own = self.pool.voted(evidence, own)
            own = own[own.is_of(type_map.types)]
        return Spans.joined([spans[~spans.is_of([*type_map.names, *type_map.columns])], own])

    def calibrated(self, scores: Floats) -> Floats:
        return np.asarray(expit(self.slope * logit(np.minimum(scores, 1 - 1e-9)) + self.intercept))

    def opinions(self, evidence: Evidence, spans: Spans) -> Opinions:
        folds, type_map = self._folds_of(evidence.batch), self.type_map
        chosen = self.earlier_decoder.entities(evidence, spans, {})
        frozen = spans.scored(
            (1 - _DECISION_SHARE) * spans.scores + _DECISION_SHARE * chosen.holds(spans)
        )
        frozen = frozen[frozen.is_of(type_map.columns)].renamed(type_map.names)
        corrected = self._corrected(evidence, spans, folds)
        probed = self._probed(evidence, spans, folds)
        return Opinions(frozen, corrected, _with_edges_of(corrected, probed, evidence.batch))

    @cached_property
    def wanted_vectors(self) -> WantedVectors | None:
        if self.probe is None:
            return None
        matrices = [weights.of_vectors for weights in self._probes.values()]
        return WantedVectors(self.probe.source, Projection(np.hstack(matrices)))

    @property
    def renames(self) -> Mapping[str, str]:
        names, types = self.type_map.names, self.type_map.types
        return {old: new for old, new in names.items() if old not in types}

    def types(self, given: set[str]) -> set[str]:
        return given - {*self.type_map.names} | {*self.type_map.types}

    def held_out(self) -> Self:
        """The pool has counted its answers on the labelled sentences, so it goes too."""
        return replace(self, is_held_out=True, pool=None)

    def for_another_tagger(self) -> None:
        raise ConfigError(
            "what its labels taught would be lost; leave out --tagger, or learn it again"
        )

    def _folds_of(self, batch: Batch) -> Ints:
        if not self.is_held_out:
            return np.full(len(batch), ALL_FOLDS)
        rows = places_in(self.label_folds["sentence"].to_numpy(), sentence_keys(batch.rows))
        return np.append(self.label_folds["fold"].to_numpy(), ALL_FOLDS)[rows]

    def _corrected(self, evidence: Evidence, spans: Spans, folds: Ints) -> Spans:
        text, found = evidence.batch.tokens, []
        for fold in set(folds.tolist()):
            regression, names = self._regression(fold)
            features = range_features(evidence, spans, self.type_map, names.uses(text)[:2])
            is_wanted = folds[text.sentences_of(features.ranges.firsts)] == fold
            found.append(regression.spans(features, is_wanted, self.type_map.types))
        return Spans.joined(found)

    def _probed(self, evidence: Evidence, spans: Spans, folds: Ints) -> Spans:
        if self.probe is None or evidence.vectors is None:
            return NO_SPANS
        batch, found = evidence.batch, []
        features = token_features(evidence, spans, self.probe.frozen_types)
        projections = np.hsplit(evidence.vectors, len(self._probes))
        for (fold, weights), projected in zip(self._probes.items(), projections, strict=True):
            if fold in folds:
                own = weights.spans(batch, projected, features, self.type_map.types)
                found.append(own[folds[batch.rows_of(own)] == fold])
        return Spans.joined(found)

    @property
    def _probes(self) -> dict[int, Weights]:
        by_fold = {} if self.probe is None else self.probe.by_fold
        return {fold: own for fold, own in by_fold.items() if self.is_held_out or fold == ALL_FOLDS}

    def _regression(self, fold: int) -> tuple[Regression, Names]:
        if fold not in self._built:
            weights = _of_fold(self.label_weights, fold)
            names = Names(np.unique(self.label_names.filter(pc.field("fold") != fold)["key"]))
            self._built[fold] = Regression.from_table(weights, len(self.type_map.types)), names
        return self._built[fold]

    @cached_property
    def _built(self) -> dict[int, tuple[Regression, Names]]:
        return {}


def _of_fold(table: pa.Table, fold: int) -> pa.Table:
    return table.filter(pc.field("fold") == fold)


def _with_edges_of(others: Spans, spans: Spans, batch: Batch) -> Spans:
    """The probe sees whole tokens. Its spans take the edges of the best other on the same ones."""
    if not (len(spans) and len(others)):
        return spans
    others = others[np.argsort(-others.scores, kind="stable")]
    theirs, mine = (
        firsts << 32 | stops for firsts, stops in map(batch.token_ranges, (others, spans))
    )
    keys, best = np.unique(theirs, return_index=True)
    rows = places_in(keys, mine)
    starts = np.where(rows >= 0, others.starts[best[rows]], spans.starts)
    ends = np.where(rows >= 0, others.ends[best[rows]], spans.ends)
    return Spans.of(starts, ends, spans.types, spans.scores)
