"""How a text is written, in figures and in plain words."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.adaptation.methods.repair import case_channel
from dat_spark.adaptation.methods.repair.cases import UNCASED
from dat_spark.adaptation.methods.repair.repairs import Repairer
from dat_spark.adaptation.views import View

# Each is true or false of a sentence.
FAULTS = {
    "lower_case": "have lost their case",
    "upper_case": "are in capitals throughout",
    "headline": "are cased like headlines",
    "careless_case": "have stray or missing capitals",
    "misspelled": "have a typing or scanning error",
    "cluttered": "have links, tags, emoji, odd characters or broken words",
}
_STYLES = (
    case_channel.ALL_LOWER,
    case_channel.ALL_UPPER,
    case_channel.HEADLINE,
    case_channel.CARELESS,
)
_WORTH_SAYING = 0.01


def faults_of(repairer: Repairer, written: View, known_count: int = 1) -> pa.Table:
    """For each sentence: `FAULTS`, its `words`, and the `unknown_words` among them."""
    repairs, text = repairer.repairs(written), written.original
    cased, styles = repairs.cased, repairs.posteriors.styles.argmax(axis=1)
    is_word = cased.cases != UNCASED
    words = cased.text.sums(is_word)
    is_unknown = (repairer.source.counts(cased.lower) < known_count)[cased.text.ids]
    is_misspelled = np.isin(np.arange(len(text)), cased.text.sentences_of(repairs.corrected))
    flags = [
        *((styles == style) & (words > 0) for style in _STYLES),
        is_misspelled,
        repairs.is_cleaned,
    ]
    counts = {"words": words, "unknown_words": cased.text.sums(is_word & is_unknown)}
    return pa.table(dict(zip(FAULTS, flags, strict=True)) | counts)


def shares_of(faults: pa.Table) -> dict[str, float]:
    return {name: pc.mean(faults[name]).as_py() or 0.0 for name in FAULTS}


def described(shares: dict[str, float]) -> str:
    ranked = sorted(FAULTS, key=lambda name: -shares[name])
    parts = [
        f"{shares[n]:.0%} of sentences {FAULTS[n]}" for n in ranked if shares[n] >= _WORTH_SAYING
    ]
    return "; ".join(parts) or "no fault of writing is in 1% of the sentences"
