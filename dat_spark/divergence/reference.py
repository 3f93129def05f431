"""What each measure comes to between two halves of a source, and how much it varies by chance."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Floats, Ints
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.encoded import Vocabulary
from dat_spark.divergence.measuring import measure
from dat_spark.divergence.profile import Instruments, count, counted_columns
from dat_spark.divergence.sources import Sources

MAX_PIECES = 15
# A spread takes more pieces to estimate than a median does.
_MIN_SPREAD_PIECES, _MAX_SPREAD_PIECES = 12, 60


class Reference:
    """The source's first half plays the source, and its second half plays the target.

    Most measures depend on the target's size. So the second half is cut into pieces: runs of
    sentences about as large as the target. The reference is their median.
    """

    def __init__(
        self, sentences: pa.Table, perplexity: bool, words: Vocabulary | None = None
    ) -> None:
        """`sentences` are two or more, and none is empty. `words` are the sources', in order."""
        middle = len(sentences) // 2
        first = {"half": LocalDataset.of(sentences[:middle])}
        self._source = Sources.of(first, perplexity, words, "entities" in sentences.column_names)
        self._target = sentences[middle:].select(counted_columns(sentences.schema))
        self._lengths = pc.list_value_length(self._target["tokens"]).to_numpy()

    def values(self, sizes: Ints) -> dict[str, Floats]:
        """Each measure, for targets of these sizes in tokens."""
        steps, step_of = _steps(sizes, self._lengths.sum())
        medians = {
            name: np.array([np.median(values) if len(values) else np.nan for values in pieces])
            for name, pieces in self._measured(steps, MAX_PIECES).items()
        }
        return {name: by_step[step_of] for name, by_step in medians.items()}

    def margins(self, name: str, sizes: Ints, rates: Floats) -> Floats:
        """How far a measure strays to one side, at these sizes, no more often than these rates."""
        from scipy.special import stdtrit  # The quantiles of Student's t.

        steps, step_of = _steps(sizes, max(self._lengths.sum() // _MIN_SPREAD_PIECES, 1))
        pieces = self._measured(steps, _MAX_SPREAD_PIECES)[name]
        spreads = np.array([values.std(ddof=1) if len(values) > 1 else 0 for values in pieces])
        degrees = np.array([max(len(values) - 1, 1) for values in pieces])
        at_step = -stdtrit(degrees[step_of], rates) * spreads[step_of]
        # A target may be larger than any piece, and chance shrinks with the root of the size.
        return np.asarray(at_step * np.sqrt(steps[step_of] / sizes))

    def _measured(self, steps: Iterable[int], most: int) -> dict[str, list[Floats]]:
        """For each measure and each size, the values of those pieces that have one."""
        instruments = Instruments(self._source.models_by_id)
        profiles = {
            str(step): count(self._pieces(step, most), "piece", lambda: instruments)
            for step in steps
        }
        measured = measure(self._source, profiles, grouped=True)
        pieces = [
            [row for unit, row in measured.units.items() if unit.target == step and unit.group]
            for step in profiles
        ]
        return {
            name: [values[rows][~np.isnan(values[rows])] for rows in pieces]
            for name, values in measured.values.items()
        }

    def _pieces(self, tokens: int, most: int) -> Dataset:
        """Runs of about this many tokens, spread evenly over the second half."""
        pieces = (np.cumsum(self._lengths) - self._lengths) // tokens
        full = np.unique(pieces[pieces < self._lengths.sum() // tokens])
        chosen = full[np.linspace(0, len(full) - 1, most).astype(int)]
        numbered = self._target.append_column("piece", [pieces])
        return LocalDataset.of(numbered.filter(np.isin(pieces, chosen)))


def _steps(sizes: Ints, largest: int) -> tuple[Ints, Ints]:
    """Sizes rounded to a power of the root of 2, so that a million groups need a few dozen.

    Returns the distinct ones, and each size's place among them.
    """
    rounded = np.rint(2 ** (np.rint(2 * np.log2(np.maximum(sizes, 1))) / 2)).astype(np.int64)
    return np.unique(np.minimum(rounded, largest), return_inverse=True)
