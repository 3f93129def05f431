"""The frame of every job: its Spark session, its inputs, its MLflow run and its summary."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dat_spark._util.progress import report
from dat_spark._util.redaction import redacted
from dat_spark.cli.command import Summary
from dat_spark.cli.flags import JobFlags
from dat_spark.cli.read_flags import ReadFlags
from dat_spark.cli.terminal import progress_shown, show_summary
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.files import find
from dat_spark.corpus.options import ReadOptions, Style
from dat_spark.corpus.reading import Plan, delta_table, fingerprint, is_delta
from dat_spark.errors import DatSparkError, InputError
from dat_spark.tracking.runs import Run
from dat_spark.workflows.output import Output
from dat_spark.workflows.rejects import Rejects

if TYPE_CHECKING:
    from dat_spark.spark.session import Connector, Session


class Job:
    """Spark and MLflow start when first needed, so that a mistake is reported at once."""

    def __init__(
        self,
        name: str,
        flags: JobFlags,
        reading: ReadFlags,
        arguments: dict[str, Any],
        properties: Mapping[str, Any],
    ) -> None:
        self.name, self.flags, self.reading = name, flags, reading
        # The `spark` and `kafka` sections of the configuration.
        self.properties = properties
        # A command may set these before it reads anything.
        self.in_process, self.is_tracked = flags.in_process, flags.tracking
        self.prints_data = False
        self._arguments = arguments
        self._connectors: set[Connector] = set()
        self._rejects: Rejects | None = None
        self._exits = ExitStack()

    def expect(self, paths: Iterable[str] = (), delta: bool = False, kafka: bool = False) -> None:
        """Check all inputs before the first is read, and say which jars Spark must start with."""
        for path in paths:
            if is_delta(path, self.reading.options()):
                delta = True
            else:
                find(path)
        self._connectors |= {"delta"} if delta else set()
        self._connectors |= {"kafka"} if kafka else set()

    @cached_property
    def spark(self) -> "Session":
        from dat_spark.spark.session import running_session, start_session

        if (spark := running_session()) is not None:  # It is its owner's to stop.
            return spark
        report("Starting Spark")
        spark = start_session(
            f"dat-spark {self.name}",
            self.flags.master,
            sorted(self._connectors),
            self.properties.get("spark"),
            self.flags.verbose,
        )
        self._exits.callback(spark.stop)
        return spark

    @cached_property
    def run(self) -> Run:
        if not self.is_tracked:
            return Run()
        run = self._exits.enter_context(Run.start(self.name, self.flags.experiment).active())
        given = self._arguments | asdict(self.reading) | {"master": self.flags.master}
        run.log_parameters({name: value for name, value in given.items() if value is not None})
        return run

    def read(self, paths: str | Sequence[str], role: str, style: Style | None = None) -> Dataset:
        """A corpus that is not empty. Raw text is tokenised in `style`, which is the source's."""
        paths = [paths] if isinstance(paths, str) else list(paths)
        name, options = ", ".join(paths), self.reading.options(style)
        self.expect(paths)
        if len(paths) == 1 and is_delta(name, options):
            sentences, digest = self._read_delta(name, options), fingerprint(name)
        else:
            plan = Plan.of(paths, options, skips_bad_records=self._rejects is not None)
            sentences, digest = self._read_files(plan), fingerprint(plan)
        if not sentences.head(1).num_rows:
            raise InputError.at(name, None, "the corpus is empty")
        self.run.log_input(role, name, digest)
        return sentences

    def run_to_end(self, work: Callable[..., Summary]) -> None:
        # A spinner would take over a standard output that may carry the data.
        spins = self._arguments.get("output", "") is not None
        try:
            with progress_shown(self.name, spins, self.flags.verbose), self._exits:
                summary = self._summary_of(work)
        except Exception as error:
            known = DatSparkError.of(error)
            self._print_json("failed", {"error": str(known), "exit_code": known.exit_code})
            raise
        self._print_json("done", summary)
        if not self.flags.json and not self.prints_data:
            show_summary(summary)

    def _summary_of(self, work: Callable[..., Summary]) -> Summary:
        started = time.monotonic()
        if self.reading.rejected:
            output = Output.of(self.reading.rejected, None, bool(self._arguments.get("overwrite")))
            self._rejects = Rejects(output, self.reading.max_rejected_share)
        summary = work(self, **self._arguments)
        summary |= self._rejects.summary() if self._rejects else {}
        summary["seconds"] = round(time.monotonic() - started, 2)
        self.run.log_metrics({k: v for k, v in summary.items() if type(v) in (int, float)})
        self.run.log_text(_as_json(summary), "summary.json")
        return summary | {"run_id": self.run.id or None}

    def _print_json(self, status: str, summary: Summary) -> None:
        if self.flags.json:
            text = _as_json({"job": self.name, "status": status, **summary})
            print(text, file=sys.stderr if self.prints_data else sys.stdout)

    def _read_delta(self, path: str, options: ReadOptions) -> Dataset:
        if self.in_process:
            return LocalDataset.of(delta_table(path, options))
        from dat_spark.spark.reading import delta_sentences

        return delta_sentences(self.spark, path, options)

    def _read_files(self, plan: Plan) -> Dataset:
        local = LocalDataset(plan.read, plan.schema)
        sentences: Dataset = local
        # The first rows show most mistakes, before Spark has cost any time.
        if local.head(1).num_rows and not self.in_process:
            from dat_spark.spark.reading import file_sentences

            sentences = file_sentences(self.spark, plan, local)
        if self._rejects:
            self._rejects.add(plan, sentences)
        return sentences


def _as_json(summary: Summary) -> str:
    return json.dumps(_without_secrets(summary), default=str)


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_secrets(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_secrets, value))
    return redacted(value) if isinstance(value, str) else value
