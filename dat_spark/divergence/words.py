"""The words behind a divergence."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.corpus.encoded import Encoded
from dat_spark.divergence.measuring import Measured, Unit
from dat_spark.divergence.overlap import divergence_bits
from dat_spark.divergence.sources import Sources

CONTEXT_TOKENS = 7


class WordShare(NamedTuple):
    word: str
    in_source: float
    in_target: float
    bits: float
    """What the word adds to the Jensen-Shannon divergence."""


class Context(NamedTuple):
    before: str
    word: str
    after: str


def word_shares(sources: Sources, source: int, measured: Measured, target: str) -> list[WordShare]:
    """The words that are frequent on either side, those that add most to the divergence first."""
    rows = measured.frequent_words.filter(pc.field("target") == target)
    words = pc.unique(pa.chunked_array([*rows["word"].chunks, sources.top_words])).sort()
    counts = rows["count"].take(pc.index_in(words, rows["word"])).fill_null(0).to_numpy()
    in_target = counts / measured.tokens[measured.units[Unit(target)]]
    ranks = sources.words.ids_of(words)
    in_source = np.where(ranks >= 0, sources.counts[ranks, source], 0) / sources.tokens[source]
    bits = divergence_bits(in_source, in_target)
    shares = map(
        WordShare, words.to_pylist(), in_source.tolist(), in_target.tolist(), bits.tolist()
    )
    return sorted((share for share in shares if share.bits > 0), key=lambda share: -share.bits)


def contexts(sentences: pa.Table, words: list[str]) -> dict[str, Context]:
    """Where each word first occurs, for those that do."""
    text = Encoded.of(sentences["tokens"])
    _, first_places = np.unique(text.ids, return_index=True)
    found = {}
    ids = pc.index_in(pa.array(words, pa.string()), text.words).to_pylist()
    for word, word_id in zip(words, ids, strict=True):
        if word_id is not None:
            place = first_places[word_id]
            sentence = np.searchsorted(text.offsets, place, "right") - 1
            start = max(text.offsets[sentence], place - CONTEXT_TOKENS)
            end = min(text.offsets[sentence + 1], place + 1 + CONTEXT_TOKENS)
            before, after = (
                " ".join(text.words.take(part).to_pylist())
                for part in (text.ids[start:place], text.ids[place + 1 : end])
            )
            found[word] = Context(before, word, after)
    return found
