"""Fit the reranker on all the labels, and again without each fold of them.

The folds decide how far to trust each opinion, calibrate the probabilities, and later
give honest scores on those same sentences.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import logit

from dat_spark._util.arrays import Bools, Floats, Ints
from dat_spark._util.progress import report
from dat_spark._util.regression import fitted_with_offsets
from dat_spark.adaptation.chain import Chain, Prediction, predict
from dat_spark.adaptation.decoding import Decoder, best_of
from dat_spark.adaptation.lessons import Lessons, unlabelled
from dat_spark.adaptation.part import WantedVectors
from dat_spark.adaptation.parts.labelled.features import (
    RangeFeatures,
    Ranges,
    columns_of,
    range_features,
)
from dat_spark.adaptation.parts.labelled.part import ALL_FOLDS, Opinions, Probe, Reranker
from dat_spark.adaptation.parts.labelled.probe import Examples, token_features
from dat_spark.adaptation.parts.labelled.regression import Regression
from dat_spark.adaptation.parts.labelled.type_map import TypeMap
from dat_spark.adaptation.parts.pool.learning import counted, main_types
from dat_spark.adaptation.parts.pool.part import POOL, Pool
from dat_spark.adaptation.phrases import Names, name_keys, sentence_keys
from dat_spark.adaptation.reading import Remembered
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.labels import types_of, usual_type
from dat_spark.errors import InputError, warn
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.description import Description
from dat_spark.frozen.encoders import suggested_encoder
from dat_spark.frozen.protocol import Projection

_FOLDS = 8
# A span adds to the expected F1 if its probability is above a little under half that F1.
_THRESHOLD_PER_F1, _THRESHOLDS = 0.4, (0.2, 0.28)
# F1 is taken to be this until about as many names show otherwise.
_USUAL_F1, _USUAL_NAMES = 0.6, 10
_CALIBRATION_PENALTY, _LEAST_SLOPE = 5.0, 0.2
# The trust in each of the `Opinions` before any label is seen. The penalties hold the trust for all
# types near that, and the trust for one type near that for all.
_USUAL_TRUST, _TRUST_PENALTY, _TYPE_PENALTY = (0.6, 0.2, 0.2), 3.0, 10.0
# A token's states take 12 KB or more, so the probe is fitted on runs of rows up to this size.
_PROBE_TOKENS, _RUN_ROWS = 60_000, 16
# The least share of its score that a name keeps against its pooled uses.
_OWN_SHARE = 0.5


def fit(chain: Chain, lessons: Lessons) -> Chain:
    if (labelled := lessons.labels) is None:
        return chain
    if (tagger := lessons.tagger) is None:
        warn("the labelled sentences are kept, but teach nothing without --tagger")
        return chain
    if tagger.output == "tags":
        raise InputError("--labelled teaches names, and this tagger gives plain tags")
    batch, gold = unlabelled(labelled, lessons.tokenisation), Batch(labelled).marked()
    if not len(gold):
        raise InputError("the labelled sentences mark no name, so there is nothing to learn from")
    report(f"Learning from {len(labelled):,} labelled sentences")
    folds, remembered = _folds(batch), Remembered()
    states = _States.of(chain, lessons, batch, remembered)
    prediction = predict(chain, batch, tagger, remembered)
    type_map = _type_map(chain, lessons, prediction, gold)

    names = np.unique(np.column_stack([name_keys(batch, gold), folds[batch.rows_of(gold)]]), axis=0)
    known = _known_elsewhere(batch, names, folds)
    features = range_features(prediction.evidence, prediction.spans, type_map, known)
    gold = _as_candidates(gold, features.ranges, batch)
    keys, firsts = np.unique(sentence_keys(batch.rows), return_index=True)
    reranker = Reranker(
        type_map,
        _regressions(features, gold, type_map, batch, folds),
        pa.table({"key": names[:, 0], "fold": names[:, 1]}),
        pa.table({"sentence": keys, "fold": folds[firsts]}),
        earlier_decoder=chain.decoder or Decoder(),
        probe=None if states is None else states.probe(type_map.types, folds),
    )
    held_out = reranker.held_out()
    prediction = predict(chain, batch, tagger, remembered, held_out.wanted_vectors)
    opinions = held_out.opinions(prediction.evidence, prediction.spans)
    reranker = replace(reranker, trust=_trust(opinions, gold, type_map.types))
    chain = _calibrated(chain, reranker, opinions.blended(reranker.trust), gold, batch)
    if advice := _advice(type_map, tagger):
        warn(advice)
        chain = chain.with_facts(encoder_advice=advice)
    unverified = "assess --model with --gold scores it on its labels by cross-validation"
    return _pooled(chain, lessons).with_facts(unverified=unverified)


def _type_map(chain: Chain, lessons: Lessons, prediction: Prediction, gold: Spans) -> TypeMap:
    assert lessons.tagger is not None
    spans, main = prediction.spans, main_types(chain)
    type_map = TypeMap.of(
        gold,
        prediction.entities,
        lessons.label_map,
        frozen_types={*types_of(lessons.tagger.labels or ()), *spans.types.tolist()},
        main_types=main,
        sentences=len(prediction.batch),
    )
    if passed := sorted(main - {*type_map.names, *type_map.types}):
        warn(
            f"the labels are too few to show whether you want {', '.join(passed)}, so those "
            f"entities stay as they are; --label-map {passed[0]}=O drops them"
        )
    return type_map


def _advice(type_map: TypeMap, tagger: Adapter) -> str | None:
    known = {usual_type(kind) for kind in type_map.names}
    new = [kind for kind in type_map.types if usual_type(kind) not in known]
    if not (new and (encoder := suggested_encoder(tagger))):
        return None
    return (
        f"the frozen model has no type {', '.join(new)}, and an encoder learns such types far "
        f"better; learn again with --encoder {encoder}"
    )


class _States(NamedTuple):
    """The hidden states of these labelled `rows`, which `prediction` has in its evidence."""

    source: Description
    rows: Ints
    prediction: Prediction
    gold: Spans

    @classmethod
    def of(
        cls, chain: Chain, lessons: Lessons, batch: Batch, remembered: Remembered
    ) -> Self | None:
        tagger, labelled = lessons.tagger, lessons.labels
        assert tagger is not None
        assert labelled is not None
        # An encoder is given for this purpose, so it comes before the frozen models.
        sources = [own for own in (*tagger.encoders, *tagger.members.values()) if own.has_vectors]
        if not sources:
            return None
        step = 1 + len(batch.starts) // _PROBE_TOKENS
        rows = np.flatnonzero(np.arange(len(batch)) // _RUN_ROWS % step == 0)
        wanted = WantedVectors(Description.of_each(sources[0])[0], Projection())
        prediction = predict(chain, Batch(batch.rows.take(rows)), tagger, remembered, wanted)
        return cls(wanted.source, rows, prediction, Batch(labelled.take(rows)).marked())

    def probe(self, types: list[str], folds: Ints) -> Probe | None:
        evidence, spans = self.prediction.evidence, self.prediction.spans
        if evidence.vectors is None:
            return None
        features = token_features(evidence, spans, frozen_types := sorted({*spans.types.tolist()}))
        examples = Examples.of(evidence.batch, evidence.vectors, features, self.gold, types)
        weights = _for_each_fold(lambda used: examples.fitted(used[self.rows]).to_table(), folds)
        return Probe(self.source, frozen_types, weights)


def _for_each_fold(fitted: Callable[[Bools], pa.Table], folds: Ints) -> pa.Table:
    """`fitted` is told which rows to use."""
    tables = {fold: fitted(folds != fold) for fold in [ALL_FOLDS, *np.unique(folds).tolist()]}
    marked = (own.append_column("fold", pa.repeat(fold, len(own))) for fold, own in tables.items())
    return pa.concat_tables(marked).combine_chunks()


def _regressions(
    features: RangeFeatures, gold: Spans, type_map: TypeMap, batch: Batch, folds: Ints
) -> pa.Table:
    ranges, rows = features.ranges, batch.tokens.sentences_of(features.ranges.firsts)
    # A name that is no candidate has the row -1, and so falls on the spare last entry.
    classes = np.full(len(ranges) + 1, -1)
    classes[ranges.rows_of(gold)] = columns_of(gold, type_map.columns)
    return _for_each_fold(
        lambda is_used: Regression.fit(features, classes[:-1], is_used[rows]).to_table(), folds
    )


def _trust(held_out: Opinions, gold: Spans, types: list[str]) -> dict[str, list[float]]:
    """The weights that give the least squared error on spans whose labels were left out."""
    from scipy import optimize

    spans = Spans.joined(held_out)
    scores = np.column_stack([opinion.scores_of(spans) for opinion in held_out])
    is_right, is_heard = gold.holds(spans), np.array([True, True, len(held_out.probe) > 0])

    def fitted(rows: Bools, usual: Floats, penalty: float) -> Floats:
        usual = usual * is_heard / (usual @ is_heard)
        matrix = np.vstack([scores[rows], np.sqrt(penalty) * np.eye(len(usual))])
        weights = optimize.nnls(matrix, np.append(is_right[rows], np.sqrt(penalty) * usual))[0]
        return np.asarray(weights / weights.sum())

    overall = fitted(np.ones(len(spans), bool), np.array(_USUAL_TRUST), _TRUST_PENALTY)
    each = {kind: fitted(spans.types == kind, overall, _TYPE_PENALTY) for kind in types}
    return {kind: weights.round(2).tolist() for kind, weights in each.items()}


def _calibrated(
    chain: Chain, reranker: Reranker, held_out: Spans, gold: Spans, batch: Batch
) -> Chain:
    """Calibration changes no decision, since on few labels it is too unsteady for that."""
    decoder = _decoder(held_out, gold, batch)
    slope, intercept = _calibration(best_of(decoder.passing(held_out), batch), gold)
    reranker = replace(reranker, slope=slope, intercept=intercept)
    threshold = round(float(reranker.calibrated(np.array(decoder.threshold))), 3)
    return replace(chain.with_parts(reranker), decoder=Decoder(threshold))


def _pooled(chain: Chain, lessons: Lessons) -> Chain:
    """A probe judges each use of a phrase apart, so its answers are pooled over the target."""
    reranker = chain.part(Reranker)
    if reranker is None or reranker.probe is None or lessons.target is None:
        return chain
    report("Pooling the new answers over the target")
    pool = Pool(counted(POOL.empty_table(), chain, lessons), own_share=_OWN_SHARE)
    return chain.with_parts(replace(reranker, pool=pool))


def _as_candidates(gold: Spans, ranges: Ranges, batch: Batch) -> Spans:
    """A name that is no candidate stands for its whole tokens, if they add only marks, as #."""
    (firsts, stops), result = batch.token_ranges(gold), []
    edges = batch.starts[firsts].tolist(), batch.ends[stops - 1].tolist()
    for span, row, start, end in zip(gold, ranges.rows_of(gold), *edges, strict=True):
        added = batch.text[start : span.start] + batch.text[span.end : end]
        is_widened = row < 0 and not any(map(str.isalnum, added))
        result.append((start, end, span.type, 1.0) if is_widened else (*span, 1.0))
    return Spans.listed(result)


