"""Score settings with a quickly trained CRF."""

from collections.abc import Callable

import pyarrow as pa

from dat_spark.evaluation.metrics.scores import Scorer
from dat_spark.frozen.crf import Crf


def judge(train: pa.Table) -> Callable[[pa.Table], float]:
    """The `Judge` with which `top_k="auto"` is tuned."""
    crf = Crf.train(train, quick=True)

    def score(test: pa.Table) -> float:
        scorer = Scorer(test["labels"].to_pylist())
        return scorer.score(crf(test["tokens"].to_pylist()))

    return score
