"""A mixture as text: `news=0.7 web=0.3`, or one source's name."""

import math
import re
from collections.abc import Iterable, Sequence
from unicodedata import normalize

import numpy as np

from dat_spark._util.arrays import Floats
from dat_spark.errors import ConfigError

_TERM = re.compile(r"\s*([^=]+?)\s*=\s*([^\s=,;]+)\s*[,;]?\s*")


def parse_weights(text: str, sources: Sequence[str]) -> Floats:
    """The weight of each source, scaled so that they add up to 1."""
    terms = _TERM.findall(text) if "=" in text else [(text.strip(), "1")]
    if "=" in text and _TERM.sub("", text):
        raise ConfigError(f"{text!r} is not a mixture; write NAME=WEIGHT NAME=WEIGHT ...")
    return weights_of(terms, sources)


def weights_of(terms: Iterable[tuple[str, str | float]], sources: Sequence[str]) -> Floats:
    """The same for pairs of a name and a weight."""
    weights = np.zeros(len(sources))
    for name, number in terms:
        weights[place_of(name, sources, "source")] += _weight(number)
    if not weights.sum():
        raise ConfigError("the mixture gives no source any weight")
    return np.asarray(weights / weights.sum())


def weights_text(weights: Floats, sources: Sequence[str]) -> str:
    """The heaviest source comes first."""
    order = np.argsort(-weights, kind="stable")
    return " ".join(f"{sources[i]}={weights[i]:.4g}" for i in order if weights[i])


def place_of(name: str, names: Sequence[str], kind: str) -> int:
    composed = [normalize("NFC", known) for known in names]  # macOS takes accents apart.
    if normalize("NFC", name) not in composed:
        raise ConfigError(f"no {kind} is named {name!r}; there are: {', '.join(names)}")
    return composed.index(normalize("NFC", name))


def _weight(text: str | float) -> float:
    try:
        weight = float(text)
    except (TypeError, ValueError):
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise ConfigError(f"{text!r} is not a weight, which is a number from 0 up, such as 0.25")
    return weight
