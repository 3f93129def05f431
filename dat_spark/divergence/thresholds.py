"""Limits on measures, for scheduled runs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Floats
from dat_spark.divergence.catalogue import MEASURES
from dat_spark.divergence.comparison import Comparison
from dat_spark.errors import ConfigError, ThresholdError, warn

# How often chance may carry any one of a target's groups past a limit.
FALSE_ALARM_RATE = 0.01
# "MEASURE=NUMBER" or several, or a mapping. A number that ends in x is a multiple of the reference.
Limits = str | Sequence[str] | Mapping[str, float | str] | None


@dataclass(frozen=True)
class Threshold:
    measure: str
    limit: float
    above: bool
    is_relative: bool = False
    """Whether `limit` is a multiple of the reference."""

    @classmethod
    def parse(cls, text: str, above: bool, perplexity: bool = True, tagger: bool = False) -> Self:
        """Read MEASURE=NUMBER or MEASURE=NUMBERx. The last two say what the job measures."""
        name, _, number = (part.strip() for part in text.partition("="))
        if name not in MEASURES:
            raise ConfigError(f"{text}: no such measure; choose from {', '.join(MEASURES)}")
        if MEASURES[name].needs_language_model and not perplexity:
            raise ConfigError(f"{text}: this measure is not taken with --no-perplexity")
        if MEASURES[name].needs_tagger and not tagger:
            raise ConfigError(f"{text}: this measure needs --tagger")
        is_relative = number.lower().endswith("x")
        try:
            limit = float(number[:-1] if is_relative else number)
        except ValueError:
            limit = math.nan
        if not math.isfinite(limit):
            raise ConfigError(
                f"{text}: write MEASURE=NUMBER, or MEASURE=NUMBERx for a multiple of the "
                f"reference, as in {name}=1.5x"
            )
        if is_relative and name.startswith("length_difference"):
            raise ConfigError(f"{text}: this reference is near 0, so give a number of tokens")
        return cls(name, limit, above, is_relative)


def parsed_limits(
    above: Limits, below: Limits, perplexity: bool = True, tagger: bool = False
) -> list[Threshold]:
    def texts(limits: Limits) -> Sequence[str]:
        if isinstance(limits, Mapping):
            return [f"{measure}={limit}" for measure, limit in limits.items()]
        return [limits] if isinstance(limits, str) else limits or []

    return [
        Threshold.parse(text, is_above, perplexity, tagger)
        for limits, is_above in ((above, True), (below, False))
        for text in texts(limits)
    ]


@dataclass(frozen=True)
class Alert:
    """A value that is past its limit. `group` is None for a whole target."""

    threshold: Threshold
    source: str
    target: str
    group: str | None
    value: float
    reference: float | None

    def __str__(self) -> str:
        threshold = self.threshold
        target = self.target + (f" ({self.group})" if self.group else "")
        times = f" times the reference of {self.reference:.4g}" if threshold.is_relative else ""
        return (
            f"{threshold.measure} of {target} against {self.source} is {self.value:.4g}, "
            f"{'above' if threshold.above else 'below'} {threshold.limit:g}{times}"
        )


def alert_error(alerts: Sequence[str], page: str | None) -> ThresholdError:
    more = f", and {len(alerts) - 1:,} more" if alerts[1:] else ""
    return ThresholdError(f"{alerts[0]}{more}" + (f"; see {page}" if page else ""))


def crossings(
    comparison: Comparison | None,
    thresholds: Sequence[Threshold],
    are_batches: bool = False,
    measures: pa.Table | None = None,
) -> list[Alert]:
    """The values that are past their limits, those of whole targets first.

    They are the comparison's own, or those of `measures`, which may have estimates too.

    A value must be past by more than chance gives at its size. Only a whole target under a fixed
    limit is judged as it stands, unless the targets `are_batches`, whose size nobody chose.
    """
    measures = comparison.table if comparison and measures is None else measures
    found = [
        alert
        for threshold in thresholds
        for rows in _pairs(measures, threshold.measure)
        for alert in _crossings(comparison, threshold, rows, are_batches)
    ]
    return sorted(found, key=lambda alert: alert.group is not None)


def _pairs(table: pa.Table, measure: str) -> Iterator[pa.Table]:
    """The rows of each source and target that have a value."""
    rows = table.filter(pc.field("measure") == measure)
    for whole in rows.filter(pc.field("group").is_null()).to_pylist():
        if whole["value"] is None:
            warn(f"the limit on {measure} is not applied to {whole['target']}: {whole['note']}")
            continue
        pair = (pc.field("source") == whole["source"]) & (pc.field("target") == whole["target"])
        yield rows.filter(pair & pc.field("value").is_valid())


def _crossings(
    comparison: Comparison | None, threshold: Threshold, rows: pa.Table, are_batches: bool
) -> Iterator[Alert]:
    values, references = _numbers(rows["value"]), _numbers(rows["reference"])
    is_whole = np.array(rows["group"].is_null())
    source, sign = rows["source"][0].as_py(), 1 if threshold.above else -1
    if comparison and threshold.is_relative and np.isnan(references[is_whole]).all():
        raise ConfigError(
            f"the source {source} gives no reference for {threshold.measure}; "
            "name a larger source, or give the limit as a plain number"
        )
    if threshold.is_relative:
        limits = threshold.limit * references
    else:
        # Some measures are worse for any small text, by as much as its reference is.
        bias = np.nan_to_num(sign * (references - references[is_whole])).clip(0)
        limits = threshold.limit + sign * bias
    excess = sign * (values - limits)
    is_exact = is_whole & (not (threshold.is_relative or are_batches))
    doubtful = (excess > 0) & ~is_exact
    if comparison and doubtful.any():
        rates = FALSE_ALARM_RATE / np.where(is_whole, 1, max(len(rows) - 1, 1))
        sizes = rows["tokens"].to_numpy()
        margins = comparison.margins(source, threshold.measure, sizes[doubtful], rates[doubtful])
        excess[doubtful] -= margins
    for row in rows.filter(excess > 0).to_pylist():
        yield Alert(threshold, source, row["target"], row["group"], row["value"], row["reference"])


def _numbers(column: pa.ChunkedArray) -> Floats:
    return np.asarray(column.fill_null(math.nan).to_numpy())
