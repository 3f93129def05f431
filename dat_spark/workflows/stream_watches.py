"""The alerts of a stream, and the watch that it keeps on a model with a budget."""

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
from dat_spark.errors import warn
from dat_spark.io.location import Location
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.stream.tables import Pending, State
from dat_spark.workflows.divergence import alert_error
from dat_spark.workflows.runtime.job import Job
from dat_spark.workflows.stream_model import StreamModel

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

    def __call__(self, batch: Pending, sentences: SparkDataset | None) -> None:
        if self.current.tagger is None or sentences is None:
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
