"""Fit the estimate of F1 on nights that the benchmark `estimate` does not score."""

import json
from argparse import ArgumentParser
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit

from benchmarks.adapting import f1, no_adaptation
from benchmarks.benchmark import Setup, Table
from benchmarks.nights import Nights, fitting_nights
from benchmarks.running import add_setup_flags, setup_from
from dat_spark.adaptation.linear import Features
from dat_spark.evaluation.estimating import Estimator
from dat_spark.frozen.specs import as_tagger
from fitting.weights import FOLDER, Weights

_ALONE = "alone_expected rare_words calibrated"
# The features of each set beside the bias, for the adapted model and for the frozen model alone.
# They were chosen by the errors on each fitting corpus, with that corpus left out.
FEATURES = {
    "words, scores": ("borne_out rare_words capitals", _ALONE),
    "sub-words, scores": ("borne_out rare_words", _ALONE),
    "words, scores and reference": ("borne_out agreement capitals", f"{_ALONE} alone_agreement"),
    "sub-words, scores and reference": ("borne_out agreement", f"{_ALONE} alone_agreement"),
    **{
        f"{kind}, {name}": sides
        for kind in ("words", "sub-words")
        for name, sides in (
            ("no adaptation", ["expected rare_words"] * 2),
            ("reference alone", ["agreement", "alone_agreement"]),
        )
    },
}
# Errors beyond this count by their size and not their square, so no one corpus pulls the line.
_SMALL_ERROR = 0.02
# These corpora are labelled more alike than users' are, so the margin is wider than their errors.
_MARGIN_FACTOR = 1.6


class Night(NamedTuple):
    corpus: str
    set: str | None
    features: Features
    # The true F1 of the adapted model, and of the frozen model alone.
    scores: tuple[float, float]


def nights_of(setup: Setup, sets: Sequence[Nights]) -> Iterator[Night]:
    specs = setup.spacy, setup.distilbert
    for nights in sets:
        for spec, other in (specs, specs[::-1]):
            models = [nights.model(setup, spec, has_labels) for has_labels in (True, False)]
            tagger, reference = as_tagger(spec), as_tagger(other)
            alone = {night: f1(no_adaptation(), night, tagger) for night in nights.nights}
            for model in [*models, no_adaptation()]:
                with_one, without = (Estimator.of(model, tagger, r) for r in (reference, None))
                for night in nights.nights:
                    true = f1(model, night, tagger), alone[night]
                    totals = with_one.counts(night.text).sum(axis=0)
                    for estimator in (with_one, without):
                        found = estimator.weights_name(totals), estimator.features(totals)
                        yield Night(night.name.partition(",")[0], *found, true)


def fitted(nights: Sequence[Night]) -> dict[str, dict]:
    """Both kinds of frozen model share a margin, since each has too few nights for its own."""
    sets, errors = {}, defaultdict[str, list[float]](list)
    for name, sides in FEATURES.items():
        if not (own := [night for night in nights if night.set == name]):
            continue
        errors[name.partition(", ")[2]] += [
            abs(_predicted(_line(rest, sides[0], 0), night) - night.scores[0])
            for corpus in sorted({night.corpus for night in own})
            for rest in [[night for night in own if night.corpus != corpus] or own]
            for night in own
            if night.corpus == corpus
        ]
        sets[name] = {"adapted": _line(own, sides[0], 0), "alone": _line(own, sides[1], 1)}
    margins = {way: _MARGIN_FACTOR * np.quantile(own, 0.9) for way, own in errors.items()}
    return {
        name: own | {"margin": round(float(margins[name.partition(", ")[2]]), 1)}
        for name, own in sets.items()
    }


def _line(nights: Sequence[Night], features: str, side: int) -> Weights:
    names = ["bias", *features.split()]
    matrix = np.array([[night.features[name][0] for name in names] for night in nights])
    true, sizes = (
        np.array([n.scores[side] for n in nights]) / 100,
        Counter(n.corpus for n in nights),
    )
    importance = np.array([sizes[night.corpus] for night in nights]) ** -0.5

    def errors(weights: np.ndarray) -> np.ndarray:
        return (expit(matrix @ weights) - true) * importance / importance.mean()

    found = least_squares(errors, np.zeros(len(names)), loss="soft_l1", f_scale=_SMALL_ERROR)
    return dict(zip(names, found.x.round(2).tolist(), strict=True))


def _predicted(weights: Weights, night: Night) -> float:
    return 100 * expit(sum(weight * night.features[name][0] for name, weight in weights.items()))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = ArgumentParser("python -m fitting.estimating", description=__doc__)
    parser.add_argument("--write", action="store_true", help="Replace the shipped weights.")
    add_setup_flags(parser)
    given, path = parser.parse_args(arguments), FOLDER / "estimating.json"
    if given.write and given.tiny:
        parser.error("weights from --tiny are worthless, so it can't go with --write")
    with setup_from(parser, given) as setup:
        sets = fitted(list(nights_of(setup, fitting_nights(setup))))
    rows = ([name, *map(str, own.values())] for name, own in sets.items())
    Table("Fitted", ["", "adapted", "alone", "margin"], rows).show()
    if given.write:
        stored = json.loads(path.read_text(encoding="utf-8")) | {"sets": sets}
        path.write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
