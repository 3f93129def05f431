"""How a text is written, in figures and in plain words."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools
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
    "misspelled": "have an unknown word that is one letter from a common one",
    "cluttered": "have links, tags, emoji, odd characters or broken words",
}
_STYLES = (
    case_channel.ALL_LOWER,
    case_channel.ALL_UPPER,
    case_channel.HEADLINE,
    case_channel.CARELESS,
)
_WORTH_SAYING, _SOURCE_SHARE = 0.01, 0.2
_COMMON_WORDS, _SLIP_LENGTHS = 3_000, range(6, 25)


def faults_of(repairer: Repairer, written: View, known_count: int = 1) -> pa.Table:
    """For each sentence: `FAULTS`, its `words`, and the `unknown_words` among them."""
    repairs = repairer.repairs(written)
    cased, styles = repairs.cased, repairs.posteriors.styles.argmax(axis=1)
    is_word = cased.cases != UNCASED
    words = cased.text.sums(is_word)
    is_unknown = (repairer.source.counts(cased.lower) < known_count)[cased.text.ids]
    is_misspelled = (
        cased.text.sums(is_unknown & _near_common(repairer, cased.lower)[cased.text.ids]) > 0
    )
    flags = [
        *((styles == style) & (words > 0) for style in _STYLES),
        is_misspelled,
        repairs.is_cleaned,
    ]
    counts = {"words": words, "unknown_words": cased.text.sums(is_word & is_unknown)}
    return pa.table(dict(zip(FAULTS, flags, strict=True)) | counts)


def _near_common(repairer: Repairer, lower: pa.Array) -> Bools:
    """Two words are a letter apart if they agree once each has lost at most one."""

    def shortened(word: str) -> set[str]:
        is_word = word.isalpha() and len(word) in _SLIP_LENGTHS
        return {word[:n] + word[n + 1 :] for n in range(len(word) + 1)} if is_word else set()

    common = repairer.words.sort_by([("count", "descending")])["word"][:_COMMON_WORDS].to_pylist()
    near = set().union(*map(shortened, common))
    return np.array([not near.isdisjoint(shortened(word)) for word in lower.to_pylist()], bool)


def source_advice(shares: dict[str, float]) -> str | None:
    """For a model with no source. Text with no case to learn from gains most from one."""
    lost = shares["lower_case"] + shares["upper_case"] + shares["headline"]
    if lost < _SOURCE_SHARE:
        return None
    return (
        f"{lost:.0%} of sentences don't show the case of their names, so clean text would help: "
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
