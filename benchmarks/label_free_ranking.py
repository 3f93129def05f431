"""How well does the ranking that `compare` makes without labels agree with the true one?

python benchmarks/label_free_ranking.py

For each pair of corpora, six models and no adaptation are ranked twice: with the target's gold
labels, and without. The regret is the true score lost by taking the label-free leader. For
contrast, they are also ranked by the source's language model.
"""

import warnings
from functools import cache
from itertools import permutations

import numpy as np
import pyarrow as pa
from harness import CORPORA
from scipy.stats import spearmanr

import dat_spark
from dat_spark.corpus.schema import words_array
from dat_spark.errors import DatSparkWarning
from dat_spark.evaluation.metrics.predictions import UNADAPTED
from dat_spark.frozen.crf import Crf

SENTENCES = 5_000
PAIRS = {
    "Genes": [*permutations([f"genes/{n}/a.conll" for n in ("mouse", "bacteria", "human")], 2)],
    "Diseases": [*permutations([f"diseases/{n}/a.conll" for n in ("genetics", "toxicology")], 2)],
    "Names, Wikipedia to loans": [("names/wikigold.conll.txt", "names/sec/FIN5.txt")],
    "UPOS, web to tweets": [("pos/upos/web.conll", "pos/upos/tweets.conll")],
}
SETTINGS = [
    *({"method": "paper", "top_k": top_k} for top_k in (5_000, "all")),
    *({"min_confidence": confidence} for confidence in (0.1, 0.4, 0.8)),
]


@cache
def corpus(path: str) -> pa.Table:
    return dat_spark.read(CORPORA / path)[:SENTENCES]


@cache
def frozen(path: str) -> Crf:
    return Crf.train(corpus(path))


def agreement(source: str, target: str) -> list[float]:
    """Correlation and regret of each kind of evidence, then the regret of not adapting."""
    text = corpus(target).select(["tokens"])
    models = {str(each): dat_spark.learn(corpus(source), text, **each) for each in SETTINGS}
    models["online"] = dat_spark.learn(corpus(source))
    truth = dat_spark.compare(models, corpus(target), frozen(source))
    guess = dat_spark.compare(models, text, frozen(source), corpus(source))
    names, fluency = [UNADAPTED, *models], models["online"].language_model.score
    scores = np.array([truth[name].score for name in names])
    figures = []
    for evidence in (
        [guess[name].score for name in names],
        [fluency(words_array(guess.predictions.words[name])).sum() for name in names],
    ):
        figures += [spearmanr(scores, evidence)[0], scores.max() - scores[np.argmax(evidence)]]
    return [*figures, scores.max() - scores[0]]


def show(name: str, rows: list[list[float]]) -> None:
    ours, regret, theirs, their_regret, unadapted = np.mean(rows, axis=0)
    worst = max(row[1] for row in rows)
    print(
        f"| {name} | {len(rows)} | {ours:.2f} | {regret:.1f} | {worst:.1f} "
        f"| {theirs:.2f} | {their_regret:.1f} | {unadapted:.1f} |",
        flush=True,
    )


def main() -> None:
    warnings.simplefilter("ignore", DatSparkWarning)
    print(
        "| Task | Pairs | Spearman | Mean regret | Worst regret | Language model: Spearman "
        "| Language model: regret | No adaptation: regret |\n" + "|---" * 8 + "|"
    )
    everything = []
    for task, pairs in PAIRS.items():
        rows = [agreement(*pair) for pair in pairs]
        show(task, rows)
        everything += rows
    show("All", everything)


if __name__ == "__main__":
    main()
