"""`mixture choose`"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import PositiveInt

from dat_spark.divergence.comparison import MIN_GROUP_TOKENS
from dat_spark.io.location import Location, PathLike
from dat_spark.mixture.predictor.choice import Choices, choose
from dat_spark.mixture.predictor.ensemble_predictor import AnyPredictor
from dat_spark.workflows.mixture.inputs import Weights, as_predictor, as_weights, named_targets
from dat_spark.workflows.mixture.outputs import require_free_file, save_csv
from dat_spark.workflows.runtime.corpora import Named
from dat_spark.workflows.runtime.job import running


def choose_mixture(
    predictor: AnyPredictor | PathLike,
    target: Named,
    *,
    output: PathLike | None = None,
    weights: Weights | Sequence[Weights] = (),
    group_by: str | None = None,
    min_group_tokens: PositiveInt = MIN_GROUP_TOKENS,
    overwrite: bool = False,
    **options: Any,
) -> Choices:
    """Choose the best mixture for unlabelled text, and predict its score.

    Args:
        predictor: The folder that `dat-spark mixture fit` wrote. In Python, it may be what
            `fit_predictor` returned.
        target: The unlabelled text to choose for, as PATH or NAME=PATH. In Python, it may also be a
            corpus, or a mapping from names to corpora.
        output: The folder for choices.csv and weights.csv.
        weights: Choose only among the mixtures that are given, each as in "news=0.7 web=0.3". In
            Python, each may be a mapping.
        group_by: Choose for each group of documents too. Name a column, or host, day or document.
        min_group_tokens: A group with fewer tokens than this gets the figures of its whole target.
        overwrite: Replace the files that are in `output`.
        **options: The options of every job, which docs/library.md lists.

    Returns:
        Its `table` has a row for each target and group, with `mixture`, `predicted`, `low` and
        `high`.

    Example:
        >>> choose_mixture("predictor", "crawl/", group_by="host").table  # doctest: +SKIP
    """
    with running("mixture choose", options, locals()) as job:
        names = () if output is None else ("choices.csv", "weights.csv")
        files = [Location.of(output or "") / name for name in names]
        for file in files:
            require_free_file(file, overwrite)
        paths, loaded = named_targets(job, target), as_predictor(predictor)
        listed = [weights] if isinstance(weights, str | Mapping) else weights
        given = [as_weights(each, loaded.sources.names) for each in listed]
        texts = {
            name: job.read(path, "target", loaded.tokenisation) for name, path in paths.items()
        }
        candidates = np.array(given) if given else None
        choices = choose(loaded, texts, group_by, min_group_tokens, candidates)
        for file, table in zip(files, [choices.table, choices.weights_table()], strict=False):
            save_csv(job, table, file, overwrite)
        wholes = choices.table.filter(choices.table["group"].is_null()).to_pylist()
        job.run.log_metrics({f"predicted/{row['target']}": row["predicted"] for row in wholes})
        job.summary |= {"output": output, "choices": choices.table.to_pylist()}
    return choices
