"""What each measure comes to between two halves of a source: a value that is not large."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Floats, Ints
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.divergence.measuring import measure
from dat_spark.divergence.profile import Instruments, count
from dat_spark.divergence.sources import Sources

MAX_PIECES = 15


class Reference:
    """The source's first half plays the source, and its second half plays the target.

    Most measures depend on the target's size. So the second half is cut into runs of sentences
    about as large as the target, and the reference is their median.
    """

    def __init__(self, sources: Sources, sentences: pa.Table) -> None:
        """`sentences` are those of one of the sources: two or more, and none of them empty."""
        middle = len(sentences) // 2
        first = {"half": LocalDataset.of(sentences[:middle])}
        self._source = Sources.of(first, bool(sources.language_models), sources.words)
        self._target = sentences[middle:].select(["tokens"])
        self._lengths = pc.list_value_length(self._target["tokens"]).to_numpy()

    def values(self, sizes: Ints) -> dict[str, Floats]:
        """Each measure, for targets of these sizes in tokens."""
        # Sizes are rounded to a power of the root of 2, so that a million groups need a few dozen.
        rounded = np.rint(2 ** (np.rint(2 * np.log2(np.maximum(sizes, 1))) / 2)).astype(np.int64)
        steps, step_of = np.unique(np.minimum(rounded, self._lengths.sum()), return_inverse=True)
        instruments = Instruments(self._source.models_by_id)
        profiles = {
            str(step): count(self._pieces(step), "piece", lambda: instruments) for step in steps
        }
        measured = measure(self._source, profiles, grouped=True)
        pieces = [
            [row for unit, row in measured.units.items() if unit.target == step and unit.group]
            for step in profiles
        ]
        return {
            name: np.array([np.median(values[rows]) for rows in pieces])[step_of]
            for name, values in measured.values.items()
        }

    def _pieces(self, tokens: int) -> Dataset:
        """Runs of about this many tokens, spread evenly over the second half."""
        pieces = (np.cumsum(self._lengths) - self._lengths) // tokens
        full = np.unique(pieces[pieces < self._lengths.sum() // tokens])
        chosen = full[np.linspace(0, len(full) - 1, MAX_PIECES).astype(int)]
        numbered = self._target.append_column("piece", [pieces])
        return LocalDataset.of(numbered.filter(np.isin(pieces, chosen)))
