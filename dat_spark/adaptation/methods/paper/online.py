"""The paper's online form: a table for each sentence alone, from uniform alignments and no EM."""

from collections.abc import Mapping
from math import ceil

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import (
    Floats,
    Ints,
    column_matrix,
    matrix_column,
    offsets_of,
    places_in,
    ranks_in_runs,
)
from dat_spark.adaptation.methods.decoder import KEEP, Decoder
from dat_spark.adaptation.methods.paper.snippets import FOREIGN, Cutter, SourceGroups
from dat_spark.adaptation.methods.paper.source import SourceSnippets, ranked_snippets
from dat_spark.adaptation.methods.paper.tuning import tuned_share, usable_top_k
from dat_spark.adaptation.methods.pivots import count_known_words, count_words
from dat_spark.adaptation.rewriter import CANDIDATES, TABLE, Learned, LearningInputs, Rewriter
from dat_spark.adaptation.settings import Settings
from dat_spark.adaptation.views import Rewrites
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.errors import ConfigError
from dat_spark.lm.kneser_ney import train_language_model
from dat_spark.lm.model import LanguageModel

# Few sentences are aligned at once, since a common frame has thousands of candidates.
_SENTENCES = 200


def learn_online(inputs: LearningInputs) -> Learned:
    """Pivots are the words that at least two of the sources have."""
    if len(inputs.sources) < 2:
        raise ConfigError(
            "with no target, the paper's method takes its pivots from two sources; "
            "give another, or use the pooled method"
        )
    settings, top_k = inputs.settings, usable_top_k(inputs)
    with inputs.source.cached() as source:
        language_model = inputs.language_model or train_language_model(source)
        vocabulary, counts = count_words(source)
        by_source = np.array([count_known_words(part, vocabulary)[0] for part in inputs.sources])
        is_pivot = (by_source >= (settings.pivot_min_count or 1)).sum(axis=0) >= 2
        cutter = Cutter(vocabulary, is_pivot, settings.snippet_length, settings.context_words)
        if top_k == "all":
            groups = SourceSnippets.of(source, cutter).grouped()
        else:
            snippets, ranking = ranked_snippets(source, cutter, counts)
            if isinstance(top_k, str):
                top_k = ceil(tuned_share(inputs.sources, settings, inputs.judge) * len(snippets))
            groups = snippets.grouped(ranking[:top_k])
    tables = {
        "table": TABLE.empty_table(),
        "words": pa.table({"word": vocabulary.words, "is_pivot": is_pivot}),
        "frames": pa.table(
            {"key": groups.keys, "frame": matrix_column(groups.frames), "size": groups.sizes}
        ),
        "snippets": pa.table({"words": matrix_column(groups.words), "count": groups.counts}),
    }
    facts = {"pivots": int(is_pivot.sum()), "kept_source_snippets": int(groups.counts.sum())}
    return Learned("paper online", tables | language_model.to_tables(), facts)


class OnlineRewriter(Rewriter):
    """A word that either source has stays as it is."""

    def __init__(self, tables: Mapping[str, pa.Table], settings: Settings) -> None:
        words, frames, snippets = tables["words"], tables["frames"], tables["snippets"]
        length, context = settings.snippet_length, settings.context_words
        self._vocabulary = Vocabulary(words["word"])
        self._cutter = Cutter(self._vocabulary, np.array(words["is_pivot"]), length, context)
        self._groups = groups = SourceGroups(
            frames["key"].to_numpy(),
            column_matrix(frames["frame"], length + 2 * context),
            offsets_of(frames["size"].to_numpy()),
            column_matrix(snippets["words"], length),
            snippets["count"].to_numpy(),
        )
        self._sizes = groups.sizes
        totals = np.diff(offsets_of(groups.counts)[groups.bounds])
        self._shares = groups.counts / np.repeat(totals, self._sizes)
        self._decoder = Decoder(LanguageModel.from_tables(tables), settings.beam)
        self._model_ids = self._decoder.language_model.ids_of(self._vocabulary.words)

    def rewrite(self, batch: Encoded) -> Rewrites:
        sources = np.full(len(batch.ids), KEEP)
        model_ids = self._decoder.language_model.ids_of(batch.words)
        for first in range(0, len(batch), _SENTENCES):
            offsets = batch.offsets[first : first + _SENTENCES + 1]
            tokens = slice(offsets[0], offsets[-1])
            part = Encoded(batch.words, batch.ids[tokens], offsets - offsets[0])
            lists, owners, words, probabilities = self._table(part)
            if len(words):
                scores = np.log10(probabilities)
                choices = self._decoder.choices(
                    owners, self._model_ids[words], scores, owners[-1] + 1
                )
                chosen = self._decoder.decode(choices, lists, model_ids[part.ids], part.offsets)
                sources[tokens] = np.where(chosen == KEEP, KEEP, words[chosen])
        places = np.flatnonzero(sources != KEEP)
        return Rewrites(places, self._vocabulary.words.take(sources[places]))

    def explain(self, sentence: Encoded, top: int) -> pa.Table:
        """The score is P(target word | candidate) in this sentence's own table."""
        lists, owners, words, probabilities = self._table(sentence)
        rows = []
        for position in np.flatnonzero(lists != KEEP):
            listed = np.flatnonzero(owners == lists[position])
            for entry in listed[np.argsort(-probabilities[listed], kind="stable")[:top]]:
                word = self._vocabulary.words[words[entry]].as_py()
                values = position, word, probabilities[entry], ["the source has it in this frame"]
                rows.append(dict(zip(CANDIDATES.names, values, strict=True)))
        return pa.Table.from_pylist(rows, CANDIDATES)

    def _table(self, batch: Encoded) -> tuple[Ints, Ints, Ints, Floats]:
        """Each token's list or `KEEP`; and for each entry its list, source word and probability."""
        places, frames, ids = self._cutter.cut(batch)
        found = self._groups.groups_of(frames)
        snippets, slots = np.nonzero((ids[places] == FOREIGN) & (found >= 0)[:, None])
        groups, tokens = found[snippets], places[snippets, slots]
        pairs = np.repeat(np.arange(len(groups)), self._sizes[groups])
        rows = self._groups.bounds[groups[pairs]] + ranks_in_runs(pairs)

        # A list belongs to a word in one sentence.
        sentences = np.repeat(np.arange(len(batch)), np.diff(batch.offsets))
        uses = sentences * len(batch.words) + batch.ids
        aligned, owners = np.unique(uses[tokens], return_inverse=True)
        cells = owners[pairs] << 32 | self._groups.words[rows, slots[pairs]]
        cells, entries = np.unique(cells, return_inverse=True)
        counts = np.bincount(entries, self._shares[rows])
        owners, words = cells >> 32, cells & 0xFFFFFFFF
        _, given = np.unique(aligned[owners] // len(batch.words) << 32 | words, return_inverse=True)
        return places_in(aligned, uses), owners, words, counts / np.bincount(given, counts)[given]
