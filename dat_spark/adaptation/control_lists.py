"""Read control lists from CSV or xlsx files, or take them from Python."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date

import pyarrow as pa

from dat_spark.adaptation.control import Kind, Rule, control_table
from dat_spark.corpus.options import Style
from dat_spark.corpus.tabular.sheets import named_rows
from dat_spark.corpus.text.tokeniser import tokenise
from dat_spark.errors import DatSparkWarning, InputError
from dat_spark.io.location import PathLike

Words = PathLike | Iterable[str]
Pairs = PathLike | Mapping[str, str] | Iterable[tuple[str, str]]


def read_control(
    never: Words | None = None,
    force: Pairs | None = None,
    ban: Pairs | None = None,
    encoding: str = "utf-8",
) -> pa.Table:
    """The checked table of rules. Each list is a file's path, or the words or pairs themselves."""
    lists: dict[Kind, Words | Pairs | None] = {"never": never, "force": force, "ban": ban}
    rules: list[Rule] = []
    for kind, given in lists.items():
        if isinstance(given, str | os.PathLike):
            rules += _file_rules(kind, os.fspath(given), encoding)
        elif given is not None:
            entries = given.items() if isinstance(given, Mapping) else given
            for number, entry in enumerate(entries, 1):
                cells = entry if isinstance(entry, tuple | list) else [entry]
                rules.append(_rule(kind, cells, f"{kind}, entry {number}"))
    return control_table(rules)


def warn_if_split(control: pa.Table, style: Style | None) -> None:
    """A rule matches one token, so it never fires on a word that the tokeniser cuts up."""
    if style is None:
        return
    words = control["word"].unique()
    for word, tokens in zip(
        words.to_pylist(), tokenise(words, style).nested().to_pylist(), strict=True
    ):
        if len(tokens) > 1:
            message = (
                f"the rule for {word!r} won't match raw text, "
                f"which this model splits as {' '.join(tokens)!r}"
            )
            warnings.warn(message, DatSparkWarning, stacklevel=3)
            return


def _file_rules(kind: Kind, path: str, encoding: str) -> Iterator[Rule]:
    for row in named_rows(path, _columns(kind), encoding):
        cells = [row.cells[name] for name in _columns(kind)]
        cells = [str(cell) if type(cell) is int else cell for cell in cells]
        yield _rule(kind, cells, f"{path}, line {row.number}")


def _columns(kind: Kind) -> list[str]:
    return ["word"] if kind == "never" else ["word", "replacement"]


def _rule(kind: Kind, cells: Sequence[object], origin: str) -> Rule:
    names = _columns(kind)
    if len(cells) != len(names):
        raise InputError(f"{origin}: expected a {' and its '.join(names)}")
    for name, cell in zip(names, cells, strict=True):
        if cell == "":
            raise InputError(f"{origin}: the {name} is missing")
        if isinstance(cell, date):
            raise InputError(
                f"{origin}: the {name} became the date {cell:%d %b %Y}; type it as text"
            )
        if not isinstance(cell, str) or cell.split() != [cell]:
            raise InputError(f"{origin}: the {name} {cell!r} is not one token")
    word, *replacement = map(str, cells)
    if kind == "ban" and replacement == [word]:
        raise InputError(f"{origin}: {word!r} is banned from staying itself; force another word")
    return Rule(kind, word, replacement[0] if replacement else None, origin)
