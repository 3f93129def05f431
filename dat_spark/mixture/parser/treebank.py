"""What the models ask of labelled data."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.corpus.schema import LABELS, SENTENCE, TREES
from dat_spark.errors import InputError
from dat_spark.mixture.parser.features import MAX_TOKENS as MAX_TOKENS
from dat_spark.mixture.parser.features import Ids

ANNOTATIONS = ("labels", "heads", "relations")
TREEBANK = pa.schema(SENTENCE + LABELS + TREES)


def check_treebank(name: str, treebank: pa.Table) -> None:
    """Raise unless every token has a tag, a relation, and a head within its sentence."""
    if missing := [column for column in ANNOTATIONS if column not in treebank.column_names]:
        raise InputError(f"{name} has no {' or '.join(missing)}: a treebank (CoNLL-U) is needed")
    lengths = pc.list_value_length(treebank["tokens"]).fill_null(0).to_numpy()
    if not ((lengths > 0) & (lengths <= MAX_TOKENS)).any():
        raise InputError(f"{name} has no sentence of 1 to {MAX_TOKENS} tokens")
    sentence_of = np.repeat(np.arange(len(lengths)), lengths)
    for column in ANNOTATIONS:
        counted = pc.list_value_length(treebank[column]).fill_null(0).to_numpy()
        _refuse(name, np.flatnonzero(counted != lengths), f"lacks {column} for some tokens")
        empty = pc.list_flatten(treebank[column]).is_null().to_numpy(zero_copy_only=False)
        _refuse(name, sentence_of[empty], f"lacks {column} for some tokens")
    heads = pc.list_flatten(treebank["heads"]).to_numpy()
    outside = (heads < 0) | (heads > lengths[sentence_of])
    _refuse(name, sentence_of[outside], "has a head outside the sentence")


def _refuse(name: str, sentences: np.ndarray, cause: str) -> None:
    if len(sentences):
        raise InputError(f"{name}: sentence {sentences[0] + 1} {cause}")


def local_heads(treebank: pa.Table) -> Ids:
    """Each token's head counted from 0 in its sentence, with the root as its own head."""
    lengths = pc.list_value_length(treebank["heads"]).to_numpy()
    heads = pc.list_flatten(treebank["heads"]).to_numpy()
    positions = np.arange(len(heads)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    return np.asarray(np.where(heads == 0, positions, heads - 1), np.int32)


def trainable(sentences: pa.Table) -> pa.Table:
    """Those of 1 to `MAX_TOKENS` tokens."""
    length = pc.list_value_length(pc.field("tokens"))
    return sentences.filter((length > 0) & (length <= MAX_TOKENS))
