"""Find a batch's spans, keep those that are probable enough, and put stand-ins in their place."""

from collections.abc import Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Floats, Ints, column_matrix, contiguous, hash_strings
from dat_spark._util.hash_table import Keys, padded
from dat_spark.adaptation.methods.decoder import Decoder
from dat_spark.adaptation.methods.pooled import casing
from dat_spark.adaptation.methods.pooled.design import Design
from dat_spark.adaptation.methods.pooled.recasing import Recaser
from dat_spark.adaptation.methods.pooled.stand_ins import StandIns
from dat_spark.adaptation.methods.pooled.thresholds import NEVER, ThresholdRule, log_odds
from dat_spark.adaptation.prediction.decoding import Decoding
from dat_spark.adaptation.rewriter import CANDIDATES, Rewriter
from dat_spark.adaptation.settings import Settings
from dat_spark.adaptation.span_tagger.constants import Constants
from dat_spark.adaptation.span_tagger.forms import LOWER, forms_of
from dat_spark.adaptation.span_tagger.label_statistics import LabelStatistics
from dat_spark.adaptation.span_tagger.tagger import Spans, SpanTagger, Words
from dat_spark.adaptation.views import Rewrites, View
from dat_spark.corpus.encoded import Encoded
from dat_spark.lm.model import LanguageModel


class Candidates(NamedTuple):
    """Each span that the span tagger found, and the probability that rewriting it needs."""

    spans: Spans
    thresholds: Floats

    @property
    def passed(self) -> Spans:
        return self.spans.where(self.spans.probabilities > self.thresholds)


