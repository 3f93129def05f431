"""Judge translations with no gold labels of the target, by reverse validation.

A CRF is trained on the target's own words with the labels that a translation earned them, and is
scored on the source. The better those labels, the more of the task it has learned.
"""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa

from dat_spark.corpus.schema import WORDS, with_columns
from dat_spark.dataset import Dataset, Shared
from dat_spark.evaluation.contest import Contest
from dat_spark.evaluation.crf import Crf
from dat_spark.evaluation.scores import Scorer
from dat_spark.evaluation.tagging import labels_of
from dat_spark.translation.rewriter import Tagger

# Of the target and of each source. A CRF is trained for each model.
SAMPLE_SENTENCES = 2_000

_SCORES = pa.schema([("score", pa.float64())])


def label_free_scores(
    contest: Contest, sources: Sequence[Dataset], tagger: Tagger
) -> dict[str, float]:
    """From 0 to 100. A source with no labels of its own gets the frozen model's."""
    test = pa.concat_tables(
        _labelled(source.sample(SAMPLE_SENTENCES), tagger) for source in sources
    )
    words = pa.array(contest.tokens, WORDS)
    lessons = [
        pa.table({"tokens": words, "labels": pa.array(labels, WORDS)})
        for labels in contest.labels.values()
    ]
    tasks = sources[0].distribute(pa.table({"lesson": range(len(lessons))}), len(lessons))
    step = partial(_learn_and_score, tasks.share((lessons, test)))
    scores = tasks.map(step, _SCORES).collect()["score"].to_pylist()
    return dict(zip(contest.labels, scores, strict=True))


def _labelled(sample: pa.Table, tagger: Tagger) -> pa.Table:
    if "labels" not in sample.column_names or sample["labels"].null_count:
        sample = with_columns(sample, labels=labels_of(tagger, sample, "tokens"))
    return sample.select(["tokens", "labels"])


def _learn_and_score(shared: Shared[tuple[list[pa.Table], pa.Table]], batch: pa.Table) -> pa.Table:
    lessons, test = shared()
    scorer, sentences = Scorer(test["labels"].to_pylist()), test["tokens"].to_pylist()
    # Stopped early, training adds more noise than most models differ by.
    pupils = (Crf.train(lessons[number]) for number in batch["lesson"].to_pylist())
    return pa.table({"score": [scorer.score(pupil(sentences)) for pupil in pupils]})
