"""What the user sees. Results go to standard output, and all else to standard error."""

import logging
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from rich.console import Console
from rich.table import Table

from dat_spark._util.progress import log
from dat_spark._util.redaction import redacted
from dat_spark.errors import DatSparkWarning

# Crawled text must not steer the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# These keys of `--json` all hold the same figure.
_NAMES = dict.fromkeys(
    ("changed_by_repair", "changed_by_model", "changed_answers_share"),
    "share of entities that the adaptation changes",
)
_LEFT_OUT_IF_0 = ("word_pairs", "rules")


def console(stderr: bool = False) -> Console:
    shown = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not shown.is_terminal:
        shown.width = 200
    return shown


def plain(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 1 else f"{value:.3g}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], "" if value is None else str(value))


def say(message: str) -> None:
    console(stderr=True).print(plain(redacted(message)), soft_wrap=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "") -> None:
    table = Table(box=None, pad_edge=False, show_header=bool(header))
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    if title:
        console().print(plain(title), style="bold")
    console().print(table, "")


def show_summary(summary: Mapping[str, Any]) -> None:
    """Its single values, and the columns that were read. All else is for `--json`."""
    for name, lines in summary.get("columns", {}).items():
        say(f"  columns of {name}: {'; '.join(lines)}")
    shown = {
        _NAMES.get(name, name.replace("_", " ")): value
        for name, value in summary.items()
        if not isinstance(value, list | dict | None) and (value or name not in _LEFT_OUT_IF_0)
    }
    for name, value in shown.items():
        say(f"  {name}: {plain(value)}")


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def progress_shown(job: str, spinner: bool, verbose: bool) -> Iterator[None]:
    handler = _Progress()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    shown = console(stderr=True)
    try:
        with (
            warnings.catch_warnings(),
            shown.status(f"dat-spark {job}") if spinner and shown.is_terminal else nullcontext(),
        ):
            if not verbose:
                warnings.simplefilter("ignore")
            warnings.simplefilter("default", DatSparkWarning)
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            yield
    finally:
        log.removeHandler(handler)
