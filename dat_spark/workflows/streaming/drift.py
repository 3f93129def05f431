"""Measure each committed batch of a stream, and judge it against the user's limits."""

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from dat_spark.divergence.comparison import Comparer, Comparison
from dat_spark.divergence.names.comparison import BASELINE_BATCHES, TREND_BATCHES, compare_names
from dat_spark.divergence.names.counting import PERIODS
from dat_spark.divergence.names.mentions import has_entities
from dat_spark.divergence.profile import Instruments
from dat_spark.divergence.store import add_batch
from dat_spark.divergence.thresholds import Alert, Threshold, crossings
from dat_spark.reports.divergence import EXAMPLE_SENTENCES, divergence_page
from dat_spark.reports.names import NameSection, names_page
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.history import append_history, read_history
from dat_spark.spark.stream.tables import Pending, Tables
from dat_spark.workflows.divergence import whole_rows
from dat_spark.workflows.runtime.job import Job
from dat_spark.workflows.streaming.alerts import Alerts

TARGET = "stream"


@dataclass
class DriftWatch:
    """It may be called twice for a batch, if a kill cuts the first call off."""

    job: Job
    tables: Tables
    tags: bool
    comparer: Comparer | None
    thresholds: Sequence[Threshold]
    profile: str | None
    history: str | None
    group_by: str | None
    alerts: Alerts
    _first_of_run: int | None = None

    def __call__(self, batch: Pending, sentences: SparkDataset) -> None:
        sections = []
        if self.tags and has_entities(sentences.schema):
            self._count_entities(sentences)
            sections.append(self._names(batch.number, sentences))
            self.job.summary["changed_names"] = sections[0].names.summary
        if self.comparer or self.profile:
            self._measure(batch, sentences, sections)
        if sections and not self.comparer:
            self._publish(batch, names_page(sections[0]), [])

    def _count_entities(self, sentences: SparkDataset) -> None:
        """And the sentences that were left untagged, for each reason."""
        reason = "untagged" if "untagged" in sentences.schema.names else "string(null)"
        rows = sentences.frame.selectExpr(f"{reason} AS reason", "size(entities) AS n", "1 AS one")
        for cause, entities, untagged in rows.groupBy("reason").sum("n", "one").collect():
            name, found = (f"untagged_{cause}", untagged) if cause else ("entities", entities or 0)
            self.job.summary[name] = self.job.summary.get(name, 0) + found

    def _names(self, number: int, sentences: SparkDataset) -> NameSection:
        """Compare the names of the latest batch with those of a bounded number before it.

        A run with `once` is one scheduled period, so its batches are taken together.
        """
        self._first_of_run = self._first_of_run or number
        first = number
        if self.alerts.once:
            first = max(self._first_of_run, number - BASELINE_BATCHES + 1)
        now, before = range(first, number + 1), range(max(first - BASELINE_BATCHES, 1), first)
        trend = range(max(number - TREND_BATCHES + 1, 1), number + 1)
        rows = self.tables.rows_of("names", trend).withColumnRenamed("batch", "period")
        names = compare_names(SparkDataset.of(rows.select(*PERIODS.names)), now, before)
        return NameSection.of(_named(now), _named(before), names, sentences, trend)

    def _measure(
        self, batch: Pending, sentences: SparkDataset, sections: Sequence[NameSection]
    ) -> None:
        instruments = self.comparer.instruments() if self.comparer else Instruments()
        if self.profile:
            add_batch(self.profile, sentences, batch.id, self.group_by, instruments)
        if self.comparer is None:
            return
        comparison = self.comparer.compare({TARGET: sentences}, self.group_by)
        alerts = crossings(comparison, self.thresholds, are_batches=True)
        examples = {TARGET: sentences.select("tokens").head(EXAMPLE_SENTENCES)}
        page = divergence_page(
            comparison, examples, self._recorded(batch, comparison), None, alerts, sections
        )
        self._publish(batch, page, alerts)
        values = {
            f"{row['measure']}/{row['source']}/{TARGET}": row["value"]
            for row in whole_rows(comparison.table)
            if row["value"] is not None
        }
        self.job.run.log_metrics(values, batch.number)

    def _recorded(self, batch: Pending, comparison: Comparison) -> pa.Table | None:
        if self.history is None:
            return None
        append_history(self.job.spark, self.history, comparison.table, batch.id)
        return read_history(self.job.spark, self.history, [TARGET])

    def _publish(self, batch: Pending, page: str, alerts: Sequence[Alert]) -> None:
        latest, name = self.tables.state.output / "report.html", f"batch-{batch.number:06}"
        # A scheduled run that ends with an alert leaves a report that shows it.
        if alerts or not (self.alerts.once and self.alerts.unreported()):
            latest.write_bytes(page.encode())
            self.job.run.log_text(page, "report.html")
        self.job.summary["report"] = str(latest)
        if alerts:
            kept = self.tables.state.output / "reports" / f"{name}.html"
            kept.write_bytes(page.encode())
            self.alerts.add(name, batch.number, list(map(str, alerts)), str(kept))


def _named(batches: range) -> str:
    if len(batches) > 1:
        return f"batches {batches[0]} to {batches[-1]}"
    return f"batch {batches.start}"
