"""The constants of `predict` that decide an answer, whatever the method."""

from dataclasses import dataclass

from dat_spark.adaptation.stored_constants import StoredConstants
from dat_spark.frozen.protocol import TEMPERATURE


@dataclass(frozen=True, kw_only=True)
class PredictionConstants(StoredConstants):
    # The frozen model's logits are divided by this.
    temperature: float
    # Whether an answer that nothing speaks against stays on tokenised input, as on raw text.
    keeps_answers_on_tokens: bool


# Models of format versions 1 and 2 store none, and have these. Never change them.
VERSION_2 = PredictionConstants(temperature=2.0, keeps_answers_on_tokens=False)
CURRENT = PredictionConstants(temperature=TEMPERATURE, keeps_answers_on_tokens=True)
