"""Fit the reranker on all the labels, and again without each fold of them.

The folds calibrate its probabilities, and later give honest scores on those same sentences.
"""

import warnings
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.special import logit

from dat_spark._util.arrays import Ints
from dat_spark._util.progress import report
from dat_spark._util.regression import fitted_with_offsets
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.decoding import Decoding, best_of
from dat_spark.adaptation.prediction.predict import predict
from dat_spark.adaptation.rescorers.ensemble.members import member_models
from dat_spark.adaptation.rescorers.ensemble.voting import Voting
from dat_spark.adaptation.rescorers.labelled.candidates import Ranges, phrase_uses
from dat_spark.adaptation.rescorers.labelled.design import Design
from dat_spark.adaptation.rescorers.labelled.features import Words, features_of
from dat_spark.adaptation.rescorers.labelled.regression import Regression
from dat_spark.adaptation.rescorers.labelled.reranking import ALL_FOLDS, as_scores
from dat_spark.adaptation.rescorers.labelled.stored import renames_in, sentence_keys
from dat_spark.adaptation.rescorers.pooled.uses import phrases_of
from dat_spark.adaptation.rewriter import LearningInputs
from dat_spark.corpus.dataset import summed
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.text.documents import Documents, edges_of
from dat_spark.corpus.text.labels import OUTSIDE, Span, SpanScores, entity_spans, types_of
from dat_spark.corpus.text.sentences import retokenised
from dat_spark.errors import DatSparkWarning, InputError

_FOLDS, _MAIN_SHARE = 8, 0.1
# A span adds to the expected F1 if its probability is above a little under half that F1.
_THRESHOLD_PER_F1, _THRESHOLDS = 0.4, (0.15, 0.3)
# F1 is taken to be this until about as many names show otherwise.
_USUAL_F1, _USUAL_NAMES = 0.6, 10
_CALIBRATION_PENALTY = 5.0


def learn_from_labels(model: Model, inputs: LearningInputs) -> dict[str, pa.Table]:
    if (labelled := model.tables.get("labels")) is None:
        return {}
    if inputs.tagger is None:
        message = "the labelled sentences are kept, but teach nothing without --tagger"
        warnings.warn(message, DatSparkWarning, stacklevel=2)
        return {}
    report(f"Learning from {len(labelled):,} labelled sentences")
    # A reader cuts tokens at the edges of the labels, which would give the names away.
    style = model.tokenisation or ReadOptions.tokenisation
    documents = Documents(retokenised(style, labelled.drop_columns("labels")))
    prediction = predict(model.before("labelled"), documents, inputs.tagger)
    if inputs.tagger.output == "tags":
        raise InputError("--labelled teaches names, and this tagger gives plain tags")
    evidence, scores = prediction.evidence, prediction.scores
    marked = [
        dict.fromkeys(sorted(entity_spans(labels)), 1.0)
        for labels in labelled["labels"].to_pylist()
    ]
    gold = list(Documents(labelled).in_characters(marked, {}))
    if not gold:
        raise InputError("the labelled sentences mark no name, so there is nothing to learn from")
    main_types = _main_types(model)
    design = Design.of(
        gold,
        prediction.entities,
        renames_in(model.tables),
        frozen_types={*types_of(inputs.tagger.labels or ()), *(span.type for span in scores)},
        main_types=main_types,
        sentences=len(labelled),
    )
    if passed := sorted(main_types - {*design.names, *design.types}):
        message = (
            f"the labels are too few to show whether you want {', '.join(passed)}, so those "
            f"entities stay as they are; --label-map {passed[0]}=O drops them"
        )
        warnings.warn(message, DatSparkWarning, stacklevel=2)

    folds = _folds(documents)
    phrases = _phrases(documents, gold, folds)
    words = Words.of(evidence, model)
    features = features_of(
        evidence, scores, words, design, _known_elsewhere(documents, phrases, folds)
    )
    ranges = features.ranges
    # A name that is no candidate has the row -1, and so falls on the spare last entry.
    classes = np.full(len(ranges) + 1, -1)
    gold = _as_candidates(gold, ranges, documents)
    classes[ranges.rows_of(*edges_of(gold))] = [design.columns[span.type] for span in gold]
    of_candidates = folds[documents.encoded.sentences_of(ranges.firsts)]
    tables = []
    held_out = SpanScores()
    for fold in [ALL_FOLDS, *np.unique(folds).tolist()]:
        regression = Regression.fit(features, classes[:-1], of_candidates != fold)
        table = regression.to_table()
        tables.append(table.append_column("fold", pa.repeat(fold, len(table))))
        held_out |= as_scores(
            ranges, regression.probabilities(features), of_candidates == fold, design
        )
    decoding = _decoding(held_out, set(gold), documents)
    chosen = {
        span: held_out[span] for span in best_of(decoding.passing(held_out), held_out, documents)
    }
    keys, firsts = np.unique(sentence_keys(documents.rows), return_index=True)
    return {
        "label_weights": pa.concat_tables(tables).combine_chunks(),
        "label_phrases": phrases,
        "label_design": _calibrated(design, chosen, set(gold)).to_table(),
        "label_folds": pa.table({"sentence": keys, "fold": folds[firsts]}),
        "decoding": decoding.to_table(),
    }


