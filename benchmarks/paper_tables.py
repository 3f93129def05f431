"""The paper's method in the layout of its Tables 3, 4 and 5, on other gene corpora.

python benchmarks/paper_tables.py
"""

from functools import cache
from itertools import permutations

import numpy as np
import pyarrow as pa
from harness import CORPORA, print_table, yardstick

import dat_spark
from dat_spark.evaluation.metrics.scores import Score, Scorer

DOMAINS = ("mouse", "bacteria", "human")
PRUNINGS = ("all", "auto")
frozen = yardstick()


@cache
def corpus(domain: str, section: str) -> pa.Table:
    return dat_spark.read(CORPORA / "genes" / domain / f"{section}.conll")


def scored(sources: list[str], words: pa.ChunkedArray, gold: pa.Table) -> list[float]:
    """Precision and recall, and the yardstick's own F1."""
    training = [s for name in sources for s in frozen.read(CORPORA / "genes" / name / "a.conll")]
    predicted = list(map(frozen.FrozenCrf(training).tag, words.to_pylist()))
    labels = gold["labels"].to_pylist()
    score = Score.of(*Scorer(labels).statistics(predicted).sum(axis=0))
    f1 = frozen.score([[("", label) for label in sentence] for sentence in labels], predicted)
    return [score.precision, score.recall, f1]


def adapted(sources: list[str], text: pa.Table, gold: pa.Table) -> np.ndarray:
    """A row of scores with no adaptation, and one for each pruning."""
    corpora = [corpus(name, "a") for name in sources]
    models = (dat_spark.learn(corpora, text, method="paper", top_k=k) for k in PRUNINGS)
    versions = [gold["tokens"], *(model.translate(gold["tokens"]) for model in models)]
    return np.array([scored(sources, words, gold) for words in versions])


def rounded(name: str, values: np.ndarray) -> list[str]:
    return [name, *(f"{value:.1f}" for value in values)]


def main() -> None:
    systems = ["none", *PRUNINGS]
    single = {
        f"{source} to {target}": adapted([source], corpus(target, "a"), corpus(target, "a"))
        for source, target in permutations(DOMAINS, 2)
    }
    single["Mean"] = np.mean(list(single.values()), axis=0)
    header = ["Pair", *(f"{measure} {s}" for measure in ("P", "R", "F1") for s in systems)]
    rows = (rounded(name, scores.T.ravel()) for name, scores in single.items())
    print_table("Table 3: one source", header, rows)

    own = ((d, scored([d], corpus(d, "b")["tokens"], corpus(d, "b"))) for d in DOMAINS)
    print_table(
        "Table 4: in the domain", ["Domain", "P", "R", "F1"], (rounded(*row) for row in own)
    )

    double = {}
    for target in DOMAINS:
        sources = [domain for domain in DOMAINS if domain != target]
        text = pa.concat_tables([corpus(target, "a"), corpus(target, "b")])
        double[f"{' + '.join(sources)} to {target}"] = adapted(sources, text, corpus(target, "b"))
    f1 = np.array([scores[:, 2] for scores in double.values()]).T
    rows = (rounded(name, [*row, row.mean()]) for name, row in zip(systems, f1, strict=True))
    print_table("Table 5: two sources, F1", ["System", *double, "Mean"], rows)


if __name__ == "__main__":
    main()
