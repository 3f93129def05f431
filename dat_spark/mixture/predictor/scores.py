"""What a predictor is fitted on: the scores of mixtures on targets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats, Ints
from dat_spark.corpus.reading.readers.sheets import named_rows
from dat_spark.errors import ConfigError, InputError
from dat_spark.io.location import PathLike
from dat_spark.mixture.training.scoring import METRICS
from dat_spark.mixture.weights import parse_weights, place_of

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
    is_ours: bool = False
    """Whether they have the columns of `mixture score`, and so are of the built-in parser."""

    @property
    def full_marks(self) -> float:
        """Scores are either fractions or percentages."""
        return 1.0 if self.values.max(initial=0) <= 1 else 100.0

    @classmethod
    def read(
        cls,
        given: PathLike | pa.Table,
        sources: Sequence[str],
        targets: Sequence[str],
        column: str | None = None,
        encoding: str = "utf-8",
    ) -> Self:
        """A table, CSV or xlsx file with `target`, a score and, for several sources, `mixture`.

        Targets that have no score are left out.
        """
        rows: Iterable[tuple[int, Mapping[str, Any]]]
        if hasattr(given, "columns"):
            name, table = "the scores", pa.table(given)
            lowered = table.rename_columns([header.lower() for header in table.column_names])
            rows = enumerate(lowered.to_pylist(), 1)
        else:
            name, rows = str(given), named_rows(given, ["target"], encoding, min_columns=2)
        places, weights, values = [], [], []
        for line, row in rows:
            try:
                places.append(place_of(_cell(row, ["target"]), targets, "target"))
                alone = len(sources) == 1 and not row.keys() & _MIXTURE_COLUMNS
                mixture = sources[0] if alone else _cell(row, _MIXTURE_COLUMNS)
                weights.append(parse_weights(mixture, sources))
                values.append(_score(_cell(row, [column] if column else _SCORE_COLUMNS)))
            except ConfigError as error:
                raise InputError.at(name, line, str(error)) from error
        if not values:
            raise InputError.at(name, None, "it has no scores")
        scored, target_of = np.unique(places, return_inverse=True)
        names, is_ours = [targets[i] for i in scored], row.keys() == {"target", "mixture", *METRICS}
        return cls(sources, names, target_of, np.array(weights), np.array(values), is_ours)


def _cell(row: Mapping[str, Any], names: Sequence[str]) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking a name for a formula."""
    for name in names:
        if name.lower() in row:
            text = str(row[name.lower()])
            return text[1:] if text.startswith(("'=", "'+", "'-", "'@")) else text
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
