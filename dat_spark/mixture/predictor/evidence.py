"""What the models tell of a text without its labels, and trials that set this beside its scores.

The evidence is how far the sources' trees agree. The ensemble is the uniform mixture of the
labelled sources, and each source alone is compared with it.

A treebank that is in the shared model says nothing about text from a new domain. So the sources
are split into folds, and each fold's test sets are also parsed by models trained without that fold.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Floats, Ints, offsets_of
from dat_spark._util.progress import report
from dat_spark.corpus.dataset import Dataset, LocalDataset, Shared
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.corpus.schema import WORDS, with_columns
from dat_spark.divergence.catalogue import MEASURES
from dat_spark.divergence.measuring import Unit, measure
from dat_spark.divergence.profile import Grouping, Instruments, Sources, count_all
from dat_spark.mixture.parser.mixer import Analyses, Mixer, sums_by_sentence
from dat_spark.mixture.parser.source import (
    ANNOTATIONS,
    TREEBANK,
    SharedModel,
    SourceModel,
    check_treebank,
    common_shared,
)
from dat_spark.mixture.scoring import METRICS, correct_tokens, in_tasks, sum_by_part
from dat_spark.mixture.training import labelled_sources, retrained_without
from dat_spark.mixture.weights import sample_mixtures, uniform

SIGNALS = ("unknown", "uncertain", "tags_disputed")
"""Kinds of token: its word is in no treebank; the ensemble is not confident of its arc; some
labelled source gives it another tag than the ensemble does."""

SAMPLE_SENTENCES = 1_000
"""About this many of a text, and of each of its groups, are parsed."""

DOCUMENT = "document"
FOLDS = 3
DOCUMENT_TOKENS = 800
"""Shorter documents are joined to the next, and those over twice as long are split."""
MIXTURES = 12

_CONFIDENT = 0.75
_HASH_RANGE = 1 << 20
_SAMPLE = pa.schema({"part": pa.int64(), "tokens": WORDS})


@dataclass(frozen=True)
class Evidence:
    """What is known of some texts and some sources, with no label of the texts."""

    sources: Ints
    """Their places among all of the predictor's."""
    labelled: Bools
    divergences: Mapping[str, Floats]
    """Each measure as [text, source]."""
    rates: Floats | None = None
    """`Ensemble.counts` a token as [text, count], or None if only word counts are at hand.

    First come the `SIGNALS`, and then how often each source disputes the ensemble's arc.
    """

    def take(self, texts: Ints) -> Self:
        divergences = {name: values[texts] for name, values in self.divergences.items()}
        rates = None if self.rates is None else self.rates[texts]
        return replace(self, divergences=divergences, rates=rates)

    @property
    def uniform(self) -> Floats:
        return uniform(self.labelled)

    def distances(self, measure: str) -> Floats:
        return MEASURES[measure].distance(self.divergences[measure])


@dataclass(frozen=True)
class Ensemble:
    models: Mapping[str, SourceModel]
    """Without their sentences."""
    known_words: Vocabulary

    @classmethod
    def of(cls, models: Mapping[str, SourceModel]) -> Self:
        tokens = [pc.list_flatten(m.sentences["tokens"]) for m in labelled_sources(models).values()]
        words = pc.unique(pa.chunked_array([chunk for each in tokens for chunk in each.chunks]))
        bare = {name: replace(m, sentences=TREEBANK.empty_table()) for name, m in models.items()}
        return cls(bare, Vocabulary(words))

    @cached_property
    def mixer(self) -> Mixer:
        return Mixer(self.models.values())

    @property
    def labelled(self) -> Bools:
        return np.array([not model.teachers for model in self.models.values()])

    @property
    def mixtures(self) -> Floats:
        """The ensemble's weights, and then each source's alone."""
        return np.vstack([uniform(self.labelled), np.eye(len(self.labelled))])

    def counts(self, sentences: pa.Table, found: Analyses) -> Ints:
        """As [count, sentence]: all tokens, those of each of `SIGNALS`, those each source disputes.

        `found` starts with the analyses under `mixtures`.
        """
        text, alone = Encoded.of(sentences["tokens"]), slice(1, 1 + len(self.labelled))
        tags = found.tags[alone] != found.tags[0]
        arcs = found.heads[alone] != found.heads[0]
        arcs |= found.relations[alone] != found.relations[0]
        kinds = [
            np.ones(len(text.ids), bool),
            (self.known_words.ids_of(text.words) < 0)[text.ids],
            found.confidence[0] < _CONFIDENT,
            tags[self.labelled].any(axis=0),
            *arcs,
        ]
        return np.asarray(sums_by_sentence(np.array(kinds), text.offsets))

    def to_stored(self) -> tuple[dict[str, Any], dict[str, pa.Table]]:
        """Details and tables for a stored format. The sources must have one shared model."""
        shared = common_shared(self.models.values())
        assert shared is not None
        teachers = [[name, model.teachers] for name, model in self.models.items()]
        tables = {f"correction_{i}": m.parameters for i, m in enumerate(self.models.values())}
        tables |= {"shared": shared.parameters, "known": pa.table({"word": self.known_words.words})}
        return {"teachers": teachers, "shared": [shared.id, shared.sources]}, tables

    @classmethod
    def from_stored(cls, details: Mapping[str, Any], tables: Mapping[str, pa.Table]) -> Self:
        (id, sources), empty = details["shared"], TREEBANK.empty_table()
        shared = SharedModel(id, tuple(sources), tables["shared"])
        models = {
            name: SourceModel(name, empty, tables[f"correction_{i}"], tuple(teachers), shared)
            for i, (name, teachers) in enumerate(details["teachers"])
        }
        return cls(models, Vocabulary(tables["known"]["word"]))


