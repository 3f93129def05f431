"""From corpora to a table in two stages, so that tuning prepares once for all its prunings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from dat_spark._util.arrays import Ints
from dat_spark._util.progress import report
from dat_spark.adaptation.methods.paper.alignment import aligned
from dat_spark.adaptation.methods.paper.em import estimate
from dat_spark.adaptation.methods.paper.evidence import frame_tables
from dat_spark.adaptation.methods.paper.snippets import Cutter
from dat_spark.adaptation.methods.paper.source import SourceSnippets, ranked_snippets
from dat_spark.adaptation.methods.pivots import choose_pivots, count_known_words, count_words
from dat_spark.adaptation.rewriter import TABLE
from dat_spark.adaptation.settings import Settings
from dat_spark.corpus.dataset import Dataset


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
        self, top_k: int, checkpoint: Path | None = None
    ) -> tuple[dict[str, pa.Table], dict[str, Any]]:
        """The tables of a model, but for its language model, and facts about them."""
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
            tables = frame_tables(alignment, self.cutter) | {"table": TABLE.empty_table()}
            if alignment.candidate_pairs:
                cells, probabilities, facts["log_likelihoods"] = estimate(
                    alignment, self.settings.iterations, checkpoint
                )
                sources = self.cutter.vocabulary.words.take(cells.sources)
                targets = alignment.targets.words.take(cells.targets)
                table = pa.table([sources, targets, probabilities], schema=TABLE)
                tables["table"] = table.filter(probabilities > 0)
        return tables, facts