def _folds(batch: Batch) -> Ints:
    """For each row. A document is in one fold, and so are equal sentences that stand alone."""
    firsts = sentence_keys(batch.rows)[batch.openings[:-1]]
    if len(firsts) < _FOLDS:
        return np.arange(len(batch)) * _FOLDS // len(batch)
    return np.asarray(np.unique(firsts, return_inverse=True)[1][batch.document_numbers] % _FOLDS)


def _known_elsewhere(batch: Batch, names: Ints, folds: Ints) -> tuple[Ints, Ints]:
    """The uses of names that another fold has labelled. A name's own label would give it away."""
    keys, rows, counts = np.unique(names[:, 0], return_index=True, return_counts=True)
    firsts, stops, found = Names(keys).uses(batch.tokens)
    own_folds = folds[batch.tokens.sentences_of(firsts)]
    is_known = (counts[found] > 1) | (names[rows[found], 1] != own_folds)
    return firsts[is_known], stops[is_known]


def _decoder(held_out: Spans, gold: Spans, batch: Batch) -> Decoder:
    chosen = best_of(Decoder(_THRESHOLD_PER_F1 * _USUAL_F1).passing(held_out), batch)
    right = gold.holds(chosen).sum() + _USUAL_F1 * _USUAL_NAMES
    f1 = 2 * right / (len(chosen) + len(gold) + 2 * _USUAL_NAMES)
    return Decoder(round(float(np.clip(_THRESHOLD_PER_F1 * f1, *_THRESHOLDS)), 2))


def _calibration(chosen: Spans, gold: Spans) -> tuple[float, float]:
    """Platt's slope and intercept, from the entities chosen without their own fold's labels."""
    odds = logit(np.clip(chosen.scores, 1e-3, 1 - 1e-3))
    matrix = sparse.csr_matrix(np.column_stack([odds, np.ones(len(odds))]))
    weights = fitted_with_offsets(matrix, odds, gold.holds(chosen), _CALIBRATION_PENALTY)
    slope, intercept = weights.round(2).tolist()
    return max(1 + slope, _LEAST_SLOPE), intercept
