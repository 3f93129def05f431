"""Turn an entry of the list of commands into a Typer command that runs its job."""

import inspect
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from rich.markup import escape

from dat_spark.cli.commands import COMMANDS, Command
from dat_spark.cli.configuration import apply_configuration
from dat_spark.cli.flags import flags_of
from dat_spark.cli.job import run_command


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
