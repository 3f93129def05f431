"""The limits that a stream's batches have crossed."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from dat_spark.errors import warn
from dat_spark.io.location import Location
from dat_spark.spark.stream.tables import State
from dat_spark.workflows.divergence import alert_error
from dat_spark.workflows.runtime.job import Job


@dataclass
class Alerts:
    """They stay in the stream's state up to the end of a run, so a later kill loses none."""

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
