"""From corpora to a table in two stages, so that tuning `top_k` prepares once for all trials."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, permutations
from math import ceil
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Ints, hash_strings
from dat_spark._util.progress import quietly, report
from dat_spark.adaptation.lessons import Lessons
from dat_spark.adaptation.part import WORD_PAIRS
from dat_spark.adaptation.parts.paper.alignment import aligned
from dat_spark.adaptation.parts.paper.em import estimate
from dat_spark.adaptation.parts.paper.evidence import frame_tables
from dat_spark.adaptation.parts.paper.part import PaperTable
from dat_spark.adaptation.parts.paper.snippets import Cutter
from dat_spark.adaptation.parts.paper.source import SourceSnippets, ranked_snippets
from dat_spark.adaptation.pivots import choose_pivots, count_known_words, count_words
from dat_spark.adaptation.settings import Settings
from dat_spark.corpus.dataset import Dataset, LocalDataset, Shared
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.text.labels import f1_between
from dat_spark.errors import ConfigError, DatSparkWarning
from dat_spark.frozen.crf import Crf
from dat_spark.lm.model import LanguageModel, train_language_model

SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
FOLDS = 5

# Bounds on the cost, which is that of training a tagger for each trial.
_SENTENCES_A_SOURCE = 5_000
_MOST_SOURCES = 4
_SCORES = pa.schema([("share", pa.float64()), ("score", pa.float64())])

# The sentences to learn from, and those to score on.
Trial = tuple[pa.Table, pa.Table]


@dataclass(frozen=True)
class Preparation:
    target: Dataset
    settings: Settings
    cutter: Cutter
    snippets: SourceSnippets
    # The snippets from best to worst, if they are to be pruned.
    ranking: Ints | None

    @classmethod
    def of(cls, source: Dataset, target: Dataset, settings: Settings, is_pruned: bool) -> Self:
        vocabulary, counts = count_words(source)
        is_pivot = choose_pivots(
            counts,
            *count_known_words(target, vocabulary),
            settings.pivot_min_count or 1,
            settings.pivot_max_ratio,
        )
        cutter = Cutter(vocabulary, is_pivot, settings.snippet_length, settings.context_words)
        if is_pruned:
            return cls(target, settings, cutter, *ranked_snippets(source, cutter, counts))
        return cls(target, settings, cutter, SourceSnippets.of(source, cutter), None)

    def fit(
        self, top_k: int, language_model: LanguageModel, checkpoint: Path | None = None
    ) -> tuple[PaperTable, dict[str, Any]]:
        """The part, and facts about it."""
        kept = slice(None) if self.ranking is None else self.ranking[:top_k]
        with aligned(self.target, self.cutter, self.snippets.grouped(kept)) as alignment:
            facts: dict[str, Any] = {
                "pivots": int(self.cutter.is_pivot.sum()),
                "source_snippets": len(self.snippets),
                "kept_source_snippets": int(alignment.groups.counts.sum()),
                "aligned_target_snippets": int(alignment.group_counts.sum()),
                "candidate_pairs": alignment.candidate_pairs,
            }
            report(
                f"Aligned {facts['aligned_target_snippets']:,} target snippets "
                f"in {alignment.candidate_pairs:,} candidate pairs",
                **facts,
            )
            frames, table = frame_tables(alignment, self.cutter), WORD_PAIRS.empty_table()
            if alignment.candidate_pairs:
                cells, probabilities, facts["log_likelihoods"] = estimate(
                    alignment, self.settings.iterations, checkpoint
                )
                sources = self.cutter.vocabulary.words.take(cells.sources)
                targets = alignment.targets.words.take(cells.targets)
                table = pa.table([sources, targets, probabilities], schema=WORD_PAIRS)
                table = table.filter(probabilities > 0)
        table = table.append_column("key", pa.array(hash_strings(table["target"])))
        return PaperTable(table, *frames, language_model, self.settings.beam), facts


def is_pruned(lessons: Lessons) -> bool:
    """Whether only the source's best snippets are kept."""
    if (top_k := lessons.settings.top_k) == "all" or "labels" in lessons.source.schema.names:
        return top_k != "all"
    if top_k != "auto":
        raise ConfigError("top_k ranks snippets by the source's labels, and it has none")
    warnings.warn("the source has no labels, so top_k is 'all'", DatSparkWarning, stacklevel=2)
    return False


def top_k_of(lessons: Lessons, snippets: int) -> int:
    """For a source that `is_pruned`. "auto" chooses the share from the sources alone."""
    if isinstance(top_k := lessons.settings.top_k, int):
        return top_k
    return ceil(_tuned_share(lessons.sources, lessons.settings) * snippets)


def _tuned_share(sources: Sequence[Dataset], settings: Settings) -> float:
    """One source is cross-validated, and the share doubled, as a real target lies further off."""
    heads = [
        source.select("tokens", "labels").head(_SENTENCES_A_SOURCE)
        for source in sources[:_MOST_SOURCES]
    ]
    if len(heads) == 1 and heads[0].num_rows < FOLDS:
        return 1.0
    trials: list[Trial] = list(permutations(heads, 2)) or _folds(heads[0])
    report(f"Tuning top-k on {len(trials)} splits of the source")
    numbers = sources[0].distribute(pa.table({"trial": range(len(trials))}), len(trials))
    step = partial(_score_shares, numbers.share(trials), settings)
    totals = numbers.map(step, _SCORES).collect()["score"].to_numpy().reshape(-1, len(SHARES))
    best = SHARES[int(np.argmax(totals.sum(axis=0)))]
    return best if len(heads) > 1 else min(2 * best, 1.0)


def _folds(corpus: pa.Table) -> list[Trial]:
    """Unbroken runs, so that a document's names are not on both sides."""
    bounds = np.linspace(0, corpus.num_rows, FOLDS + 1).astype(int).tolist()
    return [
        (pa.concat_tables([corpus[:start], corpus[stop:]]), corpus[start:stop])
        for start, stop in pairwise(bounds)
    ]


def _score_shares(trials: Shared[list[Trial]], settings: Settings, batch: pa.Table) -> pa.Table:
    rows = []
    for train, test in (trials()[number] for number in batch["trial"].to_pylist()):
        source, target = LocalDataset.of(train), LocalDataset.of(test).select("tokens")
        crf, language_model = Crf.train(train, quick=True), train_language_model(source)
        preparation = Preparation.of(source, target, settings, is_pruned=True)
        text = Encoded.of(test["tokens"])
        for share in SHARES:
            with quietly():
                part, _ = preparation.fit(ceil(share * len(preparation.snippets)), language_model)
            words = part.rewrites(text).applied_to(text)
            found = crf(words.nested(words.tokens).to_pylist())
            rows.append({"share": share, "score": f1_between(test["labels"].to_pylist(), found)})
    return pa.Table.from_pylist(rows, _SCORES)
