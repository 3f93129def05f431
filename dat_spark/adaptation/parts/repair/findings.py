"""How a text is written, in figures and in plain words."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Ints
from dat_spark.adaptation.casing import UNCASED
from dat_spark.adaptation.chain import Chain
from dat_spark.adaptation.parts.repair.case_channel import ALL_LOWER, ALL_UPPER, CARELESS, HEADLINE
from dat_spark.adaptation.parts.repair.part import Repair
from dat_spark.adaptation.view import View
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import with_columns
from dat_spark.lm.model import UNKNOWN_LOG_PROBABILITY

# Each is true or false of a sentence.
FAULTS = {
    "lower_case": "have lost their case",
    "upper_case": "are in capitals throughout",
    "headline": "are cased like headlines",
    "careless_case": "have stray or missing capitals",
    "misspelled": "have an unknown word that is one letter from a common one",
    "cluttered": "have links, tags, emoji, odd characters or broken words",
}
_STYLES = ALL_LOWER, ALL_UPPER, HEADLINE, CARELESS
_WORTH_SAYING, _SOURCE_SHARE = 0.01, 0.2
_COMMON_WORDS, _SLIP_LENGTHS = 3_000, range(6, 25)


def faults_of(repair: Repair, batch: Batch, known_count: int = 1) -> pa.Table:
    """For each sentence: `FAULTS`, its `words`, and the `unknown_words` among them."""
    repairs = repair.repairs(View.of(batch))
    text, styles = repairs.cased.text, repairs.posteriors.styles.argmax(axis=1)
    is_word, counts = repairs.cased.cases != UNCASED, repair.source.counts(text)
    words, is_unknown = text.sums(is_word), (counts < known_count)[text.ids]
    least = np.sort(repair.source.words["count"])[-_COMMON_WORDS:][0]
    is_misspelled = is_unknown & _near_common(text, counts, max(least, known_count))[text.ids]
    flags = [(styles == style) & (words > 0) for style in _STYLES]
    flags += [text.sums(is_misspelled) > 0, repairs.is_cleaned]
    totals = {"words": words, "unknown_words": text.sums(is_word & is_unknown)}
    return pa.table(dict(zip(FAULTS, flags, strict=True)) | totals)


def faults_by(model: Chain | None, learned_here: Chain, batch: Batch) -> pa.Table:
    """`faults_of`, by the model if it can tell, since its source knows more than the batch does."""
    if model is not None and (repair := model.part(Repair)):
        return faults_of(repair, batch)
    repair, text = learned_here.part(Repair), batch.tokens
    assert repair is not None
    faults = faults_of(repair, batch, known_count=2)
    if model is None:
        return faults
    forms = text.words, text.lower, pc.utf8_capitalize(text.lower)
    is_unknown = np.max(list(map(model.frequencies, forms)), axis=0) == UNKNOWN_LOG_PROBABILITY
    is_unknown &= np.array(pc.utf8_is_alpha(text.words), bool)
    return with_columns(faults, unknown_words=pa.array(text.sums(is_unknown[text.ids])))


def _near_common(text: Encoded, counts: Ints, least: int) -> Bools:
    """Which words are a letter apart from a word here that the source has at least so often.

    Two words are a letter apart if they agree once each has lost at most one.
    """

    def shortened(word: str) -> set[str]:
        is_word = word.isalpha() and len(word) in _SLIP_LENGTHS
        return {word[:n] + word[n + 1 :] for n in range(len(word) + 1)} if is_word else set()

    near = set().union(*map(shortened, text.lower.filter(counts >= least).to_pylist()))
    return np.array([not near.isdisjoint(shortened(word)) for word in text.lower.to_pylist()], bool)


def source_advice(shares: dict[str, float]) -> str | None:
    """For a model with no source. Text with no case to learn from gains most from one."""
    lost = shares["lower_case"] + shares["upper_case"] + shares["headline"]
    if lost < _SOURCE_SHARE:
        return None
    return (
        f"{lost:.0%} of sentences don't show the case of their names, so clean text may help: "
        "run `dat-spark fetch --corpus english`, or name another language, and learn again with "
        "`--source english/text`"
    )


def shares_of(faults: pa.Table) -> dict[str, float]:
    return {name: pc.mean(faults[name]).as_py() or 0.0 for name in FAULTS}


def described(shares: dict[str, float]) -> str:
    ranked = sorted(FAULTS, key=lambda name: -shares[name])
    parts = [
        f"{shares[n]:.0%} of sentences {FAULTS[n]}" for n in ranked if shares[n] >= _WORTH_SAYING
    ]
    return "; ".join(parts) or "no fault is in as many as 1% of the sentences"
