"""Limits on measures, for scheduled runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.divergence.catalogue import MEASURES
from dat_spark.errors import ConfigError


@dataclass(frozen=True)
class Threshold:
    measure: str
    limit: float
    above: bool

    @classmethod
    def parse(cls, text: str, above: bool, perplexity: bool = True) -> Self:
        """Read MEASURE=NUMBER."""
        name, _, number = (part.strip() for part in text.partition("="))
        if name not in MEASURES:
            raise ConfigError(f"{text}: no such measure; choose from {', '.join(MEASURES)}")
        if MEASURES[name].needs_language_model and not perplexity:
            raise ConfigError(f"{text}: this measure is not taken with --no-perplexity")
        try:
            limit = float(number)
        except ValueError:
            limit = math.nan
        if not math.isfinite(limit):
            raise ConfigError(f"{text}: a threshold is written MEASURE=NUMBER, as in {name}=0.2")
        return cls(name, limit, above)


def crossings(measures: pa.Table, thresholds: Sequence[Threshold]) -> list[str]:
    """One sentence for each value, of any source, target or group, that is past its limit."""
    found = []
    for threshold in thresholds:
        value, limit = pc.field("value"), threshold.limit
        past = value > limit if threshold.above else value < limit
        for row in measures.filter((pc.field("measure") == threshold.measure) & past).to_pylist():
            target = row["target"] + (f" ({row['group']})" if row["group"] else "")
            found.append(
                f"{threshold.measure} of {target} against {row['source']} is {row['value']:.4g}, "
                f"{'above' if threshold.above else 'below'} {limit:g}"
            )
    return found
