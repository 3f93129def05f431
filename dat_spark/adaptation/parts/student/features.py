"""What the student is shown of each token. Stored weights rely on it, so it never changes."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Floats, Ints, column_matrix, hash_strings, matrix_column
from dat_spark._util.hash_table import Keys, padded
from dat_spark.adaptation.span_tagger.features import features
from dat_spark.adaptation.span_tagger.forms import AFFIXES, LOWER, OUTLINE, SKELETON, forms_of
from dat_spark.corpus.encoded import Encoded

_DIMENSIONS = 192
# Vectors are stored as int8, in which this is 1.
_ONE = 32
_LONGEST_PREFIX = 12
# The columns of `Text.keys` that stand for one word.
IS_WHOLE_WORD = np.isin(np.arange(AFFIXES.stop + 3), [LOWER, SKELETON, AFFIXES.stop])


class Text(NamedTuple):
    """Token i is the word `ids[i]`, which has a row of `keys` and a row of `vectors`."""

    ids: Ints
    offsets: Ints
    keys: Ints
    vectors: Ints


class WordVectors:
    """The frozen model's own, which tell the student of words that the target never had."""

    def __init__(self, table: pa.Table) -> None:
        self.table, self._keys = table, Keys(table["word"])
        self.matrix: Floats = padded(column_matrix(table["vector"]).astype(np.float32) / _ONE)

    @classmethod
    def of(cls, known: tuple[list[str], Floats] | None) -> Self:
        """Reduced to their principal components."""
        words, matrix = known or ([], np.zeros((0, 1), np.float32))
        if words:
            matrix = matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-9)
            matrix = matrix - matrix.mean(axis=0)
            matrix = matrix @ np.linalg.eigh(matrix.T @ matrix)[1][:, ::-1][:, :_DIMENSIONS]
            matrix = matrix / max(matrix.std(), 1e-9)
        vectors = matrix_column(np.clip(np.rint(_ONE * matrix), -127, 127).astype(np.int8))
        return cls(
            pa.table({"word": hash_strings(pa.array(words, pa.string())), "vector": vectors})
        )

    def rows_of(self, words: pa.Array) -> tuple[Ints, Ints]:
        """For each word its own row, or else its longest prefix's, and the letters left over."""
        rows, lengths = self._keys.rows_of(hash_strings(words)), pc.utf8_length(words).to_numpy()
        rest = np.where(rows < len(self._keys), 0, lengths)
        for size in range(_LONGEST_PREFIX, 1, -1):
            if len(missing := np.flatnonzero((rows == len(self._keys)) & (lengths > size))):
                prefixes = pc.utf8_slice_codeunits(words.take(missing), 0, size)
                rows[missing] = self._keys.rows_of(hash_strings(prefixes))
                rest[missing] = lengths[missing] - size
        return rows, np.minimum(rest, 5)


def text_of(written: Encoded, translated: Encoded, vectors: WordVectors) -> Text:
    """A word is a pair of a token's translation and of how it was written."""
    pairs, ids = np.unique(translated.ids.astype(np.int64) << 32 | written.ids, return_inverse=True)
    words, originals = translated.words.take(pairs >> 32), written.words.take(pairs & 0xFFFF_FFFF)
    (rows, rest), (lower_rows, lower_rest) = map(vectors.rows_of, (words, pc.utf8_lower(words)))
    columns = [
        *forms_of(words).T,
        hash_strings(words),
        forms_of(originals)[:, OUTLINE],
        8 * rest + lower_rest,
    ]
    return Text(ids, translated.offsets, features(columns), np.column_stack([rows, lower_rows]))
