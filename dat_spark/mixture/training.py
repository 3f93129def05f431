"""Train sources side by side, and make further sources of unlabelled text by self-training."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.corpus.dataset import Dataset, LocalDataset, Shared
from dat_spark.corpus.schema import LABELS, SENTENCE, TREES, conformed
from dat_spark.divergence.measuring import measure_corpora
from dat_spark.divergence.sources import Sources
from dat_spark.errors import ConfigError, InputError
from dat_spark.mixture.models.mixer import Mixer
from dat_spark.mixture.models.parameters import PARAMETERS, train_parameters
from dat_spark.mixture.models.source import SourceModel
from dat_spark.mixture.models.treebank import MAX_TOKENS, check_treebank
from dat_spark.mixture.weights import place_of

SELF_TRAINING_SENTENCES = 5_000
TEACHERS = 3

TREEBANK = pa.schema(SENTENCE + LABELS + TREES)

_OWNED = PARAMETERS.append(pa.field("source", pa.int64()))


def train_models(
    engine: Dataset,
    treebanks: Mapping[str, pa.Table],
    teachers: Mapping[str, tuple[str, ...]] | None = None,
) -> dict[str, SourceModel]:
    """One task for each treebank. `teachers` says who labelled those that are model-labelled."""
    for name, treebank in treebanks.items():
        check_treebank(name, treebank)
    corpora = [conformed(treebank, TREEBANK) for treebank in treebanks.values()]
    tasks = engine.distribute(pa.table({"source": np.arange(len(corpora))}), len(corpora))
    trained = tasks.map(partial(_train, engine.share(corpora)), _OWNED).collect()
    return {
        name: SourceModel(
            name,
            corpora[index],
            trained.filter(pc.field("source") == index).select(PARAMETERS.names),
            (teachers or {}).get(name, ()),
        )
        for index, name in enumerate(treebanks)
    }


def self_train(
    models: Mapping[str, SourceModel],
    texts: Mapping[str, Dataset],
    sentences: int = SELF_TRAINING_SENTENCES,
    teachers: Sequence[str] = (),
) -> dict[str, SourceModel]:
    """Parse a sample of each text with the teachers in equal parts, and train on the result.

    By default a text's teachers are the labelled sources that know most of its words.
    """
    labelled = {name: model for name, model in models.items() if not model.teachers}
    if not labelled:
        raise ConfigError("self-training needs at least one labelled source")
    for teacher in teachers:
        place_of(teacher, list(labelled), "labelled source")
    treebanks, chosen = {}, {}
    for name, text in texts.items():
        text = text.select(*(field.name for field in SENTENCE))
        sample = text.map(_trainable, text.schema).sample(sentences)
        if not sample.num_rows:
            raise InputError(f"{name} has no sentence of 1 to {MAX_TOKENS} tokens")
        chosen[name] = tuple(sorted(set(teachers) or _nearest(labelled, sample)))
        mixer = Mixer(labelled[teacher] for teacher in chosen[name])
        treebanks[name] = mixer.parse(sample, np.full(len(mixer.names), 1 / len(mixer.names)))
    return train_models(next(iter(texts.values())), treebanks, chosen) if texts else {}


def source_texts(models: Mapping[str, SourceModel]) -> dict[str, Dataset]:
    return {name: LocalDataset.of(model.sentences) for name, model in models.items()}


def _nearest(models: Mapping[str, SourceModel], text: pa.Table) -> list[str]:
    sources = Sources.of(source_texts(models), perplexity=False)
    measured = measure_corpora(sources, {"text": LocalDataset.of(text)})
    order = np.argsort(measured.values["target_tokens_unknown"][0], kind="stable")
    return [sources.names[index] for index in order[:TEACHERS]]


def _trainable(batch: pa.Table) -> pa.Table:
    length = pc.list_value_length(pc.field("tokens"))
    return batch.filter((length > 0) & (length <= MAX_TOKENS))


def _train(corpora: Shared[list[pa.Table]], tasks: pa.Table) -> pa.Table:
    parts = []
    for source in tasks["source"].to_pylist():
        parameters = train_parameters(corpora()[source])
        parts.append(parameters.append_column("source", pa.repeat(source, len(parameters))))
    return pa.concat_tables(parts)
