"""`dat-spark`: the list of commands, and the turning of errors into one line and an exit code."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer

from dat_spark import __version__
from dat_spark.cli.assess import assess
from dat_spark.cli.compare import compare
from dat_spark.cli.control import control
from dat_spark.cli.demo import demo
from dat_spark.cli.divergence import divergence
from dat_spark.cli.doctor import doctor, jars
from dat_spark.cli.evaluate import evaluate
from dat_spark.cli.fetch import fetch
from dat_spark.cli.inspect import inspect
from dat_spark.cli.learn import learn
from dat_spark.cli.mixture import mixture
from dat_spark.cli.redact import redact
from dat_spark.cli.registry import register, rollback
from dat_spark.cli.review import review
from dat_spark.cli.stream import stream
from dat_spark.cli.tag import tag
from dat_spark.cli.translate import translate
from dat_spark.cli.upkeep import upkeep
from dat_spark.errors import DatSparkError, flags_shown

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(demo)
app.command()(fetch)
app.command()(assess)
app.command()(learn)
app.command()(review)
app.command()(translate)
app.command()(tag)
app.command()(redact)
app.command()(stream)
app.command()(upkeep)
app.command()(evaluate)
app.command()(inspect)
app.command()(divergence)
app.add_typer(mixture, name="mixture")
app.command()(doctor)
app.command()(jars)
app.command()(control)
app.command()(compare)
app.command()(register)
app.command()(rollback)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(__version__)
        raise typer.Exit


@app.callback()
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
    atexit.unregister(gc.freeze)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    # Processes are the unit of parallelism, and idle BLAS threads only cost time to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with flags_shown(), _rare_collections():
        try:
            app(arguments, prog_name="dat-spark")
        except Exception as error:
            from dat_spark.cli.terminal import say

            if "--verbose" in arguments:
                import traceback

                say(traceback.format_exc())
            known = DatSparkError.of(error)
            say(f"error: {known}")
            sys.exit(known.exit_code)
