"""Two whole parts, which test_extending.py copies into the package."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from dat_spark.adaptation.part import Rewriter, Scorer
from dat_spark.adaptation.view import Edits
from dat_spark.corpus.spans import Spans


@dataclass(frozen=True, eq=False)
class Hyphens(Rewriter):
    """Adds a view in which a token that ends in a hyphen is joined to the next."""

    name = "hyphens"
    changes_tokens = True

    weight: float

    def rewrite(self, rewriting):
        view = rewriting.last
        words, ends = view.words, set(view.tokens.offsets.tolist())
        places = np.flatnonzero(
            [w.endswith("-") and n + 1 not in ends for n, w in enumerate(words)]
        )
        edits = Edits.joining(places, places + 2, [words[n][:-1] + words[n + 1] for n in places])
        joined = view.edited(edits).named("joined", self.weight * view.weights)
        return replace(rewriting, views=[*rewriting.views, joined])


def fit_hyphens(chain, lessons):
    return chain.with_parts(Hyphens(weight=3.0))


@dataclass(frozen=True, eq=False)
class Months(Scorer):
    """The target's commonest word is always a month."""

    name = "months"

    word: str

    def rescore(self, evidence, spans):
        uses = re.finditer(re.escape(self.word), evidence.batch.text)
        return spans.updated(Spans.listed((*use.span(), "MONTH", 0.9) for use in uses))


def fit_months(chain, lessons):
    words = Counter(lessons.target.collect()["tokens"].combine_chunks().flatten().to_pylist())
    return chain.with_parts(Months(words.most_common(1)[0][0]))
