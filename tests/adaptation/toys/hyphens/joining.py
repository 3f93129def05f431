"""The original, and a view in which a token that ends in a hyphen is joined to the next."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from dat_spark.adaptation.methods.none.identity import Identity, learn_nothing
from dat_spark.adaptation.views import Edits
from dat_spark.corpus.schema import WORDS


def learn(task):
    return replace(learn_nothing(task), rewriter="hyphens")


class Joiner(Identity):
    changes_tokens = True

    def __init__(self, tables, settings):
        self.weight = settings.joined_weight

    def views(self, written):
        batch = written.original
        tokens, ends = batch.tokens.to_pylist(), set(batch.offsets.tolist())
        places = [at for at, word in enumerate(tokens) if word.endswith("-") and at + 1 not in ends]
        words = pa.array([[tokens[at][:-1] + tokens[at + 1]] for at in places], WORDS)
        starts = np.array(places, np.int64)
        joined = written.edited(Edits(starts, starts + 2, words))
        return [written, joined.named("joined", np.full(len(batch), self.weight))]
