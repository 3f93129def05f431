"""Judge translations with no gold labels of the target, by the mean of two scores from 0 to 100.

Reverse validation: a CRF is trained on the target's own words, with the labels that a translation
earned them, and is scored on the source. The better those labels, the more of the task it learns.
Consistency: how often a word gets the same label wherever it occurs. This still tells models apart
where the two domains' names look nothing alike, and the CRF learns nothing of use.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import chain

import pyarrow as pa

from dat_spark.corpus.batch import Batch
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.schema import WORDS, with_columns
from dat_spark.corpus.text.labels import is_outside
from dat_spark.evaluation.metrics.predictions import Predictions
from dat_spark.evaluation.metrics.scores import Labels, Scorer
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import labels_from
from dat_spark.frozen.crf import Crf

# Of the target and of each source. A CRF is trained for each model.
SAMPLE_SENTENCES = 2_000

_SCORES = pa.schema([("score", pa.float64())])


def label_free_scores(
    predictions: Predictions, sources: Sequence[Dataset], tagger: Adapter
) -> dict[str, float]:
    """A source with no labels of its own gets the frozen model's."""
    test = pa.concat_tables(_labelled(each.sample(SAMPLE_SENTENCES), tagger) for each in sources)
    words = pa.array(predictions.tokens, WORDS)
    training_sets = [
        pa.table({"tokens": words, "labels": pa.array(labels, WORDS)})
        for labels in predictions.labels.values()
    ]
    tasks = sources[0].distribute(
        pa.table({"training_set": range(len(training_sets))}), len(training_sets)
    )
    step = partial(_reverse_validation, tasks.share((training_sets, test)))
    reverse = tasks.map(step, _SCORES).collect()["score"].to_pylist()
    return {
        name: (score + consistency(predictions.tokens, labels)) / 2
        for (name, labels), score in zip(predictions.labels.items(), reverse, strict=True)
    }


def _labelled(sample: pa.Table, tagger: Adapter) -> pa.Table:
    if "labels" not in sample.column_names or sample["labels"].null_count:
        sample = with_columns(
            sample, labels=pa.array(labels_from(tagger, Batch(sample).sentences), WORDS)
        )
    return sample.select(["tokens", "labels"])


def _reverse_validation(
    shared: Shared[tuple[list[pa.Table], pa.Table]], batch: pa.Table
) -> pa.Table:
    training_sets, test = shared()
    scorer, sentences = Scorer(test["labels"].to_pylist()), test["tokens"].to_pylist()
    # Not the quick training, whose noise is larger than what most models differ by.
    taggers = (Crf.train(training_sets[number]) for number in batch["training_set"].to_pylist())
    return pa.table({"score": [scorer.score(tagger(sentences)) for tagger in taggers]})


def consistency(tokens: Labels, labels: Labels) -> float:
    """The chance that a token's label, other than O, is also that of another token of its word."""
    words = Counter(chain.from_iterable(tokens))
    pairs = Counter(zip(chain.from_iterable(tokens), chain.from_iterable(labels), strict=True))
    agreeing, labelled = 0.0, 0
    for (word, label), count in pairs.items():
        if not is_outside(label) and words[word] > 1:
            agreeing += count * (count - 1) / (words[word] - 1)
            labelled += count
    return 100 * agreeing / max(labelled, 1)
