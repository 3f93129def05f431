"""What the scripts share: their flags, the regression, and the files of weights."""

import argparse
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.benchmark import Setup, Table
from benchmarks.running import add_setup_flags, setup_from
from dat_spark.adaptation.linear import Features

FOLDER = Path(__file__).parents[1] / "dat_spark/adaptation/weights"

Weights = dict[str, float]


class Examples(NamedTuple):
    """The candidates of one corpus, each of which counts by `importance`."""

    features: Features
    is_right: np.ndarray
    importance: float

    @classmethod
    def chosen(
        cls,
        features: Features,
        is_right: Sequence[bool],
        is_used: Sequence[bool],
        importance: float,
    ) -> Self:
        rows = np.flatnonzero(is_used)
        kept = {name: np.asarray(values, float)[rows] for name, values in features.items()}
        return cls(kept, np.asarray(is_right, bool)[rows], importance)


def fitted(parts: Sequence[Examples], inverse_penalty: float) -> Weights:
    """A logistic regression with an L2 penalty. Its intercept is the feature `bias`."""
    names = list(parts[0].features)
    matrix = np.vstack([np.column_stack([part.features[n] for n in names]) for part in parts])
    is_right = np.concatenate([part.is_right for part in parts])
    importance = np.concatenate([np.full(len(part.is_right), part.importance) for part in parts])
    regression = LogisticRegression(C=inverse_penalty, fit_intercept=False, max_iter=1_000)
    regression.fit(matrix, is_right, importance)
    return dict(zip(names, regression.coef_[0].tolist(), strict=True))


def main(
    file: str, fit: Callable[[Setup], Mapping[str, Weights]], arguments: Sequence[str] | None = None
) -> None:
    """`fit` gives the weights of each set in this file. Thresholds and descriptions stay."""
    parser = argparse.ArgumentParser(f"python -m fitting.{file}", description=fit.__doc__)
    parser.add_argument("--write", action="store_true", help="Replace the shipped weights.")
    add_setup_flags(parser)
    given = parser.parse_args(arguments)
    if given.write and given.tiny:
        parser.error("weights from --tiny are worthless, so it can't go with --write")
    path = FOLDER / f"{file}.json"
    stored = json.loads(path.read_text(encoding="utf-8"))
    with setup_from(parser, given) as setup:
        for name, weights in fit(setup).items():
            shipped = stored["sets"][name]["weights"]
            rows = ([each, shipped.get(each, ""), weight] for each, weight in weights.items())
            Table(name, ["", "shipped", "fitted"], rows).show()
            stored["sets"][name]["weights"] = {each: round(w, 2) for each, w in weights.items()}
    if given.write:
        path.write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")
