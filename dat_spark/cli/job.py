"""The frame of every job: its Spark session, its inputs, its MLflow run and its summary."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from dat_spark.cli.command import Summary
from dat_spark.cli.flags import JobFlags, ReadFlags
from dat_spark.cli.terminal import progress_shown, show_summary
from dat_spark.corpus import audit
from dat_spark.corpus.files import find
from dat_spark.corpus.options import Style
from dat_spark.corpus.reading import Plan, delta_table, fingerprint, is_delta
from dat_spark.dataset import Dataset, LocalDataset, Shared
from dat_spark.errors import DatSparkError, InputError
from dat_spark.output import Output
from dat_spark.progress import report
from dat_spark.secrets import redacted
from dat_spark.tracking.runs import Run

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
        self._audits: list[pa.Table] = []
        self._rejected: Output | None = None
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
        plan, corpus = None, None
        if len(paths) > 1 or not is_delta(paths[0], options):
            plan = Plan.of(paths, options, skips_bad_records=self._rejected is not None)
            corpus = LocalDataset(plan.read, plan.schema)
        elif self.in_process:
            corpus = LocalDataset.of(delta_table(paths[0], options))
        # The first rows show most mistakes, before Spark has cost any time.
        is_empty = corpus is not None and not corpus.head(1).num_rows
        sentences = (
            corpus
            if corpus and (self.in_process or is_empty)
            else self._on_spark(plan, name, style)
        )
        if plan is not None and self._rejected is not None:
            self._audit(sentences, plan, self._rejected)
        if is_empty or (corpus is None and not sentences.head(1).num_rows):
            raise InputError.at(name, None, "the corpus is empty")
        self.run.log_input(role, name, fingerprint(plan or name))
        return sentences

    def run_to_end(self, work: Callable[..., Summary]) -> None:
        started = time.monotonic()
        spins = self._arguments.get("output", "") is not None
        try:
            with progress_shown(self.name, spins, self.flags.verbose), self._exits:
                if self.reading.rejected and self.name != "stream":
                    overwrite = bool(self._arguments.get("overwrite"))
                    self._rejected = Output.of(self.reading.rejected, None, overwrite)
                summary = work(self, **self._arguments) | self._audit_summary()
                summary["seconds"] = round(time.monotonic() - started, 2)
                numbers = {k: v for k, v in summary.items() if type(v) in (int, float)}
                self.run.log_metrics(numbers)
                self.run.log_text(_as_json(summary), "summary.json")
                summary["run_id"] = self.run.id or None
        except Exception as error:
            if self.flags.json and not self.prints_data:
                known = DatSparkError.of(error)
                failure = {"error": str(known), "exit_code": known.exit_code}
                print(_as_json({"job": self.name, "status": "failed", **failure}))
            raise
        if self.flags.json:
            self._print_json({"job": self.name, "status": "done", **summary})
        elif self.is_tracked or not self.prints_data:
            show_summary(summary)

    def _print_json(self, summary: Summary) -> None:
        print(_as_json(summary), file=sys.stderr if self.prints_data else sys.stdout)

    def _on_spark(self, plan: Plan | None, name: str, style: Style | None) -> Dataset:
        from dat_spark.spark.reading import delta_sentences, file_sentences

        if plan is None:
            return delta_sentences(self.spark, name, self.reading.options(style))
        return file_sentences(self.spark, plan)

    def _audit(self, engine: Dataset, plan: Plan, rejected: Output) -> None:
        """A pass of its own, since a job may read its input twice, or only in part."""
        numbers = pa.table({"piece": range(len(plan.pieces))})
        tasks = engine.distribute(numbers, 4 * engine.parallelism)
        step = partial(_audit_pieces, tasks.share(plan))
        self._audits.append(tasks.map(step, audit.AUDIT).collect())
        table = pa.concat_tables(self._audits)
        output = Output(rejected.path, rejected.format, rejected.overwrite or len(self._audits) > 1)
        output.write(LocalDataset.of(audit.rejected_rows(table)))
        counts = audit.record_counts(table)
        audit.require_few_rejects(counts, self.reading.max_rejected_share, str(rejected.path))

    def _audit_summary(self) -> Summary:
        if not self._audits:
            return {}
        table = pa.concat_tables(self._audits)
        return audit.record_counts(table) | {"files": table.drop_columns("rejects").to_pylist()}


def _audit_pieces(shared: Shared[Plan], batch: pa.Table) -> pa.Table:
    plan = shared()
    pieces = (plan.pieces[number] for number in batch["piece"].to_pylist())
    return pa.concat_tables(audit.audit_row(p.file.path, plan.tally(p)) for p in pieces)


def _as_json(summary: Summary) -> str:
    return redacted(json.dumps(summary, default=str))
