"""The alerts of a stream, and the watch that it keeps on a model with a budget."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.adaptation.parts.student.relearning import audit_of, audit_trials
from dat_spark.adaptation.parts.student.trials import TRIALS, agreement_within, share_above, tried
from dat_spark.adaptation.sampling import sample_of
from dat_spark.corpus.batch import needed_columns
from dat_spark.divergence.thresholds import alert_error
from dat_spark.errors import warn
from dat_spark.io.location import Location
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.stream.tables import Pending, State
from dat_spark.workflows.runtime.job import Job
from dat_spark.workflows.stream.model import StreamModel
from dat_spark.workflows.stream.student import has_budget, students_in

# The agreement is judged on so many of the latest sampled sentences, so small batches add up.
_JUDGED_SENTENCES = 500
_SAMPLED_SHARE, _MOST_SENTENCES = 0.02, 2_000
# By chance, about one batch in a hundred falls so many standard errors short.
_STANDARD_ERRORS = 2.33


@dataclass
class Alerts:
    """The findings and crossed limits that are to fail the job.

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

    def remove(self, name: str) -> None:
        (self.state.folder / "alerts" / f"{name}.json").remove()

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
class BudgetWatch:
    """Checks a student against the full system, on a sample of each batch.

    On unfamiliar text a student doubts more, and keeps its agreement only by overspending. So the
    agreement is judged as it would be within the budget.
    """

    current: StreamModel
    alerts: Alerts
    min_agreement: float | None
    _trials: dict[tuple[str, str, float], pa.Table] = field(default_factory=dict)

    def __call__(self, batch: Pending, sentences: SparkDataset | None) -> None:
        model, tagger = self.current.model, self.current.tagger
        if tagger is None or sentences is None or not has_budget(model):
            return
        job, alerts = self.alerts.job, []
        for language, own, student, frozen, rows in students_in(model, tagger, sentences):
            # Each round of teaching makes a new student, of which earlier trials say nothing.
            key = self.current.given.id, language, student.most_doubt
            earlier = self._trials.get(key, TRIALS.empty_table())
            if student.audited_share:
                own = own.with_threshold(self.current.tagging.threshold)
                new = audit_trials(own, student, rows, audit_of(student, rows), frozen)
            else:
                size = max(_SAMPLED_SHARE * batch.sentences, _JUDGED_SENTENCES - len(earlier), 1)
                text = rows.select(*needed_columns(rows.schema))
                sample, _ = sample_of(text, int(min(size, _MOST_SENTENCES)))
                new = tried(own, student, rows, sample, frozen)
            if not pc.sum(new["tokens"]).as_py():
                continue
            trials = pa.concat_tables([earlier, new])[-max(len(new), _JUDGED_SENTENCES) :]
            self._trials[key] = trials
            agreement, error = agreement_within(trials, student.share)
            spent = share_above(trials, student.most_doubt)
            prefix = f"{language}_" if language else ""
            figures = {f"{prefix}agreement": agreement, f"{prefix}budget_spent": round(spent, 2)}
            job.summary |= figures
            job.run.log_metrics({f"batch_{n}": value for n, value in figures.items()}, batch.number)
            if self.min_agreement and agreement + _STANDARD_ERRORS * error < self.min_agreement:
                alerts.append(
                    f"within its budget of {student.share:g}, the {prefix}agreement with the full "
                    f"system is {agreement:.1f}, below {self.min_agreement:g}, and {spent:.0%} of "
                    "the tokens go to the frozen model; learn the model again on this text"
                )
        if alerts:
            self.alerts.add(f"batch-{batch.number:06}-agreement", batch.number, alerts)
