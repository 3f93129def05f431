"""Decode with a learned table. Pivots, and words with no entry, stay as they are."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import contiguous
from dat_spark.adaptation.methods.decoder import KEEP, Decoder
from dat_spark.adaptation.methods.paper.evidence import BLANK
from dat_spark.adaptation.rewriter import CANDIDATES, Rewriter
from dat_spark.adaptation.settings import Settings
from dat_spark.adaptation.views import Rewrites
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.lm.model import LanguageModel


class PaperRewriter(Rewriter):
    def __init__(self, tables: Mapping[str, pa.Table], settings: Settings) -> None:
        self._tables, table = tables, tables["table"]
        self._language_model = LanguageModel.from_tables(tables)
        self._decoder = Decoder(self._language_model, settings.beam)
        targets = contiguous(table["target"]).dictionary_encode()
        self._targets, self._sources = Vocabulary(targets.dictionary), contiguous(table["source"])
        self._choices = self._decoder.choices(
            targets.indices.to_numpy(),
            self._language_model.ids_of(self._sources),
            np.log10(table["probability"].to_numpy()),
            len(self._targets),
        )

    def rewrite(self, batch: Encoded) -> Rewrites:
        lists = self._targets.ids_of(batch.words, KEEP)[batch.ids]
        words = self._language_model.ids_of(batch.words)[batch.ids]
        chosen = self._decoder.decode(self._choices, lists, words, batch.offsets)
        places = np.flatnonzero(chosen != KEEP)
        return Rewrites(places, self._sources.take(chosen[places]))

    def explain(self, sentence: Encoded, top: int) -> pa.Table:
        """The score is P(target word | candidate). The evidence is snippets of the two words."""
        rows = []
        for position, word in enumerate(sentence.words.take(sentence.ids).to_pylist()):
            entries = self._tables["table"].filter(pc.field("target") == word)
            entries = entries.sort_by([("probability", "descending"), ("source", "ascending")])
            frames = self._frames("target_frames", word)
            for source, _, probability in map(dict.values, entries[:top].to_pylist()):
                shared = set(self._frames("source_frames", source))
                evidence = [
                    frame.replace(BLANK, f"[{word} / {source}]", 1)
                    for frame in frames
                    if frame in shared
                ]
                rows.append([position, source, probability, evidence])
        return pa.Table.from_pylist(
            [dict(zip(CANDIDATES.names, row, strict=True)) for row in rows], CANDIDATES
        )

    def _frames(self, table: str, word: str) -> list[str]:
        return list(self._tables[table].filter(pc.field("word") == word)["frame"].to_pylist())
