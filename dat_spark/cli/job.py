"""A job as a command runs it: on Spark and tracked by default, with its summary printed."""

import signal
import sys
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dat_spark.cli.flags import JobFlags
from dat_spark.cli.read_flags import ReadFlags
from dat_spark.cli.terminal import progress_shown, show_summary
from dat_spark.errors import DatSparkError, ThresholdError
from dat_spark.io.protection import protect
from dat_spark.workflows.runtime.job import Job
from dat_spark.workflows.runtime.options import JobOptions
from dat_spark.workflows.runtime.summary import Summary, as_json

if TYPE_CHECKING:
    from dat_spark.spark.session import Session


class CommandJob(Job):
    def __init__(
        self,
        name: str,
        flags: JobFlags,
        reading: ReadFlags,
        arguments: dict[str, Any],
        properties: Mapping[str, Any],
    ) -> None:
        """`properties` has the `spark` and `kafka` sections of the configuration."""
        options = JobOptions(
            master=flags.master,
            in_process=flags.in_process or None,
            spark_properties=properties.get("spark", {}),
            kafka_properties=properties.get("kafka", {}),
            tracking=flags.tracking,
            log_text=flags.log_text,
            experiment=flags.experiment,
            verbose=flags.verbose,
            rejected=reading.rejected,
            max_rejected_share=reading.max_rejected_share,
            tokenisation=reading.tokenisation,
            reading=reading.options(),
        )
        super().__init__(name, options, arguments)
        self.flags, self.needs.prefers_spark = flags, True
        self._flag_values, self._is_interrupted = arguments, False

    @cached_property
    def spark(self) -> "Session":
        spark = super().spark
        # PySpark's own handler calls the JVM from inside another call, which fails.
        signal.signal(signal.SIGINT, self._interrupt)
        return spark

    def run_to_end(self, work: Callable[..., None]) -> None:
        # A spinner would take over a standard output that may carry the data.
        spins = self._flag_values.get("output", "") is not None
        # A scheduler's stop clears away drafts, as Ctrl-C does.
        handlers = {n: signal.signal(n, self._interrupt) for n in (signal.SIGINT, signal.SIGTERM)}
        try:
            with progress_shown(self.name, spins, self.flags.verbose), self.started():
                protect([self.flags.conf])
                self._work(work)
        except (Exception, KeyboardInterrupt) as error:
            known = DatSparkError.of(KeyboardInterrupt() if self._is_interrupted else error)
            done = known.summary if isinstance(known, ThresholdError) else {}
            self._print_json("failed", {**done, "error": str(known), "exit_code": known.exit_code})
            if known is error:
                raise
            raise known from error
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
        self._print_json("done", self.summary)
        if not self.flags.json and not self.prints_data:
            show_summary(self.summary)

    def _work(self, work: Callable[..., None]) -> None:
        try:
            work(self, **self._flag_values)
        except Exception as error:
            if self._is_interrupted:  # Py4J and Arrow turn an interrupt into errors of their own.
                raise KeyboardInterrupt from error
            raise

    def _interrupt(self, *_: object) -> None:
        self._is_interrupted = True
        if "spark" in vars(self):
            from dat_spark.spark.failures import cancel_jobs

            cancel_jobs(self.spark)
        raise KeyboardInterrupt

    def _print_json(self, status: str, summary: Summary) -> None:
        if self.flags.json:
            text = as_json({"job": self.name, "status": status, **summary})
            print(text, file=sys.stderr if self.prints_data else sys.stdout)
