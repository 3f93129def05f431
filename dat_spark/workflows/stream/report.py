"""What a stream makes of each committed batch: findings, measures, names and the report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

import pyarrow as pa

from dat_spark.corpus.dataset import Dataset
from dat_spark.divergence.comparison import MEASURE_ROWS, Comparer, Comparison
from dat_spark.divergence.names.comparison import BASELINE_BATCHES, TREND_BATCHES, compare_names
from dat_spark.divergence.names.counting import PERIODS
from dat_spark.divergence.names.mentions import has_entities
from dat_spark.divergence.nights import Night, Usual, finding_alerts, finding_rows, metrics_of
from dat_spark.divergence.periods import Period, Periods
from dat_spark.divergence.profile import WHOLE, Instruments
from dat_spark.divergence.store import add_batch
from dat_spark.divergence.thresholds import Threshold, crossings
from dat_spark.divergence.traits import RECORDS, Counts, count_traits, dropped
from dat_spark.evaluation.estimating import Estimator
from dat_spark.frozen.adapter import Adapter
from dat_spark.io.atomic import staged
from dat_spark.reports.divergence import divergence_page, example_sentences
from dat_spark.reports.names import NameSection
from dat_spark.reports.spreadsheet import write_csv
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.history import append_history, read_history
from dat_spark.spark.stream.ledger import Status
from dat_spark.spark.stream.tables import Pending, Tables
from dat_spark.workflows.runtime.job import Job
from dat_spark.workflows.stream.model import StreamModel
from dat_spark.workflows.stream.watches import Alerts

_TARGET = "stream"
# A stream that never stops ends a period once it has so many records, enough to tell a change.
_PERIOD_RECORDS = 200


@dataclass
class DriftWatch:
    """Compares a batch with the sources or the recent past, and writes the report.

    It may be called twice for a batch, if a kill cuts the first call off.
    """

    job: Job
    tables: Tables
    current: StreamModel
    reference_tagger: Adapter | None
    sources: Mapping[str, Dataset]
    comparer: Comparer | None
    thresholds: Sequence[Threshold]
    fail_on_findings: bool
    profile: str | None
    history: str | None
    group_by: str | None
    alerts: Alerts

    def __post_init__(self) -> None:
        self.periods = Periods(self.tables.state.folder / "periods")
        self._usual, self._estimators = dict[str, Usual](), dict[str, Estimator]()

    def __call__(self, batch: Pending, sentences: SparkDataset | None) -> None:
        counts = _dropped_in(batch.deliveries)
        if sentences:
            counts += count_traits(sentences, self.group_by)
        if not counts:
            return
        period, sections, comparison = self.periods.add(batch.number, counts), [], None
        # A period is judged as a whole, but only a bounded number of its batches are read again.
        batches = range(max(period.first, batch.number - BASELINE_BATCHES + 1), batch.number + 1)
        if sentences and self.current.tagger and has_entities(sentences.schema):
            self._count_entities(sentences)
            sections.append(self._names(batches if self.alerts.once else batches[-1:], sentences))
            self.job.summary["changed_names"] = sections[0].names.summary
        if sentences and self.profile:
            instruments = self.comparer.instruments() if self.comparer else Instruments()
            add_batch(self.profile, sentences, batch.id, self.group_by, instruments)
        if sentences and self.comparer:
            comparison = self.comparer.compare({_TARGET: sentences}, self.group_by)
        rows = self.tables.new_rows_of(batches) if batches[1:] else sentences
        names = comparison.nearest(_TARGET) if comparison else list(self.sources)
        usual = list(map(self._source, names)) or [self.periods.usual]
        estimator, past, once = self._estimator(), self.periods.past, self.alerts.once
        night = Night.of(
            _TARGET, rows, period.counts, usual[0], self.group_by, estimator, past, once
        )
        self.periods.save(night)
        parts = [night.measures(each, self.group_by) for each in usual if estimator]
        parts.insert(0, comparison.table if comparison else MEASURE_ROWS.empty_table())
        self._report(batch, period, night, comparison, pa.concat_tables(parts), sections, sentences)
        if not once and period.counts[WHOLE, RECORDS, ""] >= _PERIOD_RECORDS:
            self.periods.close()

    def _estimator(self) -> Estimator | None:
        model, tagger = self.current.given, self.current.tagger
        if tagger and model.id not in self._estimators:
            own = model.with_threshold(self.current.tagging.threshold)
            self._estimators = {model.id: Estimator.of(own, tagger, self.reference_tagger)}
        return self._estimators.get(model.id)

    def _source(self, name: str) -> Usual:
        """A source can't have rejects, so for those the stream's own past is the standard."""
        assert self.comparer is not None
        if name not in self._usual:
            rows, tagged = self.sources[name], self.comparer.tagged.get(name)
            self._usual[name] = Usual.of(name, rows, tagged, self.group_by, self._estimator())
        usual, past = self._usual[name], self.periods.usual.counts
        own = {key: n for key, n in past.items() if key[1] in (RECORDS, "rejected", "unwanted")}
        return replace(usual, counts=Counter({**usual.counts, **own}))

    def _count_entities(self, sentences: SparkDataset) -> None:
        """And the sentences that were left untagged, for each reason."""
        reason = "untagged" if "untagged" in sentences.schema.names else "string(null)"
        rows = sentences.frame.selectExpr(f"{reason} AS reason", "size(entities) AS n", "1 AS one")
        for cause, entities, untagged in rows.groupBy("reason").sum("n", "one").collect():
            name, found = (f"untagged_{cause}", untagged) if cause else ("entities", entities or 0)
            self.job.summary[name] = self.job.summary.get(name, 0) + found

    def _names(self, now: range, sentences: SparkDataset) -> NameSection:
        """Compare the names of these batches with those of a bounded number before them."""
        before = range(max(now.start - BASELINE_BATCHES, 1), now.start)
        trend = range(max(now.stop - TREND_BATCHES, 1), now.stop)
        rows = self.tables.rows_of("names", trend).withColumnRenamed("batch", "period")
        names = compare_names(SparkDataset.of(rows.select(*PERIODS.names)), now, before)
        return NameSection.of(_named(now), _named(before), names, sentences, trend)

    def _report(
        self,
        batch: Pending,
        period: Period,
        night: Night,
        comparison: Comparison | None,
        measures: pa.Table,
        sections: Sequence[NameSection],
        sentences: SparkDataset | None,
    ) -> None:
        job, output, past = self.job, self.tables.state.output, None
        crossed = crossings(comparison, self.thresholds, are_batches=True, measures=measures)
        if self.history is not None:
            append_history(job.spark, self.history, measures, batch.id)
            past = read_history(job.spark, self.history, [_TARGET])
        examples = {_TARGET: example_sentences(sentences)} if sentences and comparison else {}
        at = datetime.fromisoformat(period.at)
        page = divergence_page(comparison, examples, past, None, crossed, sections, [night], at)
        job.run.log_metrics(metrics_of(measures, [night]), batch.number)
        job.summary |= night.estimate.measures() if night.estimate else {}
        job.summary["findings"] = finding_rows([night]).to_pylist()
        job.summary["report"] = str(output / "report.html")

        # A later batch of the period may clear a finding, as when a missing host's file comes.
        found = finding_alerts([night]) if self.fail_on_findings else []
        self.alerts.remove(of_period := f"batch-{period.first:06}-findings")
        # A scheduled run that ends with an alert leaves a report that shows it.
        if crossed or found or not (self.alerts.once and self.alerts.unreported()):
            with staged(output / "findings.csv", overwrite=True) as draft:
                write_csv(finding_rows([night]), draft)
            (output / "report.html").write_bytes(page.encode())
            job.run.log_text(page, "report.html")
        for name, alerts in ((f"batch-{batch.number:06}", crossed), (of_period, found)):
            if alerts:
                (kept := output / "reports" / f"{name}.html").write_bytes(page.encode())
                self.alerts.add(name, batch.number, list(map(str, alerts)), str(kept))


def _dropped_in(deliveries: pa.Table) -> Counts:
    """A file that has grown is left out, since most of its records were counted before."""
    counts = Counts()
    for row in deliveries.drop_columns("rejects").to_pylist():
        if row["status"] != Status.UNAVAILABLE and not row["replaces"]:
            counts += dropped("rejected", row["rejected"])
            counts += dropped("unwanted", row.get("filtered_as_other_language") or 0)
            counts += dropped("empty", row.get("filtered_as_empty") or 0)
            for host in row.get("empty") or ():
                counts += dropped("empty", host["counts"], host["values"])
    return counts


def _named(batches: range) -> str:
    if len(batches) > 1:
        return f"batches {batches[0]} to {batches[-1]}"
    return f"batch {batches.start}"
