"""Learn the paper's model from a source and a target, or its online form from two sources."""

import warnings
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import contiguous, matrix_column
from dat_spark.adaptation.chain import Chain
from dat_spark.adaptation.lessons import Lessons
from dat_spark.adaptation.parts.paper.fitting import Preparation, is_pruned, top_k_of
from dat_spark.adaptation.parts.paper.online import PaperOnline
from dat_spark.adaptation.parts.paper.part import PaperTable
from dat_spark.adaptation.parts.paper.snippets import Cutter
from dat_spark.adaptation.parts.paper.source import SourceSnippets, ranked_snippets
from dat_spark.adaptation.pivots import count_known_words, count_words
from dat_spark.adaptation.privacy import are_kept, are_readable
from dat_spark.corpus.dataset import Dataset
from dat_spark.errors import ConfigError, DatSparkWarning


def fit(chain: Chain, lessons: Lessons) -> Chain:
    if (target := lessons.target) is None:
        return _fit_online(chain, lessons)
    assert chain.language_model is not None
    settings, pruned = lessons.settings, is_pruned(lessons)
    preparation = Preparation.of(lessons.source, target.select("tokens"), settings, pruned)
    top_k = top_k_of(lessons, len(preparation.snippets)) if pruned else len(preparation.snippets)
    part, facts = preparation.fit(top_k, chain.language_model, lessons.checkpoint)
    if not len(part.table):
        message = f"nothing aligns, so the model changes nothing: {_why_not(preparation)}"
        warnings.warn(message, DatSparkWarning, stacklevel=2)
    return chain.with_parts(_private(part, target, settings.min_documents)).with_facts(**facts)


def _private(part: PaperTable, target: Dataset, fewest: int) -> PaperTable:
    """With the target's words only as far as its privacy allows."""
    table = part.table.filter(are_kept(contiguous(part.table["target"]), target, fewest))
    words = contiguous(table["target"])
    words = pc.if_else(are_readable(words, target, fewest), words, None)
    frames = part.target_frames.filter(pc.is_in(part.target_frames["word"], words.drop_null()))
    return replace(part, table=table.set_column(1, "target", words), target_frames=frames)


def _fit_online(chain: Chain, lessons: Lessons) -> Chain:
    """Pivots are the words that at least two of the sources have."""
    if len(lessons.sources) < 2:
        raise ConfigError(
            "with no target, the paper's method takes its pivots from two sources; "
            "give another, or use the pooled method"
        )
    assert chain.language_model is not None
    settings, (vocabulary, counts) = lessons.settings, count_words(lessons.source)
    by_source = np.array([count_known_words(source, vocabulary)[0] for source in lessons.sources])
    is_pivot = (by_source >= (settings.pivot_min_count or 1)).sum(axis=0) >= 2
    cutter = Cutter(vocabulary, is_pivot, settings.snippet_length, settings.context_words)
    if is_pruned(lessons):
        snippets, ranking = ranked_snippets(lessons.source, cutter, counts)
        groups = snippets.grouped(ranking[: top_k_of(lessons, len(snippets))])
    else:
        groups = SourceSnippets.of(lessons.source, cutter).grouped()
    part = PaperOnline(
        pa.table({"word": vocabulary.words, "is_pivot": is_pivot}),
        pa.table({"key": groups.keys, "frame": matrix_column(groups.frames), "size": groups.sizes}),
        pa.table({"words": matrix_column(groups.words), "count": groups.counts}),
        chain.language_model,
        settings.beam,
        cutter.length,
        cutter.context,
    )
    facts = {"pivots": int(is_pivot.sum()), "kept_source_snippets": int(groups.counts.sum())}
    return chain.with_parts(part).with_facts(**facts)


def _why_not(preparation: Preparation) -> str:
    is_pivot = preparation.cutter.is_pivot
    if is_pivot.all():
        return "the target has every word of the source"
    if not is_pivot.any():
        return "the corpora have no word in common"
    if not len(preparation.snippets):
        return "the source's own words are all in sentences shorter than a snippet"
    return "no word that only the target has stands in a context that the source has"
