"""How near `assess` comes to a corpus's true F1 from 200 labelled sentences, over 200 draws.

python benchmarks/estimates.py TAGGER [CACHE]
"""

import sys
from pathlib import Path
from statistics import fmean

import numpy as np
from cached_tagger import CachedTagger
from harness import print_table
from labelled_corpora import MESSY, Corpus

from dat_spark.adaptation.prediction.sampled import outcomes
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.evaluation.assess.assessment import repair_model
from dat_spark.evaluation.assess.corrections import Corrected
from dat_spark.evaluation.assess.labelling import Population
from dat_spark.evaluation.metrics.label_map import LabelMap
from dat_spark.evaluation.metrics.scores import Scorer, f1_of

DRAWS, SENTENCES = 200, 200
TYPES = LabelMap.of("PERSON=PER,GPE=LOC,FAC=LOC,MISC=O")


def measured(corpus: Corpus, tagger: CachedTagger) -> list[object]:
    text, rows = corpus.text, LocalDataset.of(corpus.text)
    labels = [[label for _, label in sentence] for sentence in corpus.gold]
    gold = text.append_column("labels", [labels])
    models = [None, repair_model(text, rows, tagger), corpus.learned(tagger)]
    found = outcomes(models, rows, text, tagger)
    population, scorer = Population(text["tokens"].to_pylist(), found, 1.0), Scorer(labels, TYPES)
    statistics = [scorer.statistics([own.labels for own in found[side]]) for side in (0, 2)]
    truths = [f1_of(own.sum(axis=0)) for own in statistics]
    covers, errors, uniform_errors = [], [], []
    for seed in range(DRAWS):
        draw = population.drawn(seed)
        sample = Corrected(
            gold.take(population.to_label(draw, SENTENCES)), draw.draw.order[:SENTENCES]
        )
        estimates = population.estimates(sample, draw, TYPES, None)
        pairs = list(zip((estimates.before.f1, estimates.after.f1), truths, strict=True))
        covers.append([own.low <= truth <= own.high for own, truth in pairs])
        errors.append([abs(own.value - truth) for own, truth in pairs])
        uniform = np.random.default_rng(seed).choice(len(labels), SENTENCES, replace=False)
        uniform_errors.append(
            [abs(f1_of(own[uniform].sum(axis=0)) - f1_of(own.sum(axis=0))) for own in statistics]
        )
    cover, error, usual = (np.mean(own, axis=0) for own in (covers, errors, uniform_errors))
    return [
        corpus,
        *(
            x
            for side in (0, 1)
            for x in (100 * cover[side], error[side], error[side] / usual[side])
        ),
    ]


if __name__ == "__main__":
    frozen = CachedTagger.of(sys.argv[1], Path((*sys.argv[2:], ".cache/answers")[0]))
    table = [measured(corpus, frozen) for corpus in MESSY]
    table.append(["mean", *map(fmean, list(zip(*table, strict=True))[1:])])
    header = [
        f"{side}: {n}" for side in ("before", "after") for n in ("covered %", "error", "to uniform")
    ]
    print_table(sys.argv[1], ["corpus", *header], table)
