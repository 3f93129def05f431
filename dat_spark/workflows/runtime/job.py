"""The frame of every job: its engine, its inputs, its MLflow run and its summary.

A workflow is a function that takes its command's options as keywords:

    def count(corpus, **options):
        with running("count", options, locals()) as job:
            job.summary["sentences"] = job.read(corpus, "input").collect().num_rows
        return job.summary
"""

import json
import os
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from dat_spark._util.progress import TimeLeft, report
from dat_spark._util.redaction import redacted
from dat_spark.adaptation.model import Model
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.options import ReadOptions, Style
from dat_spark.corpus.reading.files import File
from dat_spark.corpus.reading.formats import DetectedFormat, look_at
from dat_spark.corpus.reading.plan import Plan, delta_table, fingerprint, is_delta, look_in_process
from dat_spark.errors import (
    ConfigError,
    DatSparkError,
    EmptyCorpusError,
    OutputError,
    ThresholdError,
)
from dat_spark.frozen.devices import without_gpu
from dat_spark.frozen.meter import Account
from dat_spark.io.atomic import inputs_protected, protect
from dat_spark.io.location import Location, PathLike, reading_position
from dat_spark.tracking.runs import Run
from dat_spark.workflows.output.destination import Destination, Output, OutputFormat, Standard
from dat_spark.workflows.output.rejects import Rejects
from dat_spark.workflows.output.tasks import note_piece
from dat_spark.workflows.runtime.corpora import Corpus, paths_of, table_dataset, table_of
from dat_spark.workflows.runtime.engine import Needs, spark_for
from dat_spark.workflows.runtime.options import JobOptions
from dat_spark.workflows.runtime.saved import as_model

if TYPE_CHECKING:
    from dat_spark.spark.session import Session

# With more files than this to open, a Spark job is quicker than the driver.
_MOST_LOOKS_ON_DRIVER = 200

_COSTS = "Frozen model calls: {calls:,}; characters: {characters:,}; cache hits: {cache_hits:,}"

# Its numbers become the metrics of the job's MLflow run.
Summary = dict[str, Any]


@contextmanager
def running(
    name: str, options: Mapping[str, Any], arguments: Mapping[str, Any], known: Collection[str] = ()
) -> Iterator["Job"]:
    """The job of one call of a workflow.

    `options` are the keywords of `JobOptions`, or `job=` for a job that the caller has started.
    `arguments` are the workflow's own, for the MLflow run, and `known` any further keywords.
    """
    if "job" in options:
        yield options["job"]
        return
    with Job(name, JobOptions.of(options, [*arguments, *known]), arguments).started() as job:
        yield job


