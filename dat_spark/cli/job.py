"""Build a command, and run its job: on Spark and tracked by default, with its summary printed."""

import inspect
import json
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from functools import cache, cached_property, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.markup import escape

from dat_spark.cli.commands import COMMANDS, Command
from dat_spark.cli.configuration import apply_configuration
from dat_spark.cli.flags import flags_of
from dat_spark.cli.terminal import progress_shown, show_summary
from dat_spark.errors import DatSparkError, ThresholdError
from dat_spark.io.atomic import protect
from dat_spark.workflows.output.destination import Standard
from dat_spark.workflows.runtime.job import Job, summary_json
from dat_spark.workflows.runtime.options import OPTION_NAMES, JobOptions

if TYPE_CHECKING:
    from dat_spark.spark.session import Session


def run_command(
    command: Command,
    arguments: dict[str, Any],
    properties: Mapping[str, Any],
    conf: Path | None,
    *,
    as_json: bool,
    verbose: bool,
) -> None:
    """Call the command's function, and print what it found.

    `properties` has the `spark` and `kafka` sections of the configuration file `conf`.
    """
    function = resolve_name(command.path)
    if not command.options:  # It only looks at something, so it needs no job around it.
        found = function(**arguments)
        if as_json:
            print(json.dumps(found))
        elif command.show:
            command.show(found, arguments)
        return

    shared = {name: arguments.pop(name) for name in OPTION_NAMES & arguments.keys()}
    shared |= {f"{section}_properties": properties.get(section) for section in ("spark", "kafka")}
    # Without `--in-process` the job chooses, whereas `in_process=False` would insist on Spark.
    shared |= {"in_process": shared.get("in_process") or None, "verbose": verbose}
    if command.is_filter:
        arguments["corpus"] = arguments["corpus"] or Standard.INPUT
        arguments["output"] = arguments["output"] or Standard.OUTPUT
    _CommandJob(command, JobOptions.of(shared), arguments, as_json).run_to_end(function, conf)


class _CommandJob(Job):
    def __init__(
        self, command: Command, options: JobOptions, arguments: dict[str, Any], as_json: bool
    ) -> None:
        # The MLflow run names its parameters as the user typed them.
        by_flag = {command.renamed.get(name, name): value for name, value in arguments.items()}
        super().__init__(command.name, options, by_flag)
        self.needs.prefers_spark = True
        self._keywords, self._as_json, self._is_interrupted = arguments, as_json, False
        self._show = None if as_json else command.show

    @cached_property
    def spark(self) -> "Session":
        spark = super().spark
        # PySpark's own handler calls the JVM from inside another call, which fails.
        signal.signal(signal.SIGINT, self._interrupt)
        return spark

    def run_to_end(self, function: Callable[..., Any], conf: Path | None) -> None:
        # A spinner would take over a standard output that carries the data.
        spins = self._keywords.get("output") is not Standard.OUTPUT
        # A scheduler's stop clears away drafts, as Ctrl-C does.
        handlers = {n: signal.signal(n, self._interrupt) for n in (signal.SIGINT, signal.SIGTERM)}
        if "stop" in inspect.signature(function).parameters:  # A stream first ends its batch.
            self._keywords["stop"] = stop = threading.Event()
            signal.signal(signal.SIGTERM, lambda *_: stop.set())
        try:
            with progress_shown(self.name, spins, self.options.verbose), self.started():
                protect([conf])
                self._call(function)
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
        if not self._as_json and not self.prints_data:
            show_summary(self.summary)

    def _call(self, function: Callable[..., Any]) -> None:
        try:
            result = function(**self._keywords, job=self)
        except ThresholdError:  # The work is done, so its summary has something to show.
            self._show_result(None)
            raise
        except Exception as error:
            if self._is_interrupted:  # Py4J and Arrow turn an interrupt into errors of their own.
                raise KeyboardInterrupt from error
            raise
        self._show_result(result)

    def _show_result(self, result: Any) -> None:
        if self._show:
            self._show(result, self._keywords | self.summary)

    def _interrupt(self, *_: object) -> None:
        self._is_interrupted = True
        if "spark" in vars(self):
            from dat_spark.spark.session import cancel_jobs

            cancel_jobs(self.spark)
        raise KeyboardInterrupt

    def _print_json(self, status: str, facts: Mapping[str, Any]) -> None:
        if self._as_json:
            text = summary_json({"job": self.name, "status": status, **facts})
            print(text, file=sys.stderr if self.prints_data else sys.stdout)


@cache
def build(command: Command) -> Any:
    """This imports the command's function, and so all the libraries that it needs."""
    flags = flags_of(command)

    def run(
        context: typer.Context,
        *,
        json: Annotated[bool, _running("--json", "Print the summary as JSON.")] = False,
        verbose: Annotated[
            bool, _running("--verbose", "Show Spark's log, and the full trace of an error.")
        ] = False,
        conf: Annotated[
            Path | None,
            _running(
                "--conf",
                "Read flags from this YAML file. Those on the command line win.",
                is_eager=True,
                callback=_configure,
            ),
        ] = None,
        **values: Any,
    ) -> None:
        arguments = {flag.keyword: flag.argument(values[flag.name]) for flag in flags}
        run_command(command, arguments, context.meta, conf, as_json=json, verbose=verbose)

    context, *of_every_command, _ = inspect.signature(run).parameters.values()
    parameters = [context, *(flag.parameter() for flag in flags), *of_every_command]
    # Typer reads the flags from these two attributes.
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}

    description = (inspect.getdoc(resolve_name(command.path)) or "").partition("\nArgs:")[0]
    app = typer.Typer(add_completion=False)
    app.command(command.name, help=escape(description))(run)
    return typer.main.get_command(app)


def _running(spelling: str, help: str, **more: Any) -> Any:
    return typer.Option(spelling, help=help, rich_help_panel="Running", **more)


def _configure(context: typer.Context, path: Path | None) -> Path | None:
    if path is not None:
        commands = {name: partial(build, command) for name, command in COMMANDS.items()}
        apply_configuration(context, path, commands)
    return path
