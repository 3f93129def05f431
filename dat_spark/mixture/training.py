"""Train a shared model on all the treebanks, and then a correction to it for each source.

A self-trained correction is learned from a mixture's own trees on unlabelled text. A linear model
learns next to nothing from answers that it gave itself. So the teacher gets evidence that no one
sentence has: how the rest of the text uses each word that is rare in the treebanks.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import partial, reduce
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from dat_spark._util.arrays import Floats, Ints
from dat_spark.corpus.dataset import Dataset, LocalDataset, Shared
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.corpus.schema import SENTENCE, conformed
from dat_spark.divergence.measuring import measure_corpora
from dat_spark.divergence.profile import Sources
from dat_spark.errors import ConfigError, InputError
from dat_spark.io.stored import content_id
from dat_spark.mixture.parser import features
from dat_spark.mixture.parser.features import MAX_TOKENS
from dat_spark.mixture.parser.inference import best_tags
from dat_spark.mixture.parser.learning import Schedule, train_parameters
from dat_spark.mixture.parser.mixer import Mixer, sums_by_sentence
from dat_spark.mixture.parser.source import (
    ARCS,
    LABELLER,
    PARAMETERS,
    PARTS,
    TAGGER,
    TREEBANK,
    Matrices,
    SharedModel,
    SourceModel,
    added,
    check_treebank,
    common_shared,
    labels_in,
    scaled,
    trainable,
)
from dat_spark.mixture.weights import place_of

WHOLE_MODEL = Schedule(epochs=6, rate=0.045)
# The shared model nearly fits its treebanks already, so a correction aims at a wider margin.
CORRECTION = Schedule(epochs=6, rate=0.015, margin=1.15, initial_squares=4)
CORRECTION_SCALE = 2.0
"""Corrections mostly cancel in a mixture, so each is stored multiplied by this."""

SELF_TRAINING_SENTENCES = 5_000
TEACHERS = 3

_POOLING_WEIGHT = 2.0
_TEMPERATURE = 0.5
# The schedule of some parts, and the share of the sentences that is too uncertain for them.
# The parser loses from a stricter filter, which leaves it only the short sentences.
_SCHEDULES = [
    ([TAGGER], Schedule(epochs=4, rate=0.02, initial_squares=4), 0.25),
    ([ARCS, LABELLER], Schedule(epochs=2, rate=0.01), 0.0),
]
_OF_TASKS = PARAMETERS.append(pa.field("task", pa.int64()))


# A treebank, and the parts to train on it.
_Task = tuple[pa.Table, Sequence[str]]


def train_models(
    engine: Dataset,
    treebanks: Mapping[str, pa.Table],
    *,
    shared: SharedModel | None = None,
    separate: bool = False,
    seed: int = 0,
) -> dict[str, SourceModel]:
    """A model for each treebank.

    Args:
        engine: Any dataset of the engine that is to run the tasks.
        treebanks: By name.
        shared: A shared model to correct, in place of training one.
        separate: Train each treebank from nothing, with no shared model.
        seed: Of the order in which sentences are visited.
    """
    for name, treebank in treebanks.items():
        check_treebank(name, treebank)
    corpora = {name: conformed(treebanks[name], TREEBANK) for name in sorted(treebanks)}
    tasks: list[_Task] = [(corpus, PARTS) for corpus in corpora.values()]
    if not separate:
        shared = shared or _shared_model(engine, corpora, seed)
    if shared is None:
        learned = _trained(engine, tasks, None, seed)
    elif shared.sources == tuple(corpora) and len(corpora) == 1:
        learned = [PARAMETERS.empty_table()]
    else:
        learned = [scaled(each, CORRECTION_SCALE) for each in _trained(engine, tasks, shared, seed)]
    own = dict(zip(corpora, learned, strict=True))
    return {name: SourceModel(name, corpora[name], own[name], (), shared) for name in treebanks}


def retrained_without(
    engine: Dataset, models: Mapping[str, SourceModel], left_out: Collection[str], seed: int = 0
) -> dict[str, SourceModel]:
    """The other labelled sources, with a shared model that has seen none of those left out."""
    kept = {name: model for name, model in labelled_sources(models).items() if name not in left_out}
    return train_models(engine, {name: model.sentences for name, model in kept.items()}, seed=seed)


def labelled_sources(models: Mapping[str, SourceModel]) -> dict[str, SourceModel]:
    """Those that are not self-trained."""
    return {name: model for name, model in models.items() if not model.teachers}


def source_texts(models: Mapping[str, SourceModel]) -> dict[str, Dataset]:
    return {name: LocalDataset.of(model.sentences) for name, model in models.items()}


def _shared_model(engine: Dataset, corpora: Mapping[str, pa.Table], seed: int) -> SharedModel:
    together, names = pa.concat_tables(corpora.values()), tuple(corpora)
    parts = pa.concat_tables(_trained(engine, [(together, [part]) for part in PARTS], None, seed))
    return SharedModel(content_id({"sources": names}, {"parameters": parts}), names, parts)


def _trained(
    engine: Dataset, tasks: list[_Task], shared: SharedModel | None, seed: int
) -> list[pa.Table]:
    """For each task a correction to the shared model, or with none a whole model."""
    numbers = engine.distribute(pa.table({"task": np.arange(len(tasks))}), len(tasks))
    rows = numbers.map(partial(_train, engine.share((tasks, shared)), seed), _OF_TASKS).collect()
    return [rows.filter(pc.field("task") == n).drop_columns("task") for n in range(len(tasks))]


def _train(
    work: Shared[tuple[list[_Task], SharedModel | None]], seed: int, numbers: pa.Table
) -> pa.Table:
    (tasks, shared), results = work(), []
    # Every correction has a column for each label of all the treebanks.
    start = shared and _start(shared.parameters, [treebank for treebank, _ in tasks])
    schedule = CORRECTION if shared else WHOLE_MODEL
    for number in numbers["task"].to_pylist():
        treebank, parts = tasks[number]
        own = start or _start(PARAMETERS.empty_table(), [treebank])
        learned = train_parameters(treebank, own, schedule, seed, parts)
        results.append(learned.append_column("task", pa.repeat(number, len(learned))))
    return pa.concat_tables(results)


def _start(parameters: pa.Table, treebanks: list[pa.Table]) -> Matrices:
    return Matrices.of(parameters, *labels_in(treebanks, [parameters]))


def self_train(
    models: Mapping[str, SourceModel],
    texts: Mapping[str, Dataset],
    sentences: int = SELF_TRAINING_SENTENCES,
    teachers: Sequence[str] = (),
) -> dict[str, SourceModel]:
    """A source for each text: its teachers in equal parts, self-trained on a sample of it.

    By default a text's teachers are the labelled sources that know most of its words.
    """
    labelled = labelled_sources(models)
    if not labelled:
        raise ConfigError("self-training needs at least one labelled source")
    names = list(labelled)
    named = {names[place_of(teacher, names, "labelled source")] for teacher in teachers}
    trained = {}
    for name, text in texts.items():
        if not (sample := training_sample(text, sentences)).num_rows:
            raise InputError(f"{name} has no sentence of 1 to {MAX_TOKENS} tokens")
        chosen = tuple(sorted(named or _nearest(labelled, sample)))
        taught = [labelled[teacher] for teacher in chosen]
        weights = np.full(len(taught), 1 / len(taught))
        treebank, correction = self_trained(Mixer(taught), weights, sample, labelled)
        shared = common_shared(taught)
        inherited = [model.parameters for model in taught]
        if shared is None:
            inherited += [model.shared.parameters for model in taught if model.shared]
        parameters = added([correction, *(scaled(table, 1 / len(taught)) for table in inherited)])
        trained[name] = SourceModel(name, conformed(treebank, TREEBANK), parameters, chosen, shared)
    return trained


def training_sample(text: Dataset, sentences: int) -> pa.Table:
    """Without any labels that the text has."""
    text = text.select(*(field.name for field in SENTENCE if field.name in text.schema.names))
    return text.map(trainable, text.schema).sample(sentences)


def self_trained(
    mixer: Mixer, weights: Floats, sample: pa.Table, models: Mapping[str, SourceModel]
) -> tuple[pa.Table, pa.Table]:
    """The sample with the teacher's trees, and the correction to the mixture learned from them."""
    teacher, text = mixer.matrices(weights), Encoded.of(sample["tokens"])
    tags = _pooled_tags(teacher, text, _treebank_counts(text.words, models))
    analyses = mixer.analyse(sample["tokens"], weights, tags)
    treebank = mixer.annotated(sample, analyses)
    confidence = sums_by_sentence(analyses.confidence[0], text.offsets) / np.diff(text.offsets)
    corrections = []
    for parts, schedule, uncertain in _SCHEDULES:
        confident = treebank.filter(confidence >= np.quantile(confidence, uncertain))
        corrections.append(train_parameters(confident, teacher, schedule, parts=parts))
    return treebank, pa.concat_tables(corrections)


