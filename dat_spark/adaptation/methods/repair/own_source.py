"""With no source: the target's well-written sentences, and more as the frozen model cases them."""

from collections import Counter, defaultdict
from functools import partial
from statistics import fmean

import numpy as np
import pyarrow as pa

from dat_spark.adaptation.methods.repair.cases import LOWER, CasedText
from dat_spark.adaptation.prediction.chunks import map_chunks, sample_of
from dat_spark.adaptation.prediction.predict import predict
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import WORDS
from dat_spark.corpus.text.documents import Documents
from dat_spark.frozen.adapter import Adapter

_SENTENCES, _CASED_SENTENCES = 200_000, 3_000
# Of its words, a well-written sentence has a capital on its first and on at most this share.
_CAPITAL_SHARE = 0.5
# The frozen model is asked only where most of the target has no case to learn from.
_ENOUGH_SHARE = 0.3
# The commonest words, which make up this share of the text, are never tried as names.
_COMMON_SHARE = 0.6
_NAME_PROBABILITY = 0.7
_NAMES = pa.schema([("tokens", WORDS), ("names", pa.list_(pa.float64()))])


def own_source(target: Dataset, tagger: Adapter | None) -> Dataset:
    sample, _ = sample_of(target, _SENTENCES)
    cased = CasedText.of(Encoded.of(sample["tokens"]))
    capitals = cased.share(cased.as_true != LOWER)
    opens_well = cased.share(cased.is_first & (cased.as_true != LOWER)) > 0
    is_well_written = opens_well & (capitals <= _CAPITAL_SHARE)
    parts = [sample.filter(is_well_written)]
    if is_well_written.mean() < _ENOUGH_SHARE:
        lower = cased.text.nested(cased.lower.take(cased.text.ids)).filter(~is_well_written)
        parts.append(
            pa.table({"tokens": lower})
            if tagger is None
            else _cased_by(tagger, target, lower[:_CASED_SENTENCES].to_pylist())
        )
    return target.distribute(pa.concat_tables(part.cast(sample.schema) for part in parts))


def _cased_by(tagger: Adapter, engine: Dataset, sentences: list[list[str]]) -> pa.Table:
    """Each word that is not common is tried with a capital, and keeps it if it is then a name."""
    counts = Counter(word for words in sentences for word in words).most_common()
    shares = np.cumsum([count for _, count in counts]) / max(sum(map(len, sentences)), 1)
    common = {word for word, _ in counts[: np.searchsorted(shares, _COMMON_SHARE)]}
    tried = [[w if w in common else w.capitalize() for w in words] for words in sentences]
    step = partial(_name_probabilities, engine.share(tagger))
    found = map_chunks(engine, pa.table({"tokens": pa.array(tried, WORDS)}), step, _NAMES).collect()
    by_word = defaultdict(list)
    for row in (rows := found.to_pylist()):
        for word, probability in zip(row["tokens"], row["names"], strict=True):
            by_word[word].append(probability)
    usual = {word: fmean(uses) for word, uses in by_word.items()}
    cased = [
        [
            word if (probability + usual[word]) / 2 >= _NAME_PROBABILITY else word.lower()
            for word, probability in zip(row["tokens"], row["names"], strict=True)
        ]
        for row in rows
    ]
    return pa.table({"tokens": pa.array(cased, WORDS)})


def _name_probabilities(tagger: Shared[Adapter], chunk: pa.Table) -> pa.Table:
    documents = Documents(chunk)
    prediction, names = predict(None, documents, tagger()), np.zeros(len(documents.starts))
    ranges = documents.token_ranges(prediction.entities)
    for first, stop, confidence in zip(*ranges, prediction.confidences, strict=True):
        names[first:stop] = 1 if confidence is None else confidence
    return pa.table([documents.tokens, documents.encoded.nested(pa.array(names))], schema=_NAMES)
