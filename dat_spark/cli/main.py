"""`dat-spark`: choose the command, and turn an error into one line and an exit code."""

import atexit
import gc
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from dat_spark import __version__
from dat_spark.cli.commands import COMMANDS, GROUPS, MIXTURE
from dat_spark.cli.terminal import say
from dat_spark.errors import DatSparkError, flags_shown


class _Listed(TyperCommand):
    """A command's line in the help. The command itself is built only when it is chosen."""

    def make_context(self, info_name: str | None, args: list[str], *more: Any, **named: Any) -> Any:
        from dat_spark.cli.job import build

        name = f"{named['parent'].command_path} {info_name}".partition(" ")[2]
        return build(COMMANDS[name]).make_context(info_name, args, *more, **named)


def _jars(
    connectors: Annotated[
        list[str], typer.Argument(help="The job uses these: any of delta, kafka, s3 and azure.")
    ],
) -> None:
    """Print what `spark-submit --packages` needs, for the Spark that is installed here."""
    from dat_spark.spark.versions import packages

    print(packages(connectors))


def _app() -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_options)
    mixture = typer.Typer(
        no_args_is_help=True, help="Predict accuracy on new text, and choose a mixture of sources."
    )
    for group, commands in (*GROUPS.items(), (None, MIXTURE)):
        for command in commands:
            parent = app if group else mixture
            name, summary = command.name.removeprefix("mixture "), command.summary()
            parent.command(name, cls=_Listed, help=summary, rich_help_panel=group)(lambda: None)
    app.command("jars", rich_help_panel="Run in production")(_jars)
    app.add_typer(mixture, name="mixture", rich_help_panel="Parsing")
    return app


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(__version__)
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Make a frozen NLP model work on a new domain by rewriting the text."""


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Imports make many lasting objects, and searching them for cycles slows start and exit."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    atexit.unregister(_skip_last_collection)
    atexit.register(_skip_last_collection)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _skip_last_collection() -> None:
    # Triton, which PyTorch imports, would print a long report of the objects that are left.
    if "triton" not in sys.modules:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    # Processes are the unit of parallelism, and idle BLAS threads only cost time to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with flags_shown(), _rare_collections():
        try:
            _app()(arguments, prog_name="dat-spark")
        except Exception as error:
            if "--verbose" in arguments:
                say(traceback.format_exc())
            known = DatSparkError.of(error)
            say(f"error: {known}")
            sys.exit(known.exit_code)
