"""Translate with a table of word pairs: a learned one, or online one for each sentence alone."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import (
    Floats,
    Ints,
    column_matrix,
    contiguous,
    hash_strings,
    matrix_column,
    offsets_of,
    places_in,
    places_of,
)
from dat_spark.adaptation.beam_search import KEEP, BeamSearch, Choices
from dat_spark.adaptation.part import WORD_PAIRS, Candidate, Rewriter
from dat_spark.adaptation.parts.paper.alignment import BLANK
from dat_spark.adaptation.parts.paper.snippets import FOREIGN, Cutter, SourceGroups
from dat_spark.adaptation.view import Rewrites, Rewriting
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.lm.model import LanguageModel

# Few sentences are aligned at once, since a common frame has thousands of candidates.
_SENTENCES = 200


class _Translator(Rewriter):
    """Its translation takes the place of the text. Pivots, and words with no entry, stay."""

    @abstractmethod
    def rewrites(self, text: Encoded) -> Rewrites: ...

    def rewrite(self, rewriting: Rewriting) -> Rewriting:
        view = rewriting.last.named("translation")
        return replace(rewriting, views=[view.rewritten(self.rewrites(view.tokens))])


@dataclass(frozen=True, eq=False, repr=False)
class PaperTable(_Translator):
    name = "paper"

    # `WORD_PAIRS`, and the `key` of each target word, which is null where it may not be spelled.
    table: pa.Table
    source_frames: pa.Table
    target_frames: pa.Table
    language_model: LanguageModel
    beam: int

    def rewrites(self, text: Encoded) -> Rewrites:
        search, targets, choices = self._search
        lists = places_in(targets, hash_strings(text.words))[text.ids]
        words = self.language_model.ids_of(text.words)[text.ids]
        chosen = search.decode(choices, lists, words, text.offsets)
        places = np.flatnonzero(chosen != KEEP)
        return Rewrites(places, contiguous(self.table["source"]).take(chosen[places]))

    def explain(self, rewriting: Rewriting, earlier: list[Candidate], top: int) -> list[Candidate]:
        """The score is P(target word | candidate). The evidence is snippets of the two words."""
        found, words = [], rewriting.last.words.tolist()
        for position, key in enumerate(hash_strings(words).tolist()):
            entries, word = self.table.filter(pc.field("key") == key), words[position]
            entries = entries.sort_by([("probability", "descending"), ("source", "ascending")])
            for entry in entries[:top].to_pylist():
                source, own = entry["source"], _frames(self.target_frames, word)
                theirs = _frames(self.source_frames, source)
                frames = [f.replace(BLANK, f"[{word} / {source}]", 1) for f in own if f in theirs]
                found.append(Candidate(position, source, entry["probability"], frames))
        return earlier + found

    @property
    def word_pairs(self) -> pa.Table:
        return self.table.select(WORD_PAIRS.names).drop_null()

    @cached_property
    def _search(self) -> tuple[BeamSearch, Ints, Choices]:
        """With the target words' keys in order, and a list of choices for each."""
        search, table = BeamSearch(self.language_model, self.beam), self.table
        targets, lists = np.unique(table["key"], return_inverse=True)
        words, scores = self.language_model.ids_of(table["source"]), np.log10(table["probability"])
        return search, targets, search.choices(lists, words, scores, len(targets))


def _frames(table: pa.Table, word: str) -> list[str]:
    return list(table.filter(pc.field("word") == word)["frame"].to_pylist())


@dataclass(frozen=True, eq=False, repr=False)
class PaperOnline(_Translator):
    """A word that either source has stays as it is. The tables hold the sources' `SourceGroups`."""

    name = "paper online"

    source_words: pa.Table
    frames: pa.Table
    snippets: pa.Table
    language_model: LanguageModel
    beam: int
    snippet_length: int
    context_words: int

    @classmethod
    def of(cls, cutter: Cutter, groups: SourceGroups, source: LanguageModel, beam: int) -> Self:
        words = {"word": cutter.vocabulary.words, "is_pivot": cutter.is_pivot}
        frames = {"key": groups.keys, "frame": matrix_column(groups.frames), "size": groups.sizes}
        snippets = {"words": matrix_column(groups.words), "count": groups.counts}
        tables = pa.table(words), pa.table(frames), pa.table(snippets)
        return cls(*tables, source, beam, cutter.length, cutter.context)

    def rewrites(self, text: Encoded) -> Rewrites:
        sources = np.full(len(text.ids), KEEP)
        model_ids = self.language_model.ids_of(text.words)
        for first in range(0, len(text), _SENTENCES):
            offsets = text.offsets[first : first + _SENTENCES + 1]
            tokens = slice(offsets[0], offsets[-1])
            part = Encoded(text.words, text.ids[tokens], offsets - offsets[0])
            lists, owners, words, probabilities = self._table(part)
            if len(words):
                scores, ids = np.log10(probabilities), self._model_ids[words]
                choices = self._search.choices(owners, ids, scores, owners[-1] + 1)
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

    def _table(self, text: Encoded) -> tuple[Ints, Ints, Ints, Floats]:
        """Each token's list or `KEEP`; and for each entry its list, source word and probability."""
        places, frames, ids = self._cutter.cut(text)
        found = self._groups.groups_of(frames)
        snippets, slots = np.nonzero((ids[places] == FOREIGN) & (found >= 0)[:, None])
        groups, tokens = found[snippets], places[snippets, slots]
        rows, pairs = places_of(self._groups.bounds[groups], self._groups.bounds[groups + 1])

        # A list belongs to a word in one sentence.
        sentences = np.repeat(np.arange(len(text)), np.diff(text.offsets))
        uses = sentences * len(text.words) + text.ids
        aligned, owners = np.unique(uses[tokens], return_inverse=True)
        cells = owners[pairs] << 32 | self._groups.words[rows, slots[pairs]]
        cells, entries = np.unique(cells, return_inverse=True)
        counts = np.bincount(entries, self._shares[rows])
        owners, words = cells >> 32, cells & 0xFFFFFFFF
        _, given = np.unique(aligned[owners] // len(text.words) << 32 | words, return_inverse=True)
        return places_in(aligned, uses), owners, words, counts / np.bincount(given, counts)[given]

    @cached_property
    def _cutter(self) -> Cutter:
        words, is_pivot = self.source_words["word"], np.array(self.source_words["is_pivot"])
        return Cutter(Vocabulary(words), is_pivot, self.snippet_length, self.context_words)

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