class Job:
    """Spark and MLflow start when first needed, so that a mistake is reported at once."""

    def __init__(self, name: str, options: JobOptions, arguments: Mapping[str, Any]) -> None:
        self.name, self.options, self.summary = name, options, Summary()
        # A workflow may set these before it reads anything.
        self.needs = Needs()
        self.is_tracked = options.tracking
        # For slow work on each sentence: about how much of the input a Spark task gets.
        self.task_bytes: int | None = None
        # Whether standard output carries the job's rows.
        self.prints_data = False
        caps = {"calls": options.max_calls, "characters": options.max_characters}
        self.account = Account(
            Location.of(options.cache).resolved() if options.cache else None,
            {unit: most for unit, most in caps.items() if most is not None},
            options.max_rejected_share,
        )
        self._arguments = {n: v for n, v in arguments.items() if _is_parameter(v)}
        self._logged: set[str] = set()
        self._rejects: Rejects | None = None
        self._output: Output | None = None
        self._exits = ExitStack()

    @contextmanager
    def started(self) -> Iterator[Self]:
        """On leaving, the summary is completed and tracked, and all that the job started ends."""
        started = time.monotonic()
        with inputs_protected(), _full_disk_named(), self.account.opened(), self._exits:
            if self.options.rejected:
                overwrite = bool(self._arguments.get("overwrite"))
                output = Output.of(self.options.rejected, None, overwrite)
                self._rejects = Rejects(output, self.options.max_rejected_share)
            try:
                yield self
            except ThresholdError as alert:  # The work is done, so it has a summary too.
                self._complete_summary(started)
                alert.summary = self.summary
                raise
            self._complete_summary(started)

    def _complete_summary(self, started: float) -> None:
        if self._rejects:
            self._rejects.settle()
            self._rejects.list_documents(self.account.rejects)
            self.summary |= self._rejects.summary()
        if costs := self.account.summary():
            self.summary |= costs
            report(_COSTS.format(**costs))
        self.summary["seconds"] = round(time.monotonic() - started, 2)
        self.run.log_metrics({k: v for k, v in self.summary.items() if type(v) in (int, float)})
        self.run.log_text(summary_json(self.summary), "summary.json")
        self.summary["run_id"] = self.run.id or None

    def expect(
        self,
        corpora: Iterable[Corpus] = (),
        delta: bool | Sequence[str] = False,
        kafka: bool = False,
        small_bytes: float = 0,
    ) -> None:
        """Check and protect all inputs before the first is read. An input may be `None`.

        `delta` and `kafka` say that the job needs Spark, with those jars. Give `delta` the tables'
        paths, to get the jars of their stores too. `small_bytes` is as in `Needs`.
        """
        for corpus in corpora:
            self.needs.add_input(corpus, self.read_options())
        if delta:
            self.needs.connectors.add("delta")
            self.needs.delta_tables += [] if isinstance(delta, bool) else delta
        if kafka:
            self.needs.connectors.add("kafka")
        self.needs.spark |= bool(delta or kafka)
        self.needs.small_bytes = self.needs.small_bytes or small_bytes

    @cached_property
    def in_process(self) -> bool:
        return self.needs.runs_in_process(self.options)

    @cached_property
    def spark(self) -> "Session":
        self._exits.enter_context(without_gpu())  # The machine's GPUs are for Spark to hand out.
        return spark_for(self.name, self.needs, self.options, self.is_tracked, self._exits)

    @cached_property
    def run(self) -> Run:
        if not self.is_tracked:
            return Run()
        run = self._exits.enter_context(Run.start(self.name, self.options.experiment).active())
        run.logs_text = self.options.log_text
        shared = ("master", "tokenisation", "rejected", "max_rejected_share")
        given = asdict(self.options.reading) | {n: getattr(self.options, n) for n in shared}
        self._log_new(run, given | self._arguments)
        return run

    @property
    def records_rejected(self) -> int:
        """So far. A job that writes no rows has counted an input's when `read` returns."""
        return int(self._rejects.summary()["records_rejected"]) if self._rejects else 0

    def log_parameters(self, values: Mapping[str, Any]) -> None:
        """Those that the run has already are passed over, as MLflow refuses a second value."""
        self._log_new(self.run, values)

    def read_options(self, style: Style | None = None) -> ReadOptions:
        """`style` is the source's tokenisation, which holds unless the user named another."""
        chosen = self.options.tokenisation or style or ReadOptions.tokenisation
        return replace(self.options.reading, tokenisation=chosen)

    def read(self, corpus: Corpus, role: str, style: Style | None = None) -> Dataset:
        """A corpus in any form, on the job's engine. Raw text is tokenised in `style`."""
        self.expect([corpus])
        options = self.read_options(style)
        if paths := paths_of(corpus):
            rows = self._read_paths(paths, role, options)
        elif table := table_of(corpus):
            rows = self._read_table(table, role, options, self.options.tokenisation or style)
        else:
            name = "the corpus" if role in ("input", "gold") else f"the {role}"
            rows = table_dataset(corpus, name, options, self.options.tokenisation or style)
        # One DataFrame among the corpora takes them all to Spark.
        if isinstance(rows, LocalDataset) and (self.needs.session or not self.in_process):
            from dat_spark.spark.dataset import SparkDataset

            return SparkDataset(self.spark.range(0), rows.schema).distribute(rows.collect())
        return rows

    def model(self, model: Model | PathLike) -> Model:
        """A model, or the one that is saved at a path or named in MLflow."""
        return as_model(model)

    def use_model(self, model: Model) -> None:
        """Record which model the job applies."""
        self.run.set_tag("model_id", model.id)
        self.summary["model_id"] = model.id

    def output(
        self, given: Destination, format: OutputFormat | None, overwrite: bool
    ) -> Output | None:
        """A place for the job's rows, or None if they go back to the caller.

        Call it before `read`: a wrong place then costs no work, and the records are counted in the
        pass that writes the rows.
        """
        if given is None and format is not None:
            raise ConfigError("--output-format needs --output")
        if given is None:
            return None
        path = None if isinstance(given, Standard) else os.fspath(given)
        if path and (rejected := self.options.rejected) and _overlap(rejected, path):
            raise ConfigError(f"--rejected {rejected} and --output {path} must lie apart")
        output = self._output = Output.of(path, format, overwrite)
        if path is None:
            self.needs.one_process, self.is_tracked, self.prints_data = True, False, True
        elif output.needs_spark and self.options.in_process:
            raise ConfigError(f"{path} is written by Spark, so it can't go with --in-process")
        elif output.needs_spark:
            self.needs.spark = True
            self.needs.tables += filter(None, [output.table])
            self.expect(delta=output.format == "delta" and (bool(output.table) or [path]))
        return replace(output, check_audit=self._rejects.settle if self._rejects else None)

    def _log_new(self, run: Run, values: Mapping[str, Any]) -> None:
        new = {n: v for n, v in values.items() if v not in (None, ()) and n not in self._logged}
        self._logged.update(new)
        run.log_parameters(new)

    def _read_paths(self, paths: list[str], role: str, options: ReadOptions) -> Dataset:
        name = ", ".join(paths)
        if len(paths) == 1 and is_delta(name, options):
            sentences, digest = self._read_delta(name, options), fingerprint(name)
        else:
            plan = Plan.of(paths, options, self._rejects is not None, self._look_all)
            if plan.columns:
                self.summary.setdefault("columns", {})[name] = list(plan.columns)
            protect(piece.file.path for piece in plan.pieces)  # A manifest names more files.
            sentences, digest = self._read_files(plan, role), fingerprint(plan)
        if not sentences.head(1).num_rows:
            raise EmptyCorpusError.at(name, None, "the corpus is empty")
        self.run.log_input(role, name, digest)
        return sentences

    def _look_all(self, files: list[File], options: ReadOptions) -> list[DetectedFormat]:
        if self.in_process or len(files) <= _MOST_LOOKS_ON_DRIVER:
            return look_in_process(files, options)
        from dat_spark.spark.dataset import on_executors

        return on_executors(self.spark, partial(look_at, options=options), files)

    def _read_table(
        self, name: str, role: str, options: ReadOptions, style: Style | None
    ) -> Dataset:
        from dat_spark.spark.reading import catalog_frame

        if self._output and (self._output.table or "").lower() == name.lower():
            raise OutputError(f"table:{name} is an input of this job, so it is not replaced")
        is_collected = self.in_process
        frame = catalog_frame(self.spark, name)
        self.run.set_tag(f"{role}_table", name)
        rows = table_dataset(frame, name, options, style)
        return LocalDataset.of(rows.collect()) if is_collected else rows

    def _read_delta(self, path: str, options: ReadOptions) -> Dataset:
        if self.in_process:
            return LocalDataset.of(delta_table(path, options))
        from dat_spark.spark.reading import delta_sentences

        return delta_sentences(self.spark, path, options)

    def _read_files(self, plan: Plan, role: str) -> Dataset:
        plan = replace(plan, on_piece_read=note_piece)
        local = LocalDataset(partial(_read_with_progress, plan, f"The {role}"), plan.schema)
        sentences: Dataset = local
        # The first rows show most mistakes, before Spark has cost any time.
        is_empty = not local.head(1).num_rows
        if not (is_empty or self.in_process):
            from dat_spark.spark.reading import file_sentences

            sentences = file_sentences(self.spark, plan, local, self.task_bytes)
        if self._rejects:
            self._rejects.expect(plan, sentences)
            if is_empty or self._output is None:
                self._rejects.settle()
        return sentences


