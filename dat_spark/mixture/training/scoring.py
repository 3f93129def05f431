"""Score every mixture on every treebank, in one map and reduce."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Floats, Ints
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.mixture.parser.mixer import Analyses, Mixer, sums_by_sentence
from dat_spark.mixture.parser.treebank import ANNOTATIONS, check_treebank
from dat_spark.mixture.weights import weights_text

METRICS = ("las", "uas", "tagging")

_COUNTS = pa.schema([(name, pa.int64()) for name in ("target", "mixture", *METRICS)])
_TASKS_A_CORE = 4


def score_mixtures(
    engine: Dataset, mixer: Mixer, mixtures: Floats, targets: Mapping[str, pa.Table]
) -> dict[str, Floats]:
    """Each of `METRICS` as [target, mixture], in percent of all tokens."""
    parts = []
    for index, (name, treebank) in enumerate(targets.items()):
        check_treebank(name, treebank)
        gold = treebank.select(["tokens", *ANNOTATIONS])
        parts.append(gold.append_column("target", pa.repeat(index, len(gold))))
    sentences = pa.concat_tables(parts, promote_options="permissive")
    # Shuffled, so that no task gets all the long sentences of one treebank.
    shuffled = sentences.take(np.random.default_rng(0).permutation(len(sentences)))
    tasks = engine.distribute(shuffled, _TASKS_A_CORE * engine.parallelism)
    step = partial(_count_correct, engine.share((mixer, mixtures)))
    counts = tasks.map(step, _COUNTS).sum_by("target", "mixture").collect()
    counts = counts.sort_by([("target", "ascending"), ("mixture", "ascending")])
    tokens = np.array([[len(pc.list_flatten(part["tokens"]))] for part in parts])
    return {
        name: 100 * counts[name].to_numpy().reshape(len(parts), -1) / tokens for name in METRICS
    }


def scores_table(
    scores: Mapping[str, Floats], mixer: Mixer, mixtures: Floats, targets: list[str]
) -> pa.Table:
    """A row for each target and mixture, as `Scores.read` takes them."""
    texts = [weights_text(weights, mixer.names) for weights in mixtures]
    names = {"target": np.repeat(targets, len(texts)), "mixture": texts * len(targets)}
    return pa.table(names | {name: values.ravel().round(4) for name, values in scores.items()})


def correct_tokens(mixer: Mixer, gold: pa.Table, found: Analyses) -> Ints:
    """For each of `METRICS`, as [metric, mixture, sentence]."""
    tags, relations = (Encoded.of(gold[column]) for column in ("labels", "relations"))
    gold_tags = Vocabulary(pa.array(mixer.tags)).ids_of(tags.words)[tags.ids]
    gold_relations = Vocabulary(pa.array(mixer.relations)).ids_of(relations.words)[relations.ids]
    attached = found.heads == pc.list_flatten(gold["heads"]).to_numpy()
    hits = [attached & (found.relations == gold_relations), attached, found.tags == gold_tags]
    return np.array([sums_by_sentence(hit, tags.offsets) for hit in hits])


def _count_correct(shared: Shared[tuple[Mixer, Floats]], batch: pa.Table) -> pa.Table:
    mixer, mixtures = shared()
    targets = np.unique(batch["target"].to_numpy())
    correct = np.zeros((len(METRICS), len(mixtures), len(targets)), np.int64)
    for gold, found in mixer.analyse_in_chunks(batch, mixtures):
        belongs = gold["target"].to_numpy()[:, None] == targets
        correct += correct_tokens(mixer, gold, found) @ belongs
    keys = [np.tile(targets, len(mixtures)), np.repeat(np.arange(len(mixtures)), len(targets))]
    return pa.table([*keys, *correct.reshape(len(METRICS), -1)], schema=_COUNTS)