def _pooled_tags(model: Matrices, text: Encoded, treebank_counts: Ints) -> features.Ids:
    """Tag twice. The second time, a word leans to the tags that its other uses had."""
    buckets = features.token_features(features.describe_words(text), text.offsets.astype(np.int64))
    weights = model.weights[TAGGER]
    emissions = reduce(np.add, (weights[feature].toarray() for feature in buckets.T))
    codes = features.tag_codes(model.labels[TAGGER])
    transitions = weights[features.transition_features(codes)].toarray()

    def decoded(scores: Floats) -> features.Ids:
        sentences = (scores[start:end].astype("f4") for start, end in pairwise(text.offsets))
        return np.concatenate([best_tags(sentence, transitions) for sentence in sentences])

    tags, edge = decoded(emissions), len(codes)
    padded = np.pad(transitions, (0, 1))
    before, after = text.neighbours(tags, -1, edge), text.neighbours(tags, 1, edge)
    in_context = emissions + padded[before, :edge] + padded.T[after, :edge]
    probabilities = special.softmax(in_context / _TEMPERATURE, axis=1)
    by_word = np.zeros((len(text.words), len(codes)))
    np.add.at(by_word, text.ids, probabilities)
    other_uses = by_word[text.ids] - probabilities
    # The more often the treebanks have a word, the less the text has to add.
    all_uses = (text.counts + treebank_counts)[text.ids, None]
    return decoded(emissions + _POOLING_WEIGHT * other_uses / all_uses)


def _treebank_counts(words: pa.Array, models: Mapping[str, SourceModel]) -> Ints:
    counts, vocabulary = np.zeros(len(words), np.int64), Vocabulary(words)
    for model in labelled_sources(models).values():
        ids = vocabulary.ids_of(pc.list_flatten(model.sentences["tokens"]))
        counts += np.bincount(ids[ids >= 0], minlength=len(words))
    return counts


def _nearest(models: Mapping[str, SourceModel], text: pa.Table) -> list[str]:
    sources = Sources.of(source_texts(models), perplexity=False)
    measured = measure_corpora(sources, {"text": LocalDataset.of(text)})
    order = np.argsort(measured.values["target_tokens_unknown"][0], kind="stable")
    return [sources.names[index] for index in order[:TEACHERS]]
