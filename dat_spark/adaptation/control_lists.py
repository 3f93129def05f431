"""Read control lists from spreadsheets' CSV files, or take them from Python."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence

import pyarrow as pa

from dat_spark.adaptation.control import Kind, Rule, control_table
from dat_spark.corpus.options import ReadOptions, Style
from dat_spark.corpus.readers.csv import records
from dat_spark.corpus.records import Record, Rejected, UnreadableError
from dat_spark.corpus.streams import open_bytes
from dat_spark.corpus.tokeniser import Text
from dat_spark.errors import DatSparkWarning, InputError
from dat_spark.io.atomic import PathLike

Words = PathLike | Iterable[str]
Pairs = PathLike | Mapping[str, str] | Iterable[tuple[str, str]]

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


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
    for word in control["word"].unique().to_pylist():
        text = Text(word)
        if len(tokens := text.slices(*text.token_spans(style))) > 1:
            message = (
                f"the rule for {word!r} won't match raw text, "
                f"which this model splits as {' '.join(tokens.to_pylist())!r}"
            )
            warnings.warn(message, DatSparkWarning, stacklevel=3)
            return


def _file_rules(kind: Kind, path: str, encoding: str) -> Iterator[Rule]:
    # The corpus reader finds the separator and the header; a row is then a labelled sentence.
    second = None if kind == "never" else "replacement"
    options = ReadOptions(word_column="word", label_column=second, encoding=encoding)
    try:
        with open_bytes(path, options) as stream:
            if stream.peek(4).startswith(_WORKBOOKS):
                raise UnreadableError("this is a workbook; save the sheet as CSV (UTF-8)")
            for row in records(stream, options, is_word_list=True):
                if isinstance(row, Rejected):
                    raise UnreadableError(row.reason, row.place)
                assert isinstance(row, Record)
                roles = ["tokens", "labels"] if second else ["tokens"]
                cells = [" ".join(row.columns.get(role, [])) for role in roles]
                yield _rule(kind, cells, f"{path}, line {row.place}")
    except UnreadableError as error:
        cause = str(error)
        if cause.startswith("no column"):
            cause += f"; the list needs the header: {','.join(filter(None, ['word', second]))}"
        raise InputError.at(path, error.place, cause) from error


def _rule(kind: Kind, cells: Sequence[object], origin: str) -> Rule:
    names = ["word"] if kind == "never" else ["word", "replacement"]
    if len(cells) != len(names):
        raise InputError(f"{origin}: expected a {' and its '.join(names)}")
    for name, cell in zip(names, cells, strict=True):
        if cell == "":
            raise InputError(f"{origin}: the {name} is missing")
        if not isinstance(cell, str) or cell.split() != [cell]:
            raise InputError(f"{origin}: the {name} {cell!r} is not one token")
    word, *replacement = map(str, cells)
    if kind == "ban" and replacement == [word]:
        raise InputError(f"{origin}: {word!r} is banned from staying itself; force another word")
    return Rule(kind, word, replacement[0] if replacement else None, origin)