class PooledRewriter(Rewriter):
    def __init__(self, tables: Mapping[str, pa.Table], settings: Settings) -> None:
        self.design = design = Design.from_table(tables["design"])
        self._constants = constants = Constants.from_table(tables["constants"])
        # This rule is for words outside the lexicon. If a target was pooled, they are rare in it
        # and so not its terms, and their threshold is not lowered for the variety of forms.
        form_variety = design.form_variety if design.is_online else 0.0
        self._rule = ThresholdRule(constants, settings.min_confidence, form_variety)
        self._label_statistics = LabelStatistics(tables["label_statistics"])
        self._pivots = Keys(tables["pivots"]["key"])
        self._span_tagger = SpanTagger.from_table(
            tables["span_tagger"], len(design.labels), design.is_online, constants
        )
        lexicon = tables["lexicon"]
        self._lexicon = Keys(hash_strings(contiguous(lexicon["word"])))
        self._counts, self._thresholds = padded(lexicon["count"]), padded(lexicon["threshold"])
        self._odds = padded(column_matrix(lexicon["odds"]))
        self._capitalised = casing.Capitaliser(tables["spellings"], constants)
        decoder = Decoder(LanguageModel.from_tables(tables), settings.beam)
        self._recased = Recaser(self._capitalised, decoder, constants)
        self._stand_ins = StandIns(tables["stand_ins"], design.labels, decoder, constants)
        # Models of format version 1 have none, and give the frozen model's answers as they are.
        if "stacking" in tables:
            self.decision = Decoding(tables["stacking"]["threshold"][0].as_py())
        # The translation and the stacker both ask for a batch's candidates.
        self._remembered = WeakKeyDictionary[Encoded, Candidates]()

    @classmethod
    def types_in(cls, tables: Mapping[str, pa.Table]) -> list[str]:
        design = Design.from_table(tables["design"])
        return design.labels if design.finds == "names" and len(tables["stand_ins"]) else []

    def views(self, written: View) -> list[View]:
        translated = super().views(written)
        return translated if self.decision is None else [written, *translated]

    def counts(self, text: Encoded) -> tuple[Ints, Ints]:
        """Of each word, in the source and in the target."""
        source_counts = self._label_statistics.look_up(forms_of(text.words)).counts
        return source_counts, self._counts[self._lexicon.rows_of(hash_strings(text.words))]

    def rewrite(self, batch: Encoded) -> Rewrites:
        text = casing.lower_cased(batch) if self.design.folds_case else batch
        candidates = self.candidates(text)
        if self.design.finds == "capitals":
            margins = log_odds(candidates.spans.probabilities) - log_odds(candidates.thresholds)
            places = np.flatnonzero(casing.in_one_case(batch))
            words = self._recased(text, candidates.spans.starts, margins).take(places)
        else:
            places, words = self._stand_ins.rewrites(text, candidates.passed)
            if self.design.folds_case:
                ids = text.ids.copy()
                ids[places] = len(text.words) + np.arange(len(places))
                places, words = np.arange(len(ids)), pa.concat_arrays([text.words, words]).take(ids)
        is_new: Bools = np.array(pc.not_equal(words, batch.words.take(batch.ids[places])))
        return Rewrites(places[is_new], words.filter(is_new))

    def candidates(self, text: Encoded) -> Candidates:
        if text not in self._remembered:
            self._remembered[text] = self._candidates(text)
        return self._remembered[text]

    def _candidates(self, text: Encoded) -> Candidates:
        forms, rows = forms_of(text.words), self._lexicon.rows_of(hash_strings(text.words))
        words = Words(
            forms,
            self._label_statistics.look_up(forms),
            self._odds[rows],
            rows < len(self._lexicon),
        )
        if self.design.finds == "capitals":
            spans = self._span_tagger.single_tokens(text, words)
            usual = self._rule.for_capitals
            by_word = np.where(words.is_pooled, self._thresholds[rows], usual)
            return Candidates(spans, by_word[text.ids[spans.starts]])

        spans = self._span_tagger.spans(text, words)
        places, owners = spans.tokens
        ids, similarity = text.ids[places], self.design.similarity
        # A word with no pooled evidence has only its own sentence to go by.
        is_familiar = similarity.is_familiar(
            *similarity.measure(text, words.statistics.counts), self._constants.familiar_share
        )
        sentences = np.searchsorted(text.offsets, places, side="right") - 1
        by_token = self._rule.thresholds(is_familiar[sentences], words.statistics.counts[ids] == 0)
        by_token[self._pivots.rows_of(forms[ids, LOWER]) < len(self._pivots)] = NEVER
        by_token = np.where(words.is_pooled[ids], self._thresholds[rows[ids]], by_token)
        thresholds = np.full(len(spans.starts), NEVER)
        np.minimum.at(thresholds, owners, by_token)
        if self.design.finds == "tags":
            thresholds = np.maximum(
                thresholds,
                self._unpooled_probabilities(text, words, spans) + self._constants.tag_margin,
            )
        return Candidates(spans, thresholds)

    def is_own(self, text: Encoded) -> Bools:
        """Which of the words are no pivots."""
        return self._pivots.rows_of(forms_of(text.words)[:, LOWER]) >= len(self._pivots)

    def _unpooled_probabilities(self, text: Encoded, words: Words, spans: Spans) -> Floats:
        """At most each tag's probability from its sentence alone, as the frozen model sees it."""
        alone = self._span_tagger.spans(
            text, words._replace(is_pooled=np.zeros_like(words.is_pooled))
        )
        types, probabilities = np.full(len(text.ids), -1), np.zeros(len(text.ids))
        types[alone.starts], probabilities[alone.starts] = alone.types, alone.probabilities
        best = probabilities[spans.starts]
        return np.where(types[spans.starts] == spans.types, NEVER, np.minimum(best, 1 - best))

    def explain(self, sentence: Encoded, top: int) -> pa.Table:
        """The score is the span tagger's probability for the span that the token is in."""
        text = casing.lower_cased(sentence) if self.design.folds_case else sentence
        tokens, (spans, thresholds) = text.words.take(text.ids), self.candidates(text)
        places, words = self.rewrite(sentence)
        chosen = dict(zip(places.tolist(), words.to_pylist(), strict=True))
        counts = self._counts[self._lexicon.rows_of(hash_strings(tokens))]
        rows = []
        for start, end, kind, probability, threshold in zip(*spans, thresholds, strict=True):
            if probability <= min(threshold, self._constants.min_probability):
                continue
            name, label = " ".join(tokens[start:end].to_pylist()), self.design.labels[kind]
            phrases = self._stand_ins.listed(kind, end - start)
            if self.design.finds == "capitals":
                phrases = [self._capitalised(tokens[start:end]).to_pylist()]
            for place in range(start, end):
                evidence = [
                    f"{name} reads as {label} with probability {probability:.2f}",
                    self._requirement(threshold),
                    f"pooled over {counts[place]:,} uses in the target"
                    if counts[place]
                    else "judged by its form and this sentence",
                ]
                sources = [chosen[place]] if place in chosen else []
                sources += [phrase[place - start] for phrase in phrases]
                shown = list(dict.fromkeys(sources))[:top]
                rows += [(place, word, probability, evidence) for word in shown]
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
