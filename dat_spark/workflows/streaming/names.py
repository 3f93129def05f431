"""Compare the names in a stream's latest batches with those before."""

from dataclasses import dataclass

from dat_spark.divergence.names.comparison import BASELINE_BATCHES, TREND_BATCHES, compare_names
from dat_spark.divergence.names.counting import PERIODS
from dat_spark.reports.names import NameSection
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.stream.tables import Tables


@dataclass
class NameWatch:
    """A run with `once` is one scheduled period, so its batches are taken together."""

    tables: Tables
    once: bool
    _first_of_run: int | None = None

    def section(self, number: int, sentences: SparkDataset) -> NameSection:
        """Of a batch that is in the table `names`. It reads a bounded number of earlier ones."""
        self._first_of_run = self._first_of_run or number
        first = max(self._first_of_run, number - BASELINE_BATCHES + 1) if self.once else number
        now, before = range(first, number + 1), range(max(first - BASELINE_BATCHES, 1), first)
        trend = range(max(number - TREND_BATCHES + 1, 1), number + 1)
        rows = self.tables.rows_of("names", trend).withColumnRenamed("batch", "period")
        names = compare_names(SparkDataset.of(rows.select(*PERIODS.names)), now, before)
        return NameSection.of(_named(now), _named(before), names, sentences, trend)


def _named(batches: range) -> str:
    if len(batches) > 1:
        return f"batches {batches[0]} to {batches[-1]}"
    return f"batch {batches.start}"
