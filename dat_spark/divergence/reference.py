"""What each measure comes to between two halves of a source: a value that is not large."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.arrays import Floats, Ints
from dat_spark.dataset import Dataset, LocalDataset
from dat_spark.divergence.measuring import measure
from dat_spark.divergence.profile import Instruments, profile
from dat_spark.divergence.sources import Sources

MAX_SENTENCES = 100_000
MAX_PIECES = 15
_PLACE = ("document_id", "sentence_index")


def reference_values(sources: Sources, source: Dataset, sizes: Ints) -> dict[str, Floats]:
    """Each measure for targets of the given sizes in tokens. Empty for a one-sentence source.

    The source's first half plays the source. Its second is cut into runs of sentences about as
    large as the target, and the reference is their median.
    """
    sentences = _in_order(source)
    if len(sentences) < 2:
        return {}
    first, second = sentences[: len(sentences) // 2], sentences[len(sentences) // 2 :]
    half = Sources.of({"": LocalDataset.of(first)}, bool(sources.language_models), sources.words)
    lengths = pc.list_value_length(second["tokens"]).to_numpy()
    # Sizes are rounded to a factor of the root of 2, so that a million groups need a few dozen.
    rounded = np.rint(2 ** (np.rint(2 * np.log2(np.maximum(sizes, 1))) / 2))
    steps, step_of = np.unique(np.minimum(rounded, lengths.sum()).astype(int), return_inverse=True)
    instruments = Instruments(half.models_by_id)
    profiles = {
        str(step): profile(_pieces(second, lengths, step), "piece", lambda: instruments)
        for step in steps
    }
    measured = measure(half, profiles, grouped=True)
    pieces = [
        [row for unit, row in measured.units.items() if unit.target == step and unit.group]
        for step in profiles
    ]
    return {
        name: np.array([np.median(values[rows]) for rows in pieces])[step_of]
        for name, values in measured.values.items()
    }


def _in_order(source: Dataset) -> pa.Table:
    """The source's sentences, or a sample of a large one, with each document kept together."""
    place = [name for name in _PLACE if name in source.schema.names]
    source = source.select("tokens", *place)
    sentences = source.head(MAX_SENTENCES + 1)
    if len(sentences) > MAX_SENTENCES:
        sentences = source.sample(MAX_SENTENCES)
        if place:
            sentences = sentences.sort_by([(name, "ascending") for name in place])
    return sentences.filter(pc.list_value_length(pc.field("tokens")) > 0)


def _pieces(sentences: pa.Table, lengths: Ints, tokens: int) -> Dataset:
    """Runs of about this many tokens, spread evenly over the sentences."""
    pieces = (np.cumsum(lengths) - lengths) // tokens
    full = np.unique(pieces[pieces < lengths.sum() // tokens])
    chosen = full[np.linspace(0, len(full) - 1, MAX_PIECES).astype(int)]
    return LocalDataset.of(
        sentences.append_column("piece", [pieces]).filter(np.isin(pieces, chosen))
    )
