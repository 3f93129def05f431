"""What a stream does with each committed batch: it measures it, and checks the user's limits."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.parts.student.learning import (
    TRIALS,
    agreement_within,
    share_above,
    student_of,
    tried,
)
from dat_spark.adaptation.preparing import prepared
from dat_spark.adaptation.sampling import sample_of
from dat_spark.corpus.batch import needed_columns
from dat_spark.divergence.comparison import Comparer
from dat_spark.divergence.names.comparison import BASELINE_BATCHES, TREND_BATCHES, compare_names
from dat_spark.divergence.names.counting import PERIODS
from dat_spark.divergence.names.mentions import has_entities
from dat_spark.divergence.profile import Instruments
from dat_spark.divergence.store import add_batch
from dat_spark.divergence.thresholds import Alert, Threshold, crossings
from dat_spark.errors import warn
from dat_spark.io.location import Location
from dat_spark.reports.divergence import EXAMPLE_SENTENCES, divergence_page
from dat_spark.reports.names import NameSection, names_page
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.history import append_history, read_history
from dat_spark.spark.stream.tables import Pending, State, Tables
from dat_spark.workflows.divergence import alert_error, whole_rows
from dat_spark.workflows.runtime.job import Job
from dat_spark.workflows.stream_model import StreamModel

_TARGET = "stream"

# The agreement is judged on so many of the latest sampled sentences, so small batches add up.
_JUDGED_SENTENCES = 500
_SAMPLED_SHARE, _MOST_SENTENCES = 0.02, 2_000
# By chance, about one batch in a hundred falls so many standard errors short.
_STANDARD_ERRORS = 2.33


@dataclass
class Alerts:
    """The limits that batches have crossed.

    They stay in the stream's state up to the end of a run, so a later kill loses none.
    """

    job: Job
    state: State
    once: bool

    def add(self, name: str, batch: int, alerts: Sequence[str], report: str | None = None) -> None:
        """Alerts that are added again under one name replace those that it had."""
        texts = [f"batch {batch}: {alert}" for alert in alerts]
        record = json.dumps({"report": report, "alerts": texts})
        (self.state.folder / "alerts" / f"{name}.json").write_bytes(record.encode())
        if not self.once:
            self.job.run.set_alert(alert := alert_error(texts, report))
            warn(alert.message)

    def unreported(self) -> list[Location]:
        files = (entry.location for entry in (self.state.folder / "alerts").children())
        return [file for file in files if file.name.endswith(".json")]

    def raise_any(self) -> None:
        """End the job with the alerts that no run has ended with yet."""
        if files := self.unreported():
            kept = [json.loads(file.read_bytes()) for file in files]
            self.job.summary["alerts"] = [alert for each in kept for alert in each["alerts"]]
            for file in files:
                file.remove()
            raise alert_error(self.job.summary["alerts"], kept[0]["report"])


@dataclass
class DriftWatch:
    """Measures a batch's words and names against the sources and the earlier batches.

    It may be called twice for a batch, if a kill cuts the first call off.
    """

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
        comparison = self.comparer.compare({_TARGET: sentences}, self.group_by)
        alerts = crossings(comparison, self.thresholds, are_batches=True)
        examples = {_TARGET: sentences.select("tokens").head(EXAMPLE_SENTENCES)}
        past = None
        if self.history is not None:
            append_history(self.job.spark, self.history, comparison.table, batch.id)
            past = read_history(self.job.spark, self.history, [_TARGET])
        page = divergence_page(comparison, examples, past, None, alerts, sections)
        self._publish(batch, page, alerts)
        values = {
            f"{row['measure']}/{row['source']}/{_TARGET}": row["value"]
            for row in whole_rows(comparison.table)
            if row["value"] is not None
        }
        self.job.run.log_metrics(values, batch.number)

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


def has_budget(model: Model) -> bool:
    return any(map(student_of, (model, *model.by_language.values())))


@dataclass
class BudgetWatch:
    """Checks a student against the full system, on a sample of each batch.

    On unfamiliar text a student doubts more, and keeps its agreement only by overspending. So the
    agreement is judged as it would be within the budget.
    """

    current: StreamModel
    alerts: Alerts
    min_agreement: float | None
    _trials: dict[tuple[str, str], pa.Table] = field(default_factory=dict)

    def __call__(self, batch: Pending, sentences: SparkDataset) -> None:
        if self.current.tagger is None:
            return
        model, job, alerts = self.current.given, self.alerts.job, []
        for language, own in (model.by_language or {"": model}).items():
            if (budget := student_of(own)) is None:
                continue
            earlier = self._trials.get((model.id, language), TRIALS.empty_table())
            size = max(_SAMPLED_SHARE * batch.sentences, _JUDGED_SENTENCES - len(earlier), 1)
            new = self._tried(sentences, language, int(min(size, _MOST_SENTENCES)))
            if not pc.sum(new["tokens"]).as_py():
                continue
            trials = pa.concat_tables([earlier, new])[-max(len(new), _JUDGED_SENTENCES) :]
            self._trials[model.id, language] = trials
            agreement, error = agreement_within(trials, budget.share)
            spent = share_above(trials, budget.most_doubt)
            prefix = f"{language}_" if language else ""
            figures = {f"{prefix}agreement": agreement, f"{prefix}budget_spent": round(spent, 2)}
            job.summary |= figures
            job.run.log_metrics({f"batch_{n}": value for n, value in figures.items()}, batch.number)
            if self.min_agreement and agreement + _STANDARD_ERRORS * error < self.min_agreement:
                alerts.append(
                    f"within its budget of {budget.share:g}, the {prefix}agreement with the full "
                    f"system is {agreement:.1f}, below {self.min_agreement:g}, and {spent:.0%} of "
                    "the tokens go to the frozen model; learn the model again on this text"
                )
        if alerts:
            self.alerts.add(f"batch-{batch.number:06}-agreement", batch.number, alerts)

    def _tried(self, sentences: SparkDataset, language: str, size: int) -> pa.Table:
        model, tagger, frame = self.current.model, self.current.tagger, sentences.frame
        assert tagger is not None
        if "untagged" in frame.columns:
            frame = frame.where(frame["untagged"].isNull())
        if language and tagger.by_language:
            if language not in tagger.by_language:
                return TRIALS.empty_table()
            # Tagging has routed the rows already, and left each one's route in `language`.
            frame, tagger = frame.where(frame["language"] == language), tagger.by_language[language]
        tagger, (model,) = prepared(tagger, [model.for_language(language)])
        if (student := student_of(model)) is None:  # It was learned with another frozen model.
            return TRIALS.empty_table()
        rows = SparkDataset.of(frame).select(*needed_columns(sentences.schema))
        return tried(model, student, rows, sample_of(rows, size)[0], tagger)
