"""Self-training: a correction that is learned from a mixture's own trees on unlabelled text.

A linear model learns next to nothing from answers that it gave itself. So the teacher gets evidence
that no one sentence has: how the rest of the text uses each word that is rare in the treebanks.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from dat_spark._util.arrays import Floats, Ints
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.corpus.schema import SENTENCE, conformed
from dat_spark.divergence.measuring import measure_corpora
from dat_spark.divergence.sources import Sources
from dat_spark.errors import ConfigError, InputError
from dat_spark.mixture.parser import features
from dat_spark.mixture.parser.features import MAX_TOKENS
from dat_spark.mixture.parser.inference import best_tags
from dat_spark.mixture.parser.learning import Schedule, train_parameters
from dat_spark.mixture.parser.mixer import Mixer, sums_by_sentence
from dat_spark.mixture.parser.source import (
    ARCS,
    LABELLER,
    TAGGER,
    TREEBANK,
    Matrices,
    SourceModel,
    added,
    common_shared,
    scaled,
    trainable,
)
from dat_spark.mixture.training.sources import labelled_sources, source_texts
from dat_spark.mixture.weights import place_of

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
