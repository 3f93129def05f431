"""The best mixture for each target or group, with its predicted score."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.schema import with_columns
from dat_spark.divergence.comparison import MIN_GROUP_TOKENS
from dat_spark.divergence.groups import WHOLE
from dat_spark.divergence.measuring import Unit, measure
from dat_spark.divergence.profile import ORIGINAL, Instruments, count_all
from dat_spark.errors import InputError
from dat_spark.mixture.predictor import Predictor
from dat_spark.mixture.weights import weights_text

CHOICES = pa.schema(
    [
        *((name, pa.string()) for name in ("target", "group", "mixture")),
        *((name, pa.float64()) for name in ("predicted", "low", "high")),
        *((name, pa.int64()) for name in ("sentences", "tokens")),
        ("note", pa.string()),
    ]
)

_UNITS_AT_ONCE = 2_000
_TOO_FAR = "it has more unknown words than any scored target, so the interval may not hold"


@dataclass(frozen=True)
class Choices:
    table: pa.Table
    """`CHOICES`. `group` is null for a whole target."""
    weights: Floats
    """Of each row's mixture, as [row, source]."""
    predictor: Predictor

    def weights_table(self) -> pa.Table:
        """A row for each source that has weight in a choice."""
        rows, sources = np.nonzero(self.weights)
        return with_columns(
            self.table.select(["target", "group"]).take(rows),
            source=pa.array(self.predictor.sources.names).take(sources),
            weight=self.weights[rows, sources],
            model_labelled=self.predictor.features.self_trained[sources],
        )


def choose(
    predictor: Predictor,
    targets: Mapping[str, Dataset],
    group_by: str | None = None,
    min_group_tokens: int = MIN_GROUP_TOKENS,
    candidates: Floats | None = None,
) -> Choices:
    """For corpora, in one pass over each. The choice is among `candidates`, if any are given."""
    profiles = count_all(targets, group_by, Instruments(predictor.sources.models_by_id))
    return choose_for_profiles(predictor, profiles, bool(group_by), min_group_tokens, candidates)


def choose_for_profiles(
    predictor: Predictor,
    profiles: Mapping[str, Dataset],
    grouped: bool = False,
    min_group_tokens: int = MIN_GROUP_TOKENS,
    candidates: Floats | None = None,
) -> Choices:
    """A group that is too small to measure gets the choice of its whole target."""
    candidates = predictor.candidates if candidates is None else candidates
    measured = measure(predictor.sources, profiles, grouped)
    units = [unit for unit in measured.units if unit.translator == ORIGINAL]
    own = np.array([measured.units[unit] for unit in units])
    small = np.array([unit.group != WHOLE for unit in units])
    small &= measured.tokens[own] < max(min_group_tokens, 1)
    rows = np.where(small, [measured.units[Unit(unit.target)] for unit in units], own)

    best, scores = np.empty(len(rows), np.int64), np.empty(len(rows))
    for start in range(0, len(rows), _UNITS_AT_ONCE):
        part = slice(start, start + _UNITS_AT_ONCE)
        divergences = {name: values[rows[part]] for name, values in measured.values.items()}
        predicted = predictor.predict(divergences, candidates)
        best[part], scores[part] = predicted.argmax(axis=1), predicted.max(axis=1)
    if np.isnan(scores).any():
        raise InputError(
            f"the stored profile of {units[np.isnan(scores).argmax()].target} has batches that "
            "were counted without this predictor; give the text itself"
        )

    scores = scores.clip(0, predictor.full_marks)
    far = measured.values["target_tokens_unknown"][rows].min(axis=1) > predictor.most_unknown
    notes = [f"under {min_group_tokens} tokens, so these figures are the whole target's", _TOO_FAR]
    texts = pa.array([weights_text(weights, predictor.sources.names) for weights in candidates])
    columns = {
        "target": [unit.target for unit in units],
        "group": [unit.group or None for unit in units],
        "mixture": texts.take(best),
        "predicted": scores,
        "low": np.maximum(scores - predictor.margin, 0),
        "high": np.minimum(scores + predictor.margin, predictor.full_marks),
        "sentences": measured.sentences[own],
        "tokens": measured.tokens[own],
        "note": pa.array(notes).take(pa.array(np.where(small, 0, 1), mask=~small & ~far)),
    }
    return Choices(pa.table(columns, schema=CHOICES), candidates[best], predictor)
