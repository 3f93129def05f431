"""Score the candidates of a batch by what the labelled sentences taught."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit, logit

from dat_spark._util.arrays import Bools, Floats, places_in
from dat_spark.adaptation.part import Evidence, Scorer
from dat_spark.adaptation.parts.labelled.candidates import Candidates
from dat_spark.adaptation.parts.labelled.design import Design
from dat_spark.adaptation.parts.labelled.features import Words, features_of
from dat_spark.adaptation.parts.labelled.regression import Regression
from dat_spark.adaptation.phrases import Names, sentence_keys
from dat_spark.corpus.spans import Spans
from dat_spark.errors import ConfigError
from dat_spark.frozen.protocol import MIN_PROBABILITY

# The `fold` of the weights that were fitted on all the labels. Any other's left that fold out.
ALL_FOLDS = -1


@dataclass(frozen=True, eq=False, repr=False)
class Reranker(Scorer):
    """Each table has a column `fold`: of the weights, the labelled names and their sentences."""

    name = "labelled"
    is_calibrated = True

    design: Design
    label_weights: pa.Table
    label_names: pa.Table
    label_folds: pa.Table
    is_held_out: bool = False

    def rescore(self, evidence: Evidence, spans: Spans) -> Spans:
        batch, design = evidence.batch, self.design
        words, folds = Words.of(evidence), np.full(len(batch), ALL_FOLDS)
        if self.is_held_out:
            rows = places_in(self.label_folds["sentence"].to_numpy(), sentence_keys(batch.rows))
            folds = np.append(self.label_folds["fold"].to_numpy(), ALL_FOLDS)[rows]
        found = [spans[~spans.is_of([*design.names, *design.columns])]]
        for fold in set(folds.tolist()):
            regression, names = self._of_fold(fold)
            features = features_of(evidence, spans, words, design, names.uses(batch.tokens)[:2])
            is_wanted = folds[batch.tokens.sentences_of(features.ranges.firsts)] == fold
            found.append(
                as_spans(features.ranges, regression.probabilities(features), is_wanted, design)
            )
        return Spans.joined(found)

    @property
    def renames(self) -> Mapping[str, str]:
        return {old: new for old, new in self.design.names.items() if old not in self.design.types}

    def types(self, given: set[str]) -> set[str]:
        return given - {*self.design.names} | {*self.design.types}

    def held_out(self) -> Self:
        return replace(self, is_held_out=True)

    def for_another_tagger(self) -> None:
        raise ConfigError(
            "what its labels taught would be lost; leave out --tagger, or learn it again"
        )

    def _of_fold(self, fold: int) -> tuple[Regression, Names]:
        if fold not in self._built:
            weights = self.label_weights.filter(pc.field("fold") == fold)
            names = Names(np.unique(self.label_names.filter(pc.field("fold") != fold)["key"]))
            self._built[fold] = Regression.from_table(weights, len(self.design.types)), names
        return self._built[fold]

    @cached_property
    def _built(self) -> dict[int, tuple[Regression, Names]]:
        return {}


def as_spans(ranges: Candidates, probabilities: Floats, is_wanted: Bools, design: Design) -> Spans:
    rows, columns = np.nonzero((probabilities >= MIN_PROBABILITY) & is_wanted[:, None])
    odds = logit(np.minimum(probabilities[rows, columns], 1 - 1e-9))
    types, scores = np.array(design.types)[columns], expit(design.slope * odds + design.intercept)
    return Spans.of(ranges.starts[rows], ranges.ends[rows], types, scores)
