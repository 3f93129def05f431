"""Choose what share of the source's snippets to keep, from the sources alone."""

import warnings
from collections.abc import Sequence
from functools import partial
from itertools import pairwise, permutations
from math import ceil

import numpy as np
import pyarrow as pa

from dat_spark._util.progress import quietly, report
from dat_spark.adaptation.methods.paper.fitting import Preparation
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.rewriter import Judge, LearningInputs
from dat_spark.adaptation.settings import Settings
from dat_spark.corpus.dataset import Dataset, LocalDataset, Shared
from dat_spark.corpus.schema import with_columns
from dat_spark.errors import ConfigError, DatSparkWarning
from dat_spark.lm.kneser_ney import train_language_model

SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
FOLDS = 5

# Bounds on the cost, which is that of training a tagger for each trial.
_SENTENCES_A_SOURCE = 5_000
_MOST_SOURCES = 4
_SCORES = pa.schema([("share", pa.float64()), ("score", pa.float64())])

# The sentences to learn from, and those to score on.
Trial = tuple[pa.Table, pa.Table]


def usable_top_k(inputs: LearningInputs) -> int | str:
    top_k: int | str = inputs.settings.top_k
    if top_k != "all" and "labels" not in inputs.source.schema.names:
        if top_k != "auto":
            raise ConfigError("top_k ranks snippets by the source's labels, and it has none")
        warnings.warn("the source has no labels, so top_k is 'all'", DatSparkWarning, stacklevel=2)
        top_k = "all"
    return top_k


def tuned_share(sources: Sequence[Dataset], settings: Settings, judge: Judge) -> float:
    """One source is cross-validated, and the share doubled, as a real target lies further off."""
    heads = [
        source.select("tokens", "labels").head(_SENTENCES_A_SOURCE)
        for source in sources[:_MOST_SOURCES]
    ]
    if len(heads) == 1 and heads[0].num_rows < FOLDS:
        return 1.0
    trials: list[Trial] = list(permutations(heads, 2)) or _folds(heads[0])
    report(f"Tuning top-k on {len(trials)} splits of the source")
    numbers = sources[0].distribute(pa.table({"trial": range(len(trials))}), len(trials))
    step = partial(_score_shares, numbers.share(trials), settings, judge)
    totals = numbers.map(step, _SCORES).collect()["score"].to_numpy().reshape(-1, len(SHARES))
    best = SHARES[int(np.argmax(totals.sum(axis=0)))]
    return best if len(heads) > 1 else min(2 * best, 1.0)


def _folds(corpus: pa.Table) -> list[Trial]:
    """Unbroken runs, so that a document's names are not on both sides."""
    bounds = np.linspace(0, corpus.num_rows, FOLDS + 1).astype(int).tolist()
    return [
        (pa.concat_tables([corpus[:start], corpus[stop:]]), corpus[start:stop])
        for start, stop in pairwise(bounds)
    ]


def _score_shares(
    trials: Shared[list[Trial]], settings: Settings, judge: Judge, batch: pa.Table
) -> pa.Table:
    rows = []
    for train, test in (trials()[number] for number in batch["trial"].to_pylist()):
        source, target = LocalDataset.of(train), LocalDataset.of(test).select("tokens")
        score, language_model = judge(train), train_language_model(source)
        preparation = Preparation.of(source, target, settings, is_pruned=True)
        for share in SHARES:
            with quietly():
                tables, _ = preparation.fit(ceil(share * len(preparation.snippets)))
            model = Model("paper", settings, tables | language_model.to_tables(), None, {})
            translated = with_columns(test, tokens=model.translate(test["tokens"]))
            rows.append({"share": share, "score": score(translated)})
    return pa.Table.from_pylist(rows, _SCORES)
