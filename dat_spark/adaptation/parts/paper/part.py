"""Translate with a learned table. Pivots, and words with no entry, stay as they are."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Ints, contiguous, hash_strings, places_in
from dat_spark.adaptation.beam_search import KEEP, BeamSearch, Choices
from dat_spark.adaptation.part import WORD_PAIRS, Candidate, Rewriter
from dat_spark.adaptation.parts.paper.evidence import BLANK
from dat_spark.adaptation.view import Rewrites, Rewriting
from dat_spark.corpus.encoded import Encoded
from dat_spark.lm.model import LanguageModel


@dataclass(frozen=True, eq=False, repr=False)
class PaperTable(Rewriter):
    name = "paper"

    # `WORD_PAIRS`, and the `key` of each target word, which is null where it may not be spelled.
    table: pa.Table
    source_frames: pa.Table
    target_frames: pa.Table
    language_model: LanguageModel
    beam: int

    def rewrite(self, rewriting: Rewriting) -> Rewriting:
        view = rewriting.last.named("translation")
        return replace(rewriting, views=[view.rewritten(self.rewrites(view.tokens))])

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
        for position, (word, key) in enumerate(
            zip(words, hash_strings(words).tolist(), strict=True)
        ):
            entries = self.table.filter(pc.field("key") == key)
            entries = entries.sort_by([("probability", "descending"), ("source", "ascending")])
            for entry in entries[:top].to_pylist():
                shared, pair = (
                    _frames(self.source_frames, entry["source"]),
                    f"[{word} / {entry['source']}]",
                )
                frames = [
                    f.replace(BLANK, pair, 1)
                    for f in _frames(self.target_frames, word)
                    if f in shared
                ]
                found.append(Candidate(position, entry["source"], entry["probability"], frames))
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
