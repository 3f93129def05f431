"""Fit the reranker on all the labels, and again without each fold of them.

The folds calibrate its probabilities, and later give honest scores on those same sentences.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import logit

from dat_spark._util.arrays import Ints
from dat_spark._util.progress import report
from dat_spark._util.regression import fitted_with_offsets
from dat_spark.adaptation.chain import Chain, predict
from dat_spark.adaptation.decoding import Decoder, best_of
from dat_spark.adaptation.lessons import Lessons, unlabelled
from dat_spark.adaptation.parts.labelled.features import Ranges, columns_of, range_features
from dat_spark.adaptation.parts.labelled.part import ALL_FOLDS, Regression, Reranker
from dat_spark.adaptation.parts.labelled.type_map import TypeMap
from dat_spark.adaptation.parts.pool.learning import main_types
from dat_spark.adaptation.phrases import Names, name_keys, sentence_keys
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.spans import Spans
from dat_spark.corpus.text.labels import types_of
from dat_spark.errors import InputError, warn

_FOLDS = 8
# A span adds to the expected F1 if its probability is above a little under half that F1.
_THRESHOLD_PER_F1, _THRESHOLDS = 0.4, (0.15, 0.3)
# F1 is taken to be this until about as many names show otherwise.
_USUAL_F1, _USUAL_NAMES = 0.6, 10
_CALIBRATION_PENALTY = 5.0


def fit(chain: Chain, lessons: Lessons) -> Chain:
    if (labelled := lessons.labels) is None:
        return chain
    if lessons.tagger is None:
        warn("the labelled sentences are kept, but teach nothing without --tagger")
        return chain
    report(f"Learning from {len(labelled):,} labelled sentences")
    batch, gold = unlabelled(labelled, lessons.tokenisation), Batch(labelled).marked()
    prediction = predict(chain, batch, lessons.tagger)
    if lessons.tagger.output == "tags":
        raise InputError("--labelled teaches names, and this tagger gives plain tags")
    if not len(gold):
        raise InputError("the labelled sentences mark no name, so there is nothing to learn from")
    evidence, spans, main = prediction.evidence, prediction.spans, main_types(chain)
    type_map = TypeMap.of(
        gold,
        prediction.entities,
        lessons.label_map,
        frozen_types={*types_of(lessons.tagger.labels or ()), *spans.types.tolist()},
        main_types=main,
        sentences=len(labelled),
    )
    if passed := sorted(main - {*type_map.names, *type_map.types}):
        warn(
            f"the labels are too few to show whether you want {', '.join(passed)}, so those "
            f"entities stay as they are; --label-map {passed[0]}=O drops them"
        )

    folds = _folds(batch)
    names = np.unique(np.column_stack([name_keys(batch, gold), folds[batch.rows_of(gold)]]), axis=0)
    known = _known_elsewhere(batch, names, folds)
    features = range_features(evidence, spans, type_map, known)
    ranges, gold = features.ranges, _as_candidates(gold, features.ranges, batch)
    # A name that is no candidate has the row -1, and so falls on the spare last entry.
    classes = np.full(len(ranges) + 1, -1)
    classes[ranges.rows_of(gold)] = columns_of(gold, type_map.columns)
    of_candidates, tables, by_fold = folds[batch.tokens.sentences_of(ranges.firsts)], [], []
    for fold in [ALL_FOLDS, *np.unique(folds).tolist()]:
        regression = Regression.fit(features, classes[:-1], of_candidates != fold)
        table = regression.to_table()
        tables.append(table.append_column("fold", pa.repeat(fold, len(table))))
        by_fold.append(regression.spans(features, of_candidates == fold, type_map.types))
    decoder = _decoder(held_out := Spans.joined(by_fold), gold, batch)
    keys, firsts = np.unique(sentence_keys(batch.rows), return_index=True)
    reranker = Reranker(
        type_map,
        pa.concat_tables(tables).combine_chunks(),
        pa.table({"key": names[:, 0], "fold": names[:, 1]}),
        pa.table({"sentence": keys, "fold": folds[firsts]}),
        *_calibration(best_of(decoder.passing(held_out), batch), gold),
    )
    unverified = "assess --model with --gold scores it on its labels by cross-validation"
    return replace(chain.with_parts(reranker), decoder=decoder).with_facts(unverified=unverified)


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
    return 1 + slope, intercept
