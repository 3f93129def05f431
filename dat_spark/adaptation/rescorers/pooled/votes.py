"""Rescore each use of a phrase by the frozen model's answers on all its other uses."""

import numpy as np

from dat_spark._util.arrays import contiguous, ranks_in_runs
from dat_spark.adaptation.methods.repair.constants import Constants
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.evidence import Evidence
from dat_spark.adaptation.rescorers.pooled.uses import UNIT, PhraseFinder, capitals_of
from dat_spark.corpus.text.labels import OUTSIDE, SpanScores, spans_of


class PhraseVotes:
    """A key is a phrase with or without a capital. Its types are the rows from `_firsts[key]`."""

    def __init__(self, model: Model) -> None:
        table, constants = model.tables["pool"], Constants.from_table(model.tables["constants"])
        phrases = contiguous(table["phrase"]).dictionary_encode()
        self._finder, size = PhraseFinder(phrases.dictionary), 2 * len(phrases.dictionary)
        keys = 2 * phrases.indices.to_numpy() + np.array(table["capital"], np.int64)
        counts, types = table["count"].to_numpy() * UNIT, np.array(table["type"], object)
        self._uses = uses = np.bincount(keys, counts, size)
        self._weights = np.minimum(uses / (uses + constants.own_count), 1 - constants.own_share)
        named = np.flatnonzero(types != OUTSIDE)
        named = named[np.argsort(keys[named], kind="stable")]
        self._types, self._counts = types[named], counts[named]
        self._firsts = np.searchsorted(keys[named], np.arange(size + 1))
        self._sizes = np.diff(self._firsts)

    def __call__(self, evidence: Evidence, scores: SpanScores) -> SpanScores:
        documents = evidence.documents
        uses = self._finder.uses(documents, capitals_of(evidence.views[-1].text.view), scores)
        keys = 2 * uses.phrases + uses.has_capital
        rows = documents.encoded.sentences_of(np.searchsorted(documents.ends, uses.starts, "right"))
        is_wanted = (self._sizes[keys] > 0) & (evidence.total_weights[rows] > 0)
        uses, keys = uses.where(is_wanted), keys[is_wanted]
        owners = np.repeat(np.arange(len(keys)), self._sizes[keys])
        entries, weights = self._firsts[keys][owners] + ranks_in_runs(owners), self._weights[keys]
        shares = weights * uses.alone(scores) / self._uses[keys]
        spans = spans_of(uses.starts[owners], uses.ends[owners], self._types[entries].tolist())
        own = np.array([scores.get(span, 0.0) for span in spans])
        pooled = (1 - weights[owners]) * own + shares[owners] * self._counts[entries]
        return scores | dict(zip(spans, pooled.tolist(), strict=True))
