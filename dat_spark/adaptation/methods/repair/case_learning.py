"""EM over a sample of the target, for its styles of case."""

import numpy as np

from dat_spark.adaptation.methods.repair.case_channel import CaseChannel
from dat_spark.adaptation.methods.repair.case_model import CaseModel
from dat_spark.adaptation.methods.repair.cases import CasedText
from dat_spark.corpus.encoded import Encoded

_ROUNDS = 8


def fitted_channel(sample: Encoded, model: CaseModel) -> CaseChannel:
    channel, text = CaseChannel.first(), CasedText.of(sample)
    potentials = model.potentials(text)
    for _ in range(_ROUNDS):
        _, styles, counts = channel.posteriors(text, potentials)
        # Rounded, so that a model's id does not depend on the processor's last digits.
        channel = CaseChannel.fitted(np.round(styles.sum(axis=0), 3), np.round(counts, 3))
    return channel
