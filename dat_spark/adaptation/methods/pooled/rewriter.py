"""Read a batch, keep the spans that are sure enough, and put stand-ins in their place."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Floats, hash_strings, whole
from dat_spark.adaptation.decoder import Decoder
from dat_spark.adaptation.methods.pooled import casing
from dat_spark.adaptation.methods.pooled.caution import CAPITALS, NEVER, Caution, log_odds
from dat_spark.adaptation.methods.pooled.chain import FAINTEST
from dat_spark.adaptation.methods.pooled.design import Design
from dat_spark.adaptation.methods.pooled.forms import LOWER, forms_of
from dat_spark.adaptation.methods.pooled.history import History
from dat_spark.adaptation.methods.pooled.keys import Keys, column_matrix, padded
from dat_spark.adaptation.methods.pooled.reader import Reader, Spans, Words
from dat_spark.adaptation.methods.pooled.recasing import Recaser
from dat_spark.adaptation.methods.pooled.stand_ins import StandIns
from dat_spark.adaptation.rewriter import CANDIDATES, Rewrites
from dat_spark.adaptation.settings import Settings
from dat_spark.corpus.encoded import Encoded
from dat_spark.lm.model import LanguageModel

# How much likelier pooling must make a plain tag than the sentence alone does.
_TAG_GAIN = 0.4


class Verdicts(NamedTuple):
    """Each span that the reader found, and the chance that it needs in order to be rewritten."""

    spans: Spans
    thresholds: Floats

    @property
    def passed(self) -> Spans:
        return self.spans.where(self.spans.chances > self.thresholds)


class PooledRewriter:
    def __init__(self, tables: Mapping[str, pa.Table], settings: Settings) -> None:
        self.design = design = Design.from_table(tables["design"])
        # What a target's sample lacked is rare there, and so no term of it.
        self._caution = Caution(settings.min_confidence, design.boldness * design.is_online)
        self._history, self._pivots = History(tables["history"]), Keys(tables["pivots"]["key"])
        self._reader = Reader.from_table(tables["reader"], len(design.labels), design.is_online)
        lexicon = tables["lexicon"]
        self._lexicon = Keys(hash_strings(whole(lexicon["word"])))
        self._counts, self._thresholds = padded(lexicon["count"]), padded(lexicon["threshold"])
        self._odds = padded(column_matrix(lexicon["odds"]))
        self._capitalised = casing.Capitaliser(tables["spellings"])
        decoder = Decoder(LanguageModel.from_tables(tables), settings.beam)
        self._recased = Recaser(self._capitalised, decoder)
        self._stand_ins = StandIns(tables["stand_ins"], design.labels, decoder)

    def rewrite(self, batch: Encoded) -> Rewrites:
        text = casing.lower_cased(batch) if self.design.folds_case else batch
        verdicts = self.verdicts(text)
        if self.design.finds == "capitals":
            margins = log_odds(verdicts.spans.chances) - log_odds(verdicts.thresholds)
            places = np.flatnonzero(casing.in_one_case(batch))
            words = self._recased(text, verdicts.spans.starts, margins).take(places)
        else:
            places, words = self._stand_ins.rewrites(text, verdicts.passed)
            if self.design.folds_case:
                ids = text.ids.copy()
                ids[places] = len(text.words) + np.arange(len(places))
                places, words = np.arange(len(ids)), pa.concat_arrays([text.words, words]).take(ids)
        is_new: Bools = np.array(pc.not_equal(words, batch.words.take(batch.ids[places])))
        return Rewrites(places[is_new], words.filter(is_new))

    def verdicts(self, text: Encoded) -> Verdicts:
        forms, rows = forms_of(text.words), self._lexicon.rows_of(hash_strings(text.words))
        words = Words(forms, self._history.past(forms), self._odds[rows], rows < len(self._lexicon))
        if self.design.finds == "capitals":
            spans = self._reader.read_tokens(text, words)
            usual = CAPITALS * self._caution.min_confidence
            by_word = np.where(words.is_pooled, self._thresholds[rows], usual)
            return Verdicts(spans, by_word[text.ids[spans.starts]])

        spans = self._reader.read(text, words)
        places, owners = spans.tokens
        ids, register = text.ids[places], self.design.register
        # A word with no pooled evidence has only its own sentence to go by.
        is_familiar = register.is_familiar(*register.measure(text, words.past.counts))
        sentences = np.searchsorted(text.offsets, places, side="right") - 1
        by_token = self._caution.thresholds(is_familiar[sentences], words.past.counts[ids] == 0)
        by_token[self._pivots.rows_of(forms[ids, LOWER]) < len(self._pivots)] = NEVER
        by_token = np.where(words.is_pooled[ids], self._thresholds[rows[ids]], by_token)
        thresholds = np.full(len(spans.starts), NEVER)
        np.minimum.at(thresholds, owners, by_token)
        if self.design.finds == "tags":
            thresholds = np.maximum(thresholds, self._unaided(text, words, spans) + _TAG_GAIN)
        return Verdicts(spans, thresholds)

    def is_own(self, text: Encoded) -> Bools:
        """Which of the words are no pivots."""
        return self._pivots.rows_of(forms_of(text.words)[:, LOWER]) >= len(self._pivots)

    def _unaided(self, text: Encoded, words: Words, spans: Spans) -> Floats:
        """At most the chance of each tag from its sentence alone, as the frozen model sees it."""
        alone = self._reader.read(text, words._replace(is_pooled=np.zeros_like(words.is_pooled)))
        types, chances = np.full(len(text.ids), -1), np.zeros(len(text.ids))
        types[alone.starts], chances[alone.starts] = alone.types, alone.chances
        best = chances[spans.starts]
        return np.where(types[spans.starts] == spans.types, NEVER, np.minimum(best, 1 - best))

    def explain(self, sentence: Encoded, top: int) -> pa.Table:
        """The score is the reader's chance for the span that the token is in."""
        text = casing.lower_cased(sentence) if self.design.folds_case else sentence
        tokens, (spans, thresholds) = text.words.take(text.ids), self.verdicts(text)
        places, words = self.rewrite(sentence)
        chosen = dict(zip(places.tolist(), words.to_pylist(), strict=True))
        counts = self._counts[self._lexicon.rows_of(hash_strings(tokens))]
        rows = []
        for start, end, kind, chance, threshold in zip(*spans, thresholds, strict=True):
            if chance <= min(threshold, FAINTEST):
                continue
            name = " ".join(tokens[start:end].to_pylist())
            phrases = self._stand_ins.listed(kind, end - start)
            if self.design.finds == "capitals":
                phrases = [self._capitalised(tokens[start:end]).to_pylist()]
            for place in range(start, end):
                evidence = [
                    f"{name} reads as {self.design.labels[kind]} with chance {chance:.2f}",
                    self._requirement(threshold),
                    f"pooled over {counts[place]:,} uses in the target"
                    if counts[place]
                    else "judged by its form and this sentence",
                ]
                sources = [chosen[place]] if place in chosen else []
                sources += [phrase[place - start] for phrase in phrases]
                rows += [(place, word, chance, evidence) for word in dict.fromkeys(sources)][:top]
        rows.sort(key=lambda row: row[0])
        return pa.Table.from_pylist(
            [dict(zip(CANDIDATES.names, row, strict=True)) for row in rows], CANDIDATES
        )

    def _requirement(self, threshold: float) -> str:
        if self.design.finds == "capitals":
            return f"rewritten above {threshold:.2f}, give or take the language model's opinion"
        if threshold == NEVER:
            return "kept: the frozen model should manage by itself"
        return f"rewritten above {threshold:.2f}"
