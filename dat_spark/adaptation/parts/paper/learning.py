"""Learn the paper's model from a source and a target, or its online form from two sources."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, permutations
from math import ceil
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Ints, contiguous, hash_strings
from dat_spark._util.progress import quietly, report
from dat_spark.adaptation.chain import Chain
from dat_spark.adaptation.lessons import Lessons
from dat_spark.adaptation.part import WORD_PAIRS
from dat_spark.adaptation.parts.paper.alignment import aligned, frame_tables
from dat_spark.adaptation.parts.paper.em import estimate
from dat_spark.adaptation.parts.paper.part import PaperOnline, PaperTable
from dat_spark.adaptation.parts.paper.snippets import (
    Cutter,
    SourceGroups,
    ranked_snippets,
    source_snippets,
)
from dat_spark.adaptation.pivots import choose_pivots, count_known_words, count_words
from dat_spark.adaptation.privacy import are_kept, are_readable
from dat_spark.adaptation.settings import Settings
from dat_spark.corpus.dataset import Dataset, LocalDataset, Shared
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.text.labels import f1_between
from dat_spark.errors import ConfigError, warn
from dat_spark.frozen.crf import Crf
from dat_spark.lm.model import LanguageModel, train_language_model

# `top_k="auto"` tries these shares of the snippets, and cuts a single source into so many folds.
_SHARES, _FOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0), 5
# Bounds on the cost of that, which is the training of a tagger for each trial.
_SENTENCES_A_SOURCE, _MOST_SOURCES = 5_000, 4
_SCORES = pa.schema({"score": pa.float64()})

# The sentences to learn from, and those to score on.
Trial = tuple[pa.Table, pa.Table]
Facts = dict[str, Any]


def fit(chain: Chain, lessons: Lessons) -> Chain:
    settings, target, language_model = lessons.settings, lessons.target, chain.language_model
    assert language_model is not None
    if target is None and len(lessons.sources) < 2:
        raise ConfigError(
            "with no target, the paper's method takes its pivots from two sources; "
            "give another, or use the pooled method"
        )
    cutter, counts = _cutter(lessons)
    if _is_pruned(lessons):
        snippets, top_k = ranked_snippets(lessons.source, cutter, counts), settings.top_k
        if not isinstance(top_k, int):
            top_k = ceil(_tuned_share(lessons.sources, settings) * len(snippets))
    else:
        top_k = len(snippets := source_snippets(lessons.source, cutter))
    groups = SourceGroups.of(snippets[:top_k], cutter)
    facts = {
        "pivots": int(cutter.is_pivot.sum()),
        "source_snippets": len(snippets),
        "kept_source_snippets": int(groups.counts.sum()),
    }
    if target is None:
        online = PaperOnline.of(cutter, groups, language_model, settings.beam)
        return chain.with_parts(online).with_facts(**facts)

    part, facts = _learned_table(lessons, cutter, groups, language_model, facts)
    if not len(part.table):
        warn(f"nothing aligns, so the model changes nothing: {_why_not(cutter, snippets)}")
    return chain.with_parts(_private(part, target, settings.min_documents)).with_facts(**facts)


def _cutter(lessons: Lessons) -> tuple[Cutter, Ints]:
    """With the source's counts of its words. Online, a pivot is a word of at least two sources."""
    settings, (vocabulary, counts) = lessons.settings, count_words(lessons.source)
    fewest = settings.pivot_min_count or 1
    if lessons.target is None:
        by_source = np.array([count_known_words(each, vocabulary)[0] for each in lessons.sources])
        is_pivot = (by_source >= fewest).sum(axis=0) >= 2
    else:
        in_target = count_known_words(lessons.target, vocabulary)
        is_pivot = choose_pivots(counts, *in_target, fewest, settings.pivot_max_ratio)
    return Cutter(vocabulary, is_pivot, settings.snippet_length, settings.context_words), counts


def _is_pruned(lessons: Lessons) -> bool:
    """Whether only the source's best snippets are kept."""
    if (top_k := lessons.settings.top_k) == "all" or "labels" in lessons.source.schema.names:
        return top_k != "all"
    if top_k != "auto":
        raise ConfigError("top_k ranks snippets by the source's labels, and it has none")
    warn("the source has no labels, so top_k is 'all'")
    return False