def _as_candidates(gold: list[Span], ranges: Ranges, documents: Documents) -> list[Span]:
    """A name that is no candidate stands for its whole tokens, if they add only marks, as #."""
    (firsts, stops), result = documents.token_ranges(gold), []
    edges = documents.starts[firsts].tolist(), documents.ends[stops - 1].tolist()
    for span, row, start, end in zip(gold, ranges.rows_of(*edges_of(gold)), *edges, strict=True):
        added = documents.text[start : span.start] + documents.text[span.end : end]
        is_widened = row < 0 and not any(map(str.isalnum, added))
        result.append(Span(start, end, span.type) if is_widened else span)
    return result


def _main_types(model: Model) -> set[str]:
    if "ensemble" in model.tables:
        names = Voting.from_table(model.tables["ensemble"]).names[0]
        return {names.get(kind, kind) for kind in _main_types(member_models(model)[0])}
    if "pool" not in model.tables:
        return set()
    named = model.tables["pool"].filter(pc.field("type") != OUTSIDE).select(["type", "count"])
    counts = dict(zip(*summed(named, "type").to_pydict().values(), strict=True))
    return {kind for kind, count in counts.items() if count >= _MAIN_SHARE * sum(counts.values())}


def _folds(documents: Documents) -> Ints:
    """For each row. A document is in one fold, and so are equal sentences that stand alone."""
    firsts = sentence_keys(documents.rows)[documents.openings[:-1]]
    if len(firsts) < _FOLDS:
        return np.arange(len(documents)) * _FOLDS // len(documents)
    return np.repeat(
        np.unique(firsts, return_inverse=True)[1] % _FOLDS, np.diff(documents.openings)
    )


def _phrases(documents: Documents, gold: list[Span], folds: Ints) -> pa.Table:
    """Each labelled name, and each fold that has it."""
    names = {"phrase": phrases_of(documents, gold), "fold": folds[documents.rows_of(gold)]}
    distinct = pa.table(names).group_by(["phrase", "fold"], use_threads=False).aggregate([])
    return distinct.sort_by([("phrase", "ascending"), ("fold", "ascending")])


def _known_elsewhere(documents: Documents, phrases: pa.Table, folds: Ints) -> tuple[Ints, Ints]:
    """The uses of names that another fold has labelled. A name's own label would give it away."""
    encoded = phrases["phrase"].combine_chunks().dictionary_encode()
    firsts, stops, found = phrase_uses(documents, encoded.dictionary)
    counts, some_fold = np.bincount(encoded.indices), np.zeros(len(encoded.dictionary), np.int64)
    some_fold[encoded.indices.to_numpy()] = phrases["fold"].to_numpy()
    is_known = (counts[found] > 1) | (
        some_fold[found] != folds[documents.encoded.sentences_of(firsts)]
    )
    return firsts[is_known], stops[is_known]


def _decoding(held_out: SpanScores, gold: set[Span], documents: Documents) -> Decoding:
    passing = Decoding(_THRESHOLD_PER_F1 * _USUAL_F1).passing(held_out)
    chosen = best_of(passing, held_out, documents)
    right = len(gold.intersection(chosen)) + _USUAL_F1 * _USUAL_NAMES
    f1 = 2 * right / (len(chosen) + len(gold) + 2 * _USUAL_NAMES)
    return Decoding(round(float(np.clip(_THRESHOLD_PER_F1 * f1, *_THRESHOLDS)), 2))


def _calibrated(design: Design, chosen: SpanScores, gold: set[Span]) -> Design:
    """By Platt's scaling, on the entities that were chosen without their own fold's labels."""
    odds = logit(np.clip(list(chosen.values()), 1e-3, 1 - 1e-3))
    matrix = sparse.csr_matrix(np.column_stack([odds, np.ones(len(odds))]))
    is_right = np.array([s in gold for s in chosen])
    slope, intercept = (
        fitted_with_offsets(matrix, odds, is_right, _CALIBRATION_PENALTY).round(2).tolist()
    )
    return replace(design, slope=1 + slope, intercept=intercept)
