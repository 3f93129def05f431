"""A stream's recent past: a small file of counts and figures for each of its latest periods.

A period is one scheduled run, or in a stream that never stops a few batches. A kill may repeat a
batch, so each file says which batches it has, and an open period stays open for the next run.
"""

import json
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

import numpy as np

from dat_spark.divergence.nights import USUAL_RUNS, Night, Run, Usual
from dat_spark.divergence.traits import MOST_COUNTS, Counts
from dat_spark.evaluation.estimating import Estimate
from dat_spark.io.location import Location

RECENT = "the recent past"
_KEPT_PERIODS = 30


@dataclass
class Period:
    """From the batch `first` to the batch `last`. It `is_sound` if its text had no finding."""

    first: int
    at: str
    last: int = 0
    is_closed: bool = False
    is_sound: bool = True
    counts: Counts = field(default_factory=Counter)
    figures: dict[str, float] = field(default_factory=dict)
    estimate: list[float] | None = None

    @classmethod
    def load(cls, file: Location) -> Self:
        stored = json.loads(file.read_bytes())
        return cls(**stored | {"counts": Counter({(*key,): n for key, n in stored["counts"]})})

    @property
    def run(self) -> Run:
        measures = Estimate(*self.estimate).measures() if self.estimate else {}
        return Run(datetime.fromisoformat(self.at), self.figures | measures)


class Periods:
    def __init__(self, folder: Location) -> None:
        files = sorted((entry.location for entry in folder.children()), key=str)
        self._folder = folder
        self._periods = [Period.load(file) for file in files if file.name.endswith(".json")]

    def add(self, batch: int, counts: Counts) -> Period:
        """The period that this batch belongs to, with its counts in it just once."""
        periods = self._periods
        if not periods or (periods[-1].is_closed and periods[-1].last < batch):
            periods.append(Period(batch, datetime.now(UTC).isoformat()))
            if len(periods) > _KEPT_PERIODS:
                self._file(periods.pop(0)).remove()
        if (now := periods[-1]).last < batch:
            now.last = batch
            now.counts = Counter(dict((now.counts + counts).most_common(MOST_COUNTS)))
        return now

    @property
    def past(self) -> list[Run]:
        return [period.run for period in self._periods[:-1]]

    @property
    def usual(self) -> Usual:
        """Broken periods are no standard, until all the recent ones are alike."""
        recent = self._periods[:-1][-USUAL_RUNS:]
        recent = [period for period in recent if period.is_sound] or recent
        estimates = [period.estimate for period in recent if period.estimate]
        estimate = Estimate(*np.median(estimates, axis=0).tolist()) if estimates else None
        return Usual(RECENT, sum((period.counts for period in recent), Counter()), estimate)

    def save(self, night: Night) -> None:
        now, estimate = self._periods[-1], night.estimate
        now.figures, now.estimate = night.figures, list(estimate) if estimate else None
        now.is_sound = all(each.finding == "volume" for each in night.findings)
        self._write(now)

    def close(self) -> None:
        if self._periods and not (now := self._periods[-1]).is_closed:
            now.is_closed = True
            self._write(now)

    def _write(self, period: Period) -> None:
        stored = vars(period) | {"counts": list(period.counts.items())}
        self._file(period).write_bytes(json.dumps(stored).encode())

    def _file(self, period: Period) -> Location:
        return self._folder / f"{period.first:012}.json"