def _read_with_progress(plan: Plan, role: str) -> Iterator[pa.Table]:
    """A batch counts as done when the next is asked for, so the work on it is included."""
    # A manifest gives no sizes, so each of its files counts the same.
    sizes = {Location.of(piece.file.path): piece.file.size or 1 for piece in plan.pieces}
    ends, progress = dict(zip(sizes, accumulate(sizes.values()), strict=True)), TimeLeft(role)
    total = sum(sizes.values())
    for batch in plan.read():
        file, offset = reading_position() or (None, 0)
        yield batch
        if file in sizes:
            unread = 0 if offset is None else max(sizes[file] - offset, 0)
            progress.update((ends[file] - unread) / total)


def _overlap(first: str, second: str) -> bool:
    return Location.of(first).resolved().overlaps(Location.of(second).resolved())


def _is_parameter(value: Any) -> bool:
    """Whether an argument is worth recording: not a table, a model or a function."""
    entries = value if isinstance(value, list | tuple) else [value]
    return all(isinstance(entry, str | int | float | os.PathLike) for entry in entries)


@contextmanager
def _full_disk_named() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if (known := DatSparkError.of(error)) is not error and isinstance(known, OutputError):
            raise known from error
        raise


def summary_json(summary: Summary) -> str:
    return json.dumps(_without_secrets(summary), default=str)


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_secrets(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_secrets, value))
    return redacted(value) if isinstance(value, str) else value
