from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dat_spark._util.arrays import hash_strings
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.part import WORD_PAIRS
from dat_spark.adaptation.parts.paper.part import PaperTable
from dat_spark.adaptation.settings import Settings
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.corpus.schema import words_array
from dat_spark.lm.model import train_language_model


def model_of(corpus, entries, beam):
    source = LocalDataset.of(pa.table({"tokens": words_array(corpus)}))
    rows = [{"source": s, "target": t, "probability": p} for (s, t), p in entries.items()]
    table, words = pa.Table.from_pylist(rows, WORD_PAIRS), train_language_model(source)
    table = table.append_column("key", pa.array(hash_strings(table["target"])))
    part = PaperTable(table, pa.table({}), pa.table({}), words, beam)
    return Model(settings=Settings(method="paper"), parts=(part,), language_model=words)


corpora = st.lists(st.lists(st.sampled_from("abcdpq"), min_size=1, max_size=8), min_size=1)
tables = st.dictionaries(
    st.tuples(st.sampled_from("abcd"), st.sampled_from("xyz")), st.floats(1e-3, 1), min_size=1
)
sentences = st.lists(st.lists(st.sampled_from("xyzpq?"), max_size=6), min_size=1, max_size=3)


@settings(max_examples=200)
@given(corpora, tables, sentences)
def test_the_beam_finds_what_exhaustive_search_finds(corpus, entries, batch):
    model = model_of(corpus, entries, beam=25)
    for words, found in zip(batch, model.translate(batch), strict=True):
        options = [[s for s, t in entries if t == word] or [word] for word in words]
        everything = [list(choice) for choice in product(*options)]
        channel = [
            sum(np.log10(entries.get(pair, 1)) for pair in zip(choice, words, strict=True))
            for choice in everything
        ]
        scores = model.language_model.score(words_array(everything)) + channel
        assert scores[everything.index(found)] == pytest.approx(scores.max())


@given(corpora, tables, sentences, st.integers(1, 3))
def test_a_narrow_beam_still_gives_a_translation(corpus, entries, batch, beam):
    targets = {target for _, target in entries}
    for words, found in zip(batch, model_of(corpus, entries, beam).translate(batch), strict=True):
        for word, stand_in in zip(words, found, strict=True):
            assert (stand_in, word) in entries if word in targets else stand_in == word
