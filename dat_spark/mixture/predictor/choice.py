"""The best mixture for each target or group, with its predicted score."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats, Ints
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.schema import with_columns
from dat_spark.divergence.comparison import MIN_GROUP_TOKENS
from dat_spark.divergence.measuring import Measured, Unit, measure
from dat_spark.divergence.profile import ORIGINAL, WHOLE, Instruments, count_all
from dat_spark.errors import InputError
from dat_spark.mixture.predictor.divergence_predictor import Chosen
from dat_spark.mixture.predictor.ensemble_predictor import AnyPredictor, EnsemblePredictor
from dat_spark.mixture.predictor.evidence import SIGNALS, Evidence, sampled_counts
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
    predictor: AnyPredictor

    def weights_table(self) -> pa.Table:
        """A row for each source that has weight in a choice."""
        rows, sources = np.nonzero(self.weights)
        return with_columns(
            self.table.select(["target", "group"]).take(rows),
            source=pa.array(self.predictor.sources.names).take(sources),
            weight=self.weights[rows, sources],
            model_labelled=self.predictor.self_trained[sources],
        )


def choose(
    predictor: AnyPredictor,
    texts: Mapping[str, Dataset],
    group_by: str | None = None,
    min_group_tokens: int = MIN_GROUP_TOKENS,
    candidates: Floats | None = None,
    profiles: Mapping[str, Dataset] | None = None,
) -> Choices:
    """The choice is among `candidates`, if any are given.

    Given `profiles`, those are the targets, and `texts` are the corpora behind some of them. A
    group that is too small to measure gets the choice of its whole target.
    """
    profiles = profiles or count_all(texts, group_by, Instruments(predictor.sources.models_by_id))
    measured = measure(predictor.sources, profiles, bool(group_by))
    units = [unit for unit in measured.units if unit.translator == ORIGINAL]
    of_units = np.array([measured.units[unit] for unit in units])
    small = np.array([unit.group != WHOLE for unit in units])
    small &= measured.tokens[of_units] < max(min_group_tokens, 1)
    rows = np.where(small, [measured.units[Unit(unit.target)] for unit in units], of_units)

    counts = _counts(predictor, measured, list(compress(units, ~small)), texts, group_by)
    weights, scores, margins = _chosen(predictor, measured, counts, rows, candidates)
    if np.isnan(scores).any():
        raise InputError(
            f"the stored profile of {units[np.isnan(scores).argmax()].target} has batches that "
            "were counted without this predictor; give the text itself"
        )

    scores = scores.clip(0, predictor.full_marks)
    far = measured.values["target_tokens_unknown"][rows].min(axis=1) > predictor.most_unknown
    notes = [f"under {min_group_tokens} tokens, so these figures are the whole target's", _TOO_FAR]
    mixtures, mixture_of = np.unique(weights, axis=0, return_inverse=True)
    written = pa.array([weights_text(mixture, predictor.sources.names) for mixture in mixtures])
    columns = {
        "target": [unit.target for unit in units],
        "group": [unit.group or None for unit in units],
        "mixture": written.take(mixture_of.ravel()),
        "predicted": scores,
        "low": np.maximum(scores - margins, 0),
        "high": np.minimum(scores + margins, predictor.full_marks),
        "sentences": measured.sentences[of_units],
        "tokens": measured.tokens[of_units],
        "note": pa.array(notes).take(pa.array(np.where(small, 0, 1), mask=~small & ~far)),
    }
    return Choices(pa.table(columns, schema=CHOICES), weights, predictor)


def _counts(
    predictor: AnyPredictor,
    measured: Measured,
    units: list[Unit],
    texts: Mapping[str, Dataset],
    group_by: str | None,
) -> Ints:
    """The ensemble's counts in the rows of `measured`. They are 0 where nothing was parsed."""
    width = 1 + len(SIGNALS) + len(predictor.sources.names)
    counts = np.zeros((len(measured.units), width), np.int64)
    if isinstance(predictor, EnsemblePredictor):
        for name, text in texts.items():
            rows = {unit.group: measured.units[unit] for unit in units if unit.target == name}
            sizes = {group: measured.sentences[row] for group, row in rows.items()}
            counts[list(rows.values())] = sampled_counts(predictor.ensemble, text, sizes, group_by)
    return counts


def _chosen(
    predictor: AnyPredictor, measured: Measured, counts: Ints, rows: Ints, candidates: Floats | None
) -> Chosen:
    """For these rows of `measured`. Those with no counts are judged by their words alone."""
    sources = np.arange(len(predictor.sources.names))
    words = Evidence(sources, ~predictor.self_trained, measured.values)
    trees = replace(words, rates=counts[:, 1:] / counts[:, :1].clip(1))
    chosen = Chosen(np.empty((len(rows), len(sources))), *np.empty((2, len(rows))))
    for evidence, wanted in ((trees, counts[rows, 0] > 0), (words, counts[rows, 0] == 0)):
        for start in range(0, wanted.sum(), _UNITS_AT_ONCE):
            places = np.flatnonzero(wanted)[start : start + _UNITS_AT_ONCE]
            own, tokens = evidence.take(rows[places]), measured.tokens[rows[places]]
            for whole, values in zip(
                chosen, predictor.choose(own, tokens, candidates), strict=True
            ):
                whole[places] = values
    return chosen
