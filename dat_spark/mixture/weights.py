"""A mixture's weights: as text such as `news=0.7 web=0.3`, drawn at random, and as a corpus.

They are drawn as in "Automatic Domain Adaptation for Parsing" by McClosky, Charniak and Johnson.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools, Floats, Ints
from dat_spark.corpus.schema import with_columns
from dat_spark.errors import ConfigError

SIZE_RATE = 0.4
"""The rate of the exponential distribution of a mixture's number of sources."""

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


def sample_mixtures(sources: int, count: int, seed: int = 0) -> Floats:
    """Weights as [mixture, source]: a size, then weights from the simplex, then the sources.

    Each source has only one mixture by itself, so sizes start at 2.
    """
    if sources < 2:
        return np.empty((0, sources))
    random = np.random.default_rng(seed)
    sizes = np.arange(2, sources + 1)
    density = np.exp(-SIZE_RATE * sizes)
    mixtures = np.zeros((count, sources))
    drawn = random.choice(sizes, count, p=density / density.sum())
    for mixture, size in zip(mixtures, drawn, strict=True):
        mixture[random.choice(sources, size, replace=False)] = random.dirichlet(np.ones(size))
    return mixtures


def uniform(used: Bools) -> Floats:
    return np.asarray(used / used.sum())


def mixtures_to_score(self_trained: Bools, count: int, seed: int = 0) -> Floats:
    """Each source alone, equal weights without and with the self-trained ones, and a sample."""
    sources = len(self_trained)
    equal = [uniform(used) for used in (~self_trained, np.ones(sources, bool)) if used.any()]
    return distinct(np.vstack([np.eye(sources), *equal, sample_mixtures(sources, count, seed)]))


def distinct(mixtures: Floats) -> Floats:
    """Each mixture once, in order."""
    return mixtures[np.sort(np.unique(mixtures, axis=0, return_index=True)[1])]


def resampled(
    corpora: Mapping[str, pa.Table],
    weights: Floats,
    sentences: int | None = None,
    model_labelled: frozenset[str] = frozenset(),
    seed: int = 0,
) -> pa.Table:
    """Shuffled sentences with `source` and `model_labelled`, by default as many as there are.

    Each source gives its weight's share. No sentence is repeated before all the others have been.
    """
    used = [(name, corpora[name]) for name, weight in zip(corpora, weights, strict=True) if weight]
    total = sum(len(corpus) for _, corpus in used) if sentences is None else sentences
    random = np.random.default_rng(seed)
    parts = []
    for (name, corpus), share in zip(used, whole_shares(weights[weights > 0], total), strict=True):
        part = corpus.take(np.resize(random.permutation(len(corpus)), share))
        marks = {"source": name, "model_labelled": name in model_labelled}
        parts.append(with_columns(part, **{k: pa.repeat(v, share) for k, v in marks.items()}))
    shuffled = pa.concat_tables(parts, promote_options="permissive").take(random.permutation(total))
    # Sentences repeat, so they need places of their own.
    return with_columns(
        shuffled, document_id=pa.repeat("resampled", total), sentence_index=np.arange(total)
    )


def whole_shares(weights: Floats, total: int) -> Ints:
    """Whole numbers that add up to the total, each within 1 of its weight's exact share."""
    ends: Ints = np.rint(np.cumsum(weights, axis=-1) * total).astype(np.int64)
    return np.diff(ends, prepend=0)
