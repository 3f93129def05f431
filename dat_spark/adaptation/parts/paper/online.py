"""The paper's online form: a table for each sentence alone, from uniform alignments and no EM."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Floats, Ints, column_matrix, offsets_of, places_in, places_of
from dat_spark.adaptation.beam_search import KEEP, BeamSearch
from dat_spark.adaptation.part import Candidate, Rewriter
from dat_spark.adaptation.parts.paper.snippets import FOREIGN, Cutter, SourceGroups
from dat_spark.adaptation.view import Rewrites, Rewriting
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.lm.model import LanguageModel

# Few sentences are aligned at once, since a common frame has thousands of candidates.
_SENTENCES = 200


@dataclass(frozen=True, eq=False, repr=False)
class PaperOnline(Rewriter):
    """A word that either source has stays as it is. The tables hold the sources' `SourceGroups`."""

    name = "paper online"

    source_words: pa.Table
    frames: pa.Table
    snippets: pa.Table
    language_model: LanguageModel
    beam: int
    snippet_length: int
    context_words: int

    def rewrite(self, rewriting: Rewriting) -> Rewriting:
        view = rewriting.last.named("translation")
        return replace(rewriting, views=[view.rewritten(self._rewrites(view.tokens))])

    def _rewrites(self, batch: Encoded) -> Rewrites:
        sources = np.full(len(batch.ids), KEEP)
        model_ids = self.language_model.ids_of(batch.words)
        for first in range(0, len(batch), _SENTENCES):
            offsets = batch.offsets[first : first + _SENTENCES + 1]
            tokens = slice(offsets[0], offsets[-1])
            part = Encoded(batch.words, batch.ids[tokens], offsets - offsets[0])
            lists, owners, words, probabilities = self._table(part)
            if len(words):
                scores = np.log10(probabilities)
                choices = self._search.choices(
                    owners, self._model_ids[words], scores, owners[-1] + 1
                )
                chosen = self._search.decode(choices, lists, model_ids[part.ids], part.offsets)
                sources[tokens] = np.where(chosen == KEEP, KEEP, words[chosen])
        places = np.flatnonzero(sources != KEEP)
        return Rewrites(places, self._cutter.vocabulary.words.take(sources[places]))

    def explain(self, rewriting: Rewriting, earlier: list[Candidate], top: int) -> list[Candidate]:
        """The score is P(target word | candidate) in this sentence's own table."""
        lists, owners, words, probabilities = self._table(rewriting.last.tokens)
        rows = []
        for position in np.flatnonzero(lists != KEEP):
            listed = np.flatnonzero(owners == lists[position])
            for entry in listed[np.argsort(-probabilities[listed], kind="stable")[:top]]:
                word = self._cutter.vocabulary.words[words[entry]].as_py()
                evidence = ["the source has it in this frame"]
                rows.append(Candidate(int(position), word, float(probabilities[entry]), evidence))
        return earlier + rows

    def _table(self, batch: Encoded) -> tuple[Ints, Ints, Ints, Floats]:
        """Each token's list or `KEEP`; and for each entry its list, source word and probability."""
        places, frames, ids = self._cutter.cut(batch)
        found = self._groups.groups_of(frames)
        snippets, slots = np.nonzero((ids[places] == FOREIGN) & (found >= 0)[:, None])
        groups, tokens = found[snippets], places[snippets, slots]
        rows, pairs = places_of(self._groups.bounds[groups], self._groups.bounds[groups + 1])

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

    @cached_property
    def _cutter(self) -> Cutter:
        words, is_pivot = (
            Vocabulary(self.source_words["word"]),
            np.array(self.source_words["is_pivot"]),
        )
        return Cutter(words, is_pivot, self.snippet_length, self.context_words)

    @cached_property
    def _groups(self) -> SourceGroups:
        return SourceGroups(
            self.frames["key"].to_numpy(),
            column_matrix(self.frames["frame"], self.snippet_length + 2 * self.context_words),
            offsets_of(self.frames["size"].to_numpy()),
            column_matrix(self.snippets["words"], self.snippet_length),
            self.snippets["count"].to_numpy(),
        )

    @cached_property
    def _shares(self) -> Floats:
        """Each snippet's share of its group."""
        totals = np.diff(offsets_of(self._groups.counts)[self._groups.bounds])
        return np.asarray(self._groups.counts / np.repeat(totals, self._groups.sizes))

    _search = cached_property(lambda self: BeamSearch(self.language_model, self.beam))
    _model_ids = cached_property(lambda self: self.language_model.ids_of(self.source_words["word"]))