def _learned_table(
    lessons: Lessons, cutter: Cutter, groups: SourceGroups, source: LanguageModel, facts: Facts
) -> tuple[PaperTable, Facts]:
    """Align the target with these snippets, and run EM. The facts come back with more."""
    assert lessons.target is not None
    with aligned(lessons.target.select("tokens"), cutter, groups) as alignment:
        snippets, pairs = int(alignment.group_counts.sum()), alignment.candidate_pairs
        facts = facts | {"aligned_target_snippets": snippets, "candidate_pairs": pairs}
        report(f"Aligned {snippets:,} target snippets in {pairs:,} candidate pairs", **facts)
        frames, table = frame_tables(alignment, cutter), WORD_PAIRS.empty_table()
        if pairs:
            table, facts["log_likelihoods"] = estimate(
                alignment, cutter.vocabulary, lessons.settings.iterations, lessons.checkpoint
            )
    table = table.append_column("key", pa.array(hash_strings(table["target"])))
    return PaperTable(table, *frames, source, lessons.settings.beam), facts


def _private(part: PaperTable, target: Dataset, fewest: int) -> PaperTable:
    """With the target's words only as far as its privacy allows."""
    table = part.table.filter(are_kept(contiguous(part.table["target"]), target, fewest))
    words = contiguous(table["target"])
    words = pc.if_else(are_readable(words, target, fewest), words, None)
    frames = part.target_frames.filter(pc.is_in(part.target_frames["word"], words.drop_null()))
    return replace(part, table=table.set_column(1, "target", words), target_frames=frames)


def _why_not(cutter: Cutter, snippets: pa.Table) -> str:
    if cutter.is_pivot.all():
        return "the target has every word of the source"
    if not cutter.is_pivot.any():
        return "the corpora have no word in common"
    if not len(snippets):
        return "the source's own words are all in sentences shorter than a snippet"
    return "no word that only the target has stands in a context that the source has"


def _tuned_share(sources: Sequence[Dataset], settings: Settings) -> float:
    """The share of the snippets that does best between the sources alone.

    One source is cross-validated, and the share doubled, as a real target lies further off.
    """
    labelled = (source.select("tokens", "labels") for source in sources[:_MOST_SOURCES])
    heads = [source.head(_SENTENCES_A_SOURCE) for source in labelled]
    if len(heads) == 1 and heads[0].num_rows < _FOLDS:
        return 1.0
    trials: list[Trial] = list(permutations(heads, 2)) or _folds(heads[0])
    report(f"Tuning top-k on {len(trials)} splits of the source")
    numbers = sources[0].distribute(pa.table({"trial": range(len(trials))}), len(trials))
    step = partial(_score_shares, numbers.share(trials), settings)
    scores = numbers.map(step, _SCORES).collect()["score"].to_numpy().reshape(-1, len(_SHARES))
    best = _SHARES[int(np.argmax(scores.sum(axis=0)))]
    return best if len(heads) > 1 else min(2 * best, 1.0)


def _folds(corpus: pa.Table) -> list[Trial]:
    """Unbroken runs, so that a document's names are not on both sides."""
    runs = pairwise(np.linspace(0, corpus.num_rows, _FOLDS + 1).astype(int).tolist())
    return [(pa.concat_tables([corpus[:a], corpus[b:]]), corpus[a:b]) for a, b in runs]


def _score_shares(trials: Shared[list[Trial]], settings: Settings, batch: pa.Table) -> pa.Table:
    """For each of these trials, the F1 with each of `_SHARES`."""
    scores = []
    for train, test in (trials()[number] for number in batch["trial"].to_pylist()):
        source, text = LocalDataset.of(train), Encoded.of(test["tokens"])
        lessons = Lessons(settings=settings, sources=[source], target=LocalDataset.of(test))
        crf, language_model = Crf.train(train, quick=True), train_language_model(source)
        cutter, counts = _cutter(lessons)
        snippets = ranked_snippets(source, cutter, counts)
        for share in _SHARES:
            groups = SourceGroups.of(snippets[: ceil(share * len(snippets))], cutter)
            with quietly():
                part, _ = _learned_table(lessons, cutter, groups, language_model, {})
            words = part.rewrites(text).applied_to(text)
            found = crf(words.nested(words.tokens).to_pylist())
            scores.append(f1_between(test["labels"].to_pylist(), found))
    return pa.table([scores], schema=_SCORES)
