"""A reviewer's answers at work on what is rewritten."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Ints, contiguous
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.rescorers.review.applying import ReviewRescorer
from dat_spark.adaptation.rewriter import Rewriter
from dat_spark.adaptation.views import Rewrites, Rewritings, View
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.text.labels import OUTSIDE

# Stored models rely on these, so changing one needs a new format version.
# A rewrite is dropped where the answers take this much from its phrase's log odds.
_DOUBTFUL = -1.0
# If no more than this share of at least so many rewrites are confirmed, no other is made.
_CONFIRMED_SHARE, _FEWEST_ANSWERS = 0.25, 8


class Reviewed(Rewriter):
    """A rewriter of words that drops the rewrites which the answers speak against."""

    def __init__(self, learned: Rewriter, model: Model) -> None:
        answers, tables = ReviewRescorer(model), model.tables
        self._learned, self._answers, self.decision = learned, answers, learned.decision
        self._types = sorted({*tables["answers"]["suggested"].drop_null().to_pylist()} - {OUTSIDE})
        asked = Encoded.of(tables["answers"]["phrase"])
        # A phrase has no context here, so the table says what would be rewritten in one.
        pairs = tables["table"].filter(pc.field("source") != pc.field("target"))
        in_table = np.array(pc.is_in(asked.tokens, contiguous(pairs["target"])), bool)
        in_table[learned.rewrite(asked).places] = True
        is_rewritten = asked.sums(in_table) > 0
        is_confirmed = np.array(tables["answers"]["answer"].to_pylist())[is_rewritten] != OUTSIDE
        self._abstains = bool(
            len(is_confirmed) >= _FEWEST_ANSWERS and is_confirmed.mean() <= _CONFIRMED_SHARE
        )

    def rewrite(self, batch: Encoded) -> Rewrites:
        return self._kept(batch, self._learned.rewrite(batch))

    def rewritings(self, written: View) -> Rewritings:
        learned, batch = self._learned.rewritings(written), written.original
        # A `Decoding` weighs each rewrite with the answers, which beats making none.
        views, abstains = [], self._abstains and self.decision is None
        for view in learned.views:
            places = view.rewrites.places
            undone = places[~self._is_kept(batch, places, abstains)]
            views.append(view.overridden(Rewrites(undone, batch.tokens.take(undone))))
        return Rewritings(views, self._kept(batch, learned.translation))

    def explain(self, sentence: Encoded, top: int) -> pa.Table:
        return self._learned.explain(sentence, top)

    def _kept(self, batch: Encoded, rewrites: Rewrites) -> Rewrites:
        is_kept = self._is_kept(batch, rewrites.places, self._abstains)
        return Rewrites(rewrites.places[is_kept], rewrites.words.filter(is_kept))

    def _is_kept(self, batch: Encoded, places: Ints, abstains: bool) -> Bools:
        """A run of rewritten tokens is judged as one phrase."""
        order = np.argsort(places)
        ordered, is_kept = places[order], np.zeros(len(places), bool)
        is_first = (np.diff(ordered, prepend=-2) > 1) | np.isin(ordered, batch.offsets)
        bounds = [*np.flatnonzero(is_first).tolist(), len(places)]
        words = batch.tokens.take(ordered).to_pylist()
        for start, end in pairwise(bounds):
            is_kept[order[start:end]] = self._may_rewrite(tuple(words[start:end]), abstains)
        return is_kept

    def _may_rewrite(self, phrase: tuple[str, ...], abstains: bool) -> bool:
        if phrase in self._answers.by_phrase:
            return bool(self._answers.by_phrase[phrase] != OUTSIDE)
        shifts = [self._answers.shift(phrase, kind) for kind in self._types]
        return not abstains and max(shifts, default=0) > _DOUBTFUL
