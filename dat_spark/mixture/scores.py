"""What a predictor is fitted on: the scores of mixtures on targets."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from dat_spark._util.arrays import Floats, Ints
from dat_spark.corpus.lines import numbered_lines
from dat_spark.corpus.options import ReadOptions
from dat_spark.corpus.records import Rejected, UnreadableError
from dat_spark.corpus.streams import open_bytes
from dat_spark.errors import ConfigError, InputError
from dat_spark.io.atomic import PathLike
from dat_spark.mixture.weights import parse_weights, place_of

_SEPARATORS = ",\t;|"
_SCORE_COLUMNS = ("score", "las", "accuracy", "f1")
_MIXTURE_COLUMNS = ("mixture", "source")


@dataclass(frozen=True)
class Scores:
    """Row i says that the mixture `weights[i]` scored `values[i]` on `targets[target_of[i]]`."""

    sources: Sequence[str]
    targets: Sequence[str]
    target_of: Ints
    weights: Floats
    values: Floats

    @property
    def full_marks(self) -> float:
        """Scores are either fractions or percentages."""
        return 1.0 if self.values.max(initial=0) <= 1 else 100.0

    def compacted(self) -> Self:
        """Without the targets that have no score."""
        scored, target_of = np.unique(self.target_of, return_inverse=True)
        return replace(self, targets=[self.targets[i] for i in scored], target_of=target_of)

    @classmethod
    def read(
        cls,
        path: PathLike,
        sources: Sequence[str],
        targets: Sequence[str],
        column: str | None = None,
        encoding: str = "utf-8",
    ) -> Self:
        """A CSV file with `target`, a score and, if there are several sources, `mixture`."""
        target_of, weights, values = [], [], []
        for line, row in _rows(str(path), ReadOptions(encoding=encoding)):
            try:
                target_of.append(place_of(row["target"], targets, "target"))
                alone = len(sources) == 1 and not row.keys() & _MIXTURE_COLUMNS
                mixture = sources[0] if alone else _cell(row, _MIXTURE_COLUMNS)
                weights.append(parse_weights(mixture, sources))
                values.append(_score(_cell(row, [column] if column else _SCORE_COLUMNS)))
            except ConfigError as error:
                raise InputError.at(path, line, str(error)) from error
        if not values:
            raise InputError.at(path, None, "it has no scores")
        return cls(sources, targets, np.array(target_of), np.array(weights), np.array(values))


def _rows(path: str, options: ReadOptions) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row below the header, with its line."""
    lines = _lines(path, options)
    header, separator, names = _header(path, lines)
    reader = csv.reader(lines[header:], delimiter=separator, skipinitialspace=True)
    for cells in map(_cleaned, reader):
        if not any(cells) or [cell.lower() for cell in cells] == names:
            continue
        if len(cells) < len(names) or any(cells[len(names) :]):
            cause = f"{len(cells)} columns where the header has {len(names)}"
            raise InputError.at(path, header + reader.line_num, cause)
        yield header + reader.line_num, dict(zip(names, cells, strict=False))


def _header(path: str, lines: list[str]) -> tuple[int, str, list[str]]:
    """The first line that names `target` and more: its number, its separator and its names."""
    for (number, line), separator in product(enumerate(lines, 1), _SEPARATORS):
        cells = next(csv.reader([line.lower()], delimiter=separator, skipinitialspace=True))
        names = _cleaned(cells)
        if "target" in names and len(names) > 1:
            if any(names.count(name) > 1 for name in names if name):
                raise InputError.at(path, number, "two columns have the same name")
            return number, separator, names
    raise InputError.at(path, None, "no header names the columns `target` and `score`")


def _lines(path: str, options: ReadOptions) -> list[str]:
    lines = []
    try:
        with open_bytes(path, options) as stream:
            for number, line in numbered_lines(stream, options):
                if isinstance(line, Rejected):
                    raise UnreadableError(line.reason, number)
                lines.append(line)
    except UnreadableError as error:
        raise InputError.at(path, error.place, str(error)) from error
    return lines


def _cleaned(cells: list[str]) -> list[str]:
    """Without the apostrophe that keeps a spreadsheet from taking a name for a formula."""
    stripped = (cell.strip() for cell in cells)
    return [cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell for cell in stripped]


def _cell(row: dict[str, str], names: Sequence[str]) -> str:
    for name in names:
        if name.lower() in row:
            return row[name.lower()]
    raise ConfigError(f"no column is named {' or '.join(names)}; there are: {', '.join(row)}")


def _score(text: str) -> float:
    # No score reaches a thousand, so a comma can only be a decimal mark.
    try:
        score = float(text.removesuffix("%").replace(",", "."))
    except ValueError:
        score = -1
    if not 0 <= score <= 100:
        raise ConfigError(f"{text!r} is not a score from 0 to 1, or from 0 to 100")
    return score
