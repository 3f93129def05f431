"""Apply what was learned to a batch: mend its text, clean its tokens, then restore case."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Ints, contiguous, hash_strings
from dat_spark._util.hash_table import Keys
from dat_spark.adaptation.methods.repair.case_channel import (
    ALL_LOWER,
    ALL_UPPER,
    CaseChannel,
    Posteriors,
)
from dat_spark.adaptation.methods.repair.case_model import CaseModel
from dat_spark.adaptation.methods.repair.cases import (
    LOWER,
    OPENING,
    TITLE,
    UNCASED,
    UPPER,
    CasedText,
)
from dat_spark.adaptation.methods.repair.cleaning import Cleaner
from dat_spark.adaptation.methods.repair.constants import Constants
from dat_spark.adaptation.methods.repair.mending import mended
from dat_spark.adaptation.views import Rewrites, View
from dat_spark.corpus.encoded import Encoded

_RARELY_CAPITAL = 0.5


class Repairs(NamedTuple):
    """`spelled` is the view before its case is restored, and `corrected` are places in it."""

    mended: View
    spelled: View
    is_cleaned: Bools
    corrected: Ints
    cased: CasedText
    posteriors: Posteriors


class Repairer:
    def __init__(self, tables: Mapping[str, pa.Table]) -> None:
        self.constants = Constants.from_table(tables["constants"])
        self.source = CaseModel(tables, self.constants)
        self.cleaner = Cleaner(self.source, tables["boilerplate"], self.constants.revision)
        self._channel = CaseChannel.from_table(tables["styles"])
        self.words = tables["words"]
        # Only models of format version 2 have corrections of spelling.
        self._misspelled = Keys(hash_strings(contiguous(tables["table"]["target"])))
        self._meant = contiguous(tables["table"]["source"])

    def repairs(self, written: View) -> Repairs:
        base = mended(written, self.constants.revision > 2)
        view, is_cleaned = self.cleaner(base)
        corrections = self._corrections(text := Encoded.of(view.sentences))
        if len(corrections.places):
            view = view.rewritten(corrections)
            text = Encoded.of(view.sentences)
        cased = CasedText.of(text)
        posteriors = self._channel.posteriors(cased, self.source.potentials(cased))
        return Repairs(base, view, is_cleaned, corrections.places, cased, posteriors)

    def views(self, repairs: Repairs) -> list[View]:
        """The original, surely repaired and repaired views. No sentence has weight in all three."""
        constants, spelled, text = self.constants, repairs.spelled, repairs.cased.text
        rewrites, is_recased = self.recased(repairs, constants.capital_probability)
        is_repaired = repairs.is_cleaned | is_recased
        is_repaired[text.sentences_of(repairs.corrected)] = True
        styles = repairs.posteriors.styles
        is_lost = styles[:, ALL_UPPER] >= constants.lost_probability
        is_lost |= styles[:, ALL_LOWER] >= constants.lost_probability
        weight = constants.original_weight * is_repaired
        sure = spelled.rewritten(self.recased(repairs, constants.sure_capital_probability)[0])
        is_lost &= text.lengths > 0
        return [
            repairs.mended.named("original", np.where(is_lost, 0, weight)),
            sure.named("surely repaired", np.where(is_lost, weight, 0)),
            spelled.rewritten(rewrites),
        ]

    def recased(self, repairs: Repairs, capital_probability: float) -> tuple[Rewrites, Bools]:
        """The changes of case, and the sentences in which they go beyond the opening capital."""
        cased, posteriors = repairs.cased, repairs.posteriors.cases
        text, written = cased.text, cased.as_true
        capital = np.where(posteriors[:, UPPER] > posteriors[:, TITLE], UPPER, TITLE)
        is_small = np.where(
            written == LOWER,
            posteriors[:, LOWER] > 1 - capital_probability,
            posteriors[:, LOWER] > self.constants.small_probability,
        )
        raised = np.flatnonzero((written == LOWER) & (capital == UPPER) & ~is_small)
        if self.constants.revision > 2 and len(raised):
            # Where the source has few capitals, an acronym's would spread to the words beside it.
            shares = self.source.capital_shares(cased.lower.take(text.ids[raised]))
            is_small[raised] = shares < _RARELY_CAPITAL
        # A title that is mixed, as in "iPhone", is the writer's own spelling.
        true = np.where(is_small, LOWER, np.where(written == TITLE, TITLE, capital))
        is_opening = cased.positions == OPENING
        wanted = np.where(
            is_opening & (true == LOWER) & (cased.is_first | (written != LOWER)), TITLE, true
        )
        is_changed = (wanted != written) & (cased.cases != UNCASED)
        places = np.flatnonzero(is_changed)
        lower = cased.lower.take(text.ids[places])
        titles = pc.if_else(is_small[places], pc.utf8_capitalize(lower), self.source.titles(lower))
        words = pc.choose(wanted[places], lower, titles, pc.utf8_upper(lower))
        matters = is_changed & ~(is_small & (written == LOWER))
        return Rewrites(places, words), text.sums(matters) > 0

    def _corrections(self, text: Encoded) -> Rewrites:
        if not len(self._meant):
            return Rewrites(np.empty(0, np.int64), self._meant)
        rows = self._misspelled.rows_of(hash_strings(pc.utf8_lower(text.words)))[text.ids]
        places = np.flatnonzero(rows < len(self._misspelled))
        meant, old = self._meant.take(rows[places]), text.tokens.take(places)
        is_upper = pc.utf8_is_upper(old)
        is_lower = pc.utf8_is_lower(pc.utf8_slice_codeunits(old, 0, 1))
        capitalised = pc.if_else(is_upper, pc.utf8_upper(meant), pc.utf8_capitalize(meant))
        return Rewrites(places, pc.if_else(is_lower, meant, capitalised))