def sampled_counts(
    ensemble: Ensemble, corpus: Dataset, sentences: Mapping[str, int], group_by: str | None = None
) -> Ints:
    """`Ensemble.counts` as [group, count], over a sample that is the same on every run.

    `sentences` has the size of each group that is wanted. The group `WHOLE` is the corpus.
    """
    grouping = Grouping.of(group_by, corpus.schema)
    rates = SAMPLE_SENTENCES / np.maximum(list(sentences.values()), 1)
    step = partial(_sample, grouping, corpus.share((Vocabulary(pa.array(list(sentences))), rates)))
    sample = corpus.select("tokens", *grouping.columns).map(step, _SAMPLE)
    return sum_by_part(sample, len(rates), ensemble.mixer, ensemble.mixtures, ensemble.counts)


def _sample(
    grouping: Grouping, wanted: Shared[tuple[Vocabulary, Floats]], batch: pa.Table
) -> pa.Table:
    """A sentence may be drawn twice: for the whole corpus, and for its group."""
    (groups, rates), parts = wanted(), []
    draws = Encoded.of(batch["tokens"]).sentence_hashes() % _HASH_RANGE / _HASH_RANGE
    for each in {Grouping(), grouping}:
        ids = groups.ids_of(each(batch))
        sentences = pa.table({"part": ids, "tokens": batch["tokens"]})
        parts.append(sentences.filter((ids >= 0) & (draws < rates[ids])))
    return pa.concat_tables(parts)


@dataclass(frozen=True)
class Trial:
    """The documents of one test set, under one set of models."""

    target: str
    evidence: Evidence
    mixtures: Floats
    scores: Floats
    """In percent, as [document, mixture]. The first mixture is the uniform one."""
    tokens: Ints

    @property
    def shares(self) -> Floats:
        """Each document's share of the tokens."""
        return np.asarray(self.tokens / self.tokens.sum())


def with_documents(name: str, treebank: pa.Table) -> pa.Table:
    """The treebank with a column `DOCUMENT` that numbers runs of about `DOCUMENT_TOKENS`."""
    check_treebank(name, treebank)
    lengths = pc.list_value_length(treebank["tokens"]).fill_null(0).to_pylist()
    ids, left = treebank["document_id"].to_pylist(), sum(lengths)
    numbers, number, size = [], 0, 0
    for i, length in enumerate(lengths):
        is_full = size >= DOCUMENT_TOKENS * (2 if ids[i] == ids[i - 1] else 1)
        if is_full and left >= DOCUMENT_TOKENS / 2:
            number, size = number + 1, 0
        numbers.append(number)
        size, left = size + length, left - length
    return with_columns(treebank.select(["tokens", *ANNOTATIONS]), **{DOCUMENT: np.array(numbers)})


def cross_validation_trials(
    engine: Dataset,
    models: Mapping[str, SourceModel],
    sources: Sources,
    treebanks: Mapping[str, pa.Table],
    metric: str = "las",
) -> list[Trial]:
    """Each test set under the models and, if it is named like a source, under models without it."""
    treebanks = {name: with_documents(name, treebank) for name, treebank in treebanks.items()}
    texts = {name: LocalDataset.of(treebank) for name, treebank in treebanks.items()}
    measured = measure(sources, count_all(texts, DOCUMENT, Instruments()), grouped=True)

    def trials_of(tried: Mapping[str, SourceModel], targets: Sequence[str]) -> Iterator[Trial]:
        ensemble, columns = Ensemble.of(tried), np.array(list(map(sources.names.index, tried)))
        mixtures = np.vstack([ensemble.mixtures, sample_mixtures(len(tried), MIXTURES)])
        documents = [treebanks[name][DOCUMENT].to_numpy() for name in targets]
        firsts = offsets_of(np.array([numbers.max() + 1 for numbers in documents]))
        tasks = in_tasks(engine, map(treebanks.get, targets), list(map(np.add, documents, firsts)))
        count = partial(_count, ensemble, METRICS.index(metric))
        sums = sum_by_part(tasks, firsts[-1], ensemble.mixer, mixtures, count)
        for name, own in zip(targets, np.split(sums, firsts[1:-1]), strict=True):
            correct, tokens, counts = np.hsplit(own, [len(mixtures), len(mixtures) + 1])
            rows = [measured.units[Unit(name, str(document))] for document in range(len(own))]
            divergences = {n: values[rows][:, columns] for n, values in measured.values.items()}
            evidence = Evidence(columns, ensemble.labelled, divergences, counts / tokens)
            yield Trial(name, evidence, mixtures, 100 * correct / tokens, tokens[:, 0])

    trials, labelled = list(trials_of(models, list(treebanks))), labelled_sources(models)
    # Dealt out by size, so that every fold leaves about as much to train on.
    candidates = sorted(labelled.keys() & treebanks, key=lambda n: (len(labelled[n].sentences), n))
    for fold in (candidates[start::FOLDS] for start in range(FOLDS)):
        if 0 < len(fold) < len(labelled):
            report(f"Training without {', '.join(fold)}")
            trials += trials_of(retrained_without(engine, models, fold), fold)
    return trials


def _count(ensemble: Ensemble, metric: int, gold: pa.Table, found: Analyses) -> Ints:
    correct = np.split(correct_tokens(ensemble.mixer, gold, found), len(METRICS))[metric]
    return np.vstack([correct, ensemble.counts(gold, found)])
