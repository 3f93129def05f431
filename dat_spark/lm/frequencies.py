"""How common each word is. Words are kept as hashes, since a lookup is all that is needed."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats, hash_strings
from dat_spark._util.hash_table import Keys
from dat_spark.lm.model import MARKERS, LanguageModel

UNKNOWN_LOG_PROBABILITY = -9.0
_SCHEMA = pa.schema({"key": pa.int64(), "log_probability": pa.float64()})


@dataclass(frozen=True, eq=False)
class Frequencies:
    """Of words as they are written, as logarithms to base 10."""

    frequencies: pa.Table = field(default_factory=_SCHEMA.empty_table)

    @classmethod
    def of(cls, model: LanguageModel) -> Self:
        words = model.unigrams[len(MARKERS) :]
        columns = [hash_strings(words["word"]), words["log_probability"].cast(pa.float64())]
        return cls(pa.table(columns, schema=_SCHEMA))

    def __call__(self, words: pa.Array | list[str]) -> Floats:
        return self._values[self._keys.rows_of(hash_strings(words))]

    def of_rank(self, rank: int) -> float:
        """The log probability that so many words reach."""
        return float(np.sort(self._values[:-1])[-rank:].min(initial=0))

    @cached_property
    def _keys(self) -> Keys:
        return Keys(self.frequencies["key"])

    @cached_property
    def _values(self) -> Floats:
        return np.append(self.frequencies["log_probability"], UNKNOWN_LOG_PROBABILITY)
