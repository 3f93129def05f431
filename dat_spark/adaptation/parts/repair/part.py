"""The repaired views of a batch: mend its text, clean its tokens, and then restore their case."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools
from dat_spark.adaptation.casing import LOWER, OPENING, TITLE, UNCASED, UPPER, CasedText
from dat_spark.adaptation.part import Candidate, Rewriter
from dat_spark.adaptation.parts.repair.case_channel import (
    ALL_LOWER,
    ALL_UPPER,
    STYLES,
    CaseChannel,
    Posteriors,
)
from dat_spark.adaptation.parts.repair.case_model import CaseModel
from dat_spark.adaptation.parts.repair.cleaning import Cleaner
from dat_spark.adaptation.parts.repair.mending import joined, mended
from dat_spark.adaptation.view import Rewrites, Rewriting, View


class Repairs(NamedTuple):
    """`cleaned` is the view before its case is restored, which the other fields describe."""

    mended: View
    cleaned: View
    # The sentences in which more changed than the look of punctuation.
    is_cleaned: Bools
    cased: CasedText
    posteriors: Posteriors


@dataclass(frozen=True, eq=False, repr=False)
class Repair(Rewriter):
    name = "repair"
    changes_tokens = True

    source: CaseModel
    channel: CaseChannel
    boilerplate: list[int]
    # The probability that a capital needs in order to be added, and to be taken away. A second,
    # surer view replaces the original where that is known to be useless.
    capital_probability: float = 0.3
    sure_capital_probability: float = 0.7
    small_probability: float = 0.3
    # The original is useless where case is this likely to have been lost throughout the sentence.
    lost_probability: float = 0.9
    # A word is put in capitals only if it has one at least this often.
    acronym_probability: float = 0.5

    def rewrite(self, rewriting: Rewriting) -> Rewriting:
        """The original, surely repaired and repaired views. No sentence has weight in all three."""
        # Recognisers are trained on sentences, and so do no worse on a paragraph than on its page.
        # A paragraph is also quicker to read, and one that many pages have is read once.
        repairs = self.repairs(replace(rewriting.last, by_paragraph=True))
        repaired, is_recased = self._recased(repairs, self.capital_probability)
        is_repaired, styles = repairs.is_cleaned | is_recased, repairs.posteriors.styles
        is_lost = np.maximum(styles[:, ALL_UPPER], styles[:, ALL_LOWER]) >= self.lost_probability
        is_lost &= is_repaired & (repaired.tokens.lengths > 0)
        sure = (
            self._recased(repairs, self.sure_capital_probability)[0] if is_lost.any() else repaired
        )
        views = [
            repairs.mended.named("original", 1.0 * (is_repaired & ~is_lost)),
            sure.named("surely repaired", 1.0 * is_lost),
            repaired.named("repaired"),
        ]
        return replace(rewriting, views=views, is_repair=True)

    def repairs(self, written: View) -> Repairs:
        view, is_cleaned = self._cleaner(base := mended(written))
        view, is_joined = joined(view, self.source)
        cased = CasedText.of(view.tokens)
        posteriors = self.channel.posteriors(cased, self.source.potentials(cased))
        return Repairs(base, view, is_cleaned | is_joined, cased, posteriors)

    def explain(self, rewriting: Rewriting, earlier: list[Candidate], top: int) -> list[Candidate]:
        """One for each word that is rewritten. The score is the probability of that repair."""
        repairs, view, found = self.repairs(rewriting.last), self.rewrite(rewriting).last, []
        cases, (styles,), _ = repairs.posteriors
        for place in np.flatnonzero(np.isin(view.starts, view.rewrites.places)).tolist():
            word, score, evidence = view.words[place], 1.0, ["characters put in order"]
            if word != repairs.cleaned.words[place]:
                capital = 1 - float(cases[place, LOWER])
                score = 1 - capital if word.islower() else capital if capital > 0.05 else 1
                evidence = [
                    f"inside a sentence it would have a capital with probability {capital:.2f}",
                    f"the sentence's case is {STYLES[styles.argmax()]} ({styles.max():.2f})",
                ]
            found.append(Candidate(int(view.starts[place]), word, score, evidence))
        return earlier + found

    @cached_property
    def _cleaner(self) -> Cleaner:
        return Cleaner(self.source, self.boilerplate)

    def _recased(self, repairs: Repairs, capital_probability: float) -> tuple[View, Bools]:
        """The view, and the sentences in which it changes more than the opening capital."""
        cased, posteriors = repairs.cased, repairs.posteriors.cases
        text, written = cased.text, cased.as_true
        was_small, is_upper = written == LOWER, posteriors[:, UPPER] > posteriors[:, TITLE]
        least = np.where(was_small, 1 - capital_probability, self.small_probability)
        is_small = posteriors[:, LOWER] > least
        if (is_raised := was_small & is_upper & ~is_small).any():
            # Where the source has few capitals, an acronym's would spread to the words beside it.
            shares = 1 - self.source.case_shares(text)[text.ids[is_raised], LOWER]
            is_small[is_raised] = shares < self.acronym_probability
        # A title that is mixed, as in "iPhone", is the writer's own spelling.
        wanted = np.where(is_small, LOWER, np.where(is_upper & (written != TITLE), UPPER, TITLE))
        wanted[is_small & (cased.positions == OPENING) & (cased.is_first | ~was_small)] = TITLE
        is_changed = (wanted != written) & (cased.cases != UNCASED)
        if not len(places := is_changed.nonzero()[0]):
            return repairs.cleaned, np.zeros(len(text), bool)
        lower = text.lower.to_numpy(zero_copy_only=False)[text.ids[places]].tolist()
        forms = lower, self.source.titles(lower), wanted[places].tolist(), is_small[places].tolist()
        words = [
            (word, word.capitalize() if is_ordinary else title, word.upper())[case]
            for word, title, case, is_ordinary in zip(*forms, strict=True)
        ]
        view = repairs.cleaned.rewritten(Rewrites(places, pa.array(words, pa.string())))
        return view, text.sums(is_changed & ~(is_small & was_small)) > 0
