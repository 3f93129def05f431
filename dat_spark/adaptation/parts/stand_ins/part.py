"""Find a batch's spans, keep those that are probable enough, and put stand-ins in their place."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Floats, Ints, column_matrix, hash_strings
from dat_spark._util.hash_table import Keys, padded
from dat_spark.adaptation.beam_search import BeamSearch
from dat_spark.adaptation.forms import LOWER, forms_of
from dat_spark.adaptation.part import WORD_PAIRS, Candidate, Rewriter
from dat_spark.adaptation.parts.stand_ins.choosing import Chooser
from dat_spark.adaptation.parts.stand_ins.design import NEVER, Design
from dat_spark.adaptation.parts.stand_ins.examples import LabelStatistics
from dat_spark.adaptation.parts.stand_ins.span_tagger import SpanTagger, TokenSpans, WordEvidence
from dat_spark.adaptation.view import Rewrites, Rewriting, View
from dat_spark.corpus.encoded import Encoded
from dat_spark.lm.model import LanguageModel


class Candidates(NamedTuple):
    """Each span that the span tagger found, and the probability that rewriting it needs."""

    spans: TokenSpans
    thresholds: Floats

    @property
    def passed(self) -> TokenSpans:
        return self.spans.where(self.spans.probabilities > self.thresholds)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StandIns(Rewriter):
    name = "stand-ins"

    design: Design
    label_statistics: pa.Table
    pivots: pa.Table
    span_tagger: pa.Table
    # The target's own words by `key`, with their `count`, `threshold` and pooled `odds`.
    lexicon: pa.Table
    stand_ins: pa.Table
    language_model: LanguageModel
    beam: int
    pairs: pa.Table = field(default_factory=WORD_PAIRS.empty_table)
    # Whether the frozen model reads every sentence as it is written too, for a scorer to weigh.
    shows_original: bool = False

    def rewrite(self, rewriting: Rewriting) -> Rewriting:
        """Stand-ins go into the most rewritten view. Where one does, some other view has a say."""
        *earlier, last = rewriting.views
        view, has_stand_in = self._translated(last if earlier else last.named("translation"))
        if earlier:
            is_alone = has_stand_in & (sum(each.weights for each in earlier) == 0)
            earlier[0] = replace(earlier[0], weights=earlier[0].weights + is_alone)
        return replace(rewriting, views=[*earlier, *[last] * self.shows_original, view])

    def explain(self, rewriting: Rewriting, earlier: list[Candidate], top: int) -> list[Candidate]:
        """The score is the span tagger's probability for the span that the token is in."""
        view, text = rewriting.last, self.design.shown(rewriting.last.tokens)
        words, (spans, thresholds) = text.strings[text.ids], self.candidates(text)
        chosen, counts, found = self._translated(view)[0].words, self.counts(text)[1][text.ids], []
        for start, end, kind, probability, threshold in zip(*spans, thresholds, strict=True):
            if probability <= min(threshold, self.design.constants.min_probability):
                continue
            name, label = " ".join(words[start:end]), self.design.labels[kind]
            names = self.stand_ins.filter(pc.field("label") == label)["tokens"].to_pylist()
            for place in range(start, end):
                evidence = [
                    f"{name} reads as {label} with probability {probability:.2f}",
                    "kept: the frozen model should manage by itself"
                    if threshold == NEVER
                    else f"rewritten above {threshold:.2f}",
                    f"pooled over {counts[place]:,} uses in the target"
                    if counts[place]
                    else "judged by its form and this sentence",
                ]
                sources = [chosen[place]] if chosen[place] != view.words[place] else []
                sources += [each[place - start] for each in names if len(each) == end - start]
                position, shown = int(view.starts[place]), list(dict.fromkeys(sources))[:top]
                found += [Candidate(position, word, float(probability), evidence) for word in shown]
        return earlier + found

    @property
    def word_pairs(self) -> pa.Table:
        return self.pairs

    def types(self, given: set[str]) -> set[str]:
        has_names = self.design.finds == "names" and len(self.stand_ins)
        return given | {*self.design.labels} if has_names else given

    def counts(self, text: Encoded) -> tuple[Ints, Ints]:
        """Of each word, in the source and in the target."""
        source_counts = self._label_statistics.look_up(forms_of(text.words)).counts
        return source_counts, self._counts[self._lexicon.rows_of(hash_strings(text.words))]

    def is_pivot(self, text: Encoded) -> Bools:
        """For each word."""
        return self._pivots.rows_of(forms_of(text.words)[:, LOWER]) < len(self.pivots)

    def _translated(self, view: View) -> tuple[View, Bools]:
        """The view, and the sentences in which it has a stand-in."""
        text = self.design.shown(view.tokens)
        rewrites = self._chooser.rewrites(text, self.candidates(text).passed)
        if self.design.folds_case:
            view = view.rewritten(Rewrites(np.arange(len(text.ids)), text.tokens))
        has_stand_in = np.bincount(text.sentences_of(rewrites.places), minlength=len(text)) > 0
        return view.rewritten(rewrites), has_stand_in

    def candidates(self, text: Encoded) -> Candidates:
        if text not in self._remembered:
            self._remembered[text] = self._candidates(text)
        return self._remembered[text]

    def _candidates(self, text: Encoded) -> Candidates:
        forms, rows = forms_of(text.words), self._lexicon.rows_of(hash_strings(text.words))
        design, statistics = self.design, self._label_statistics.look_up(forms)
        words = WordEvidence(forms, statistics, self._odds[rows], rows < len(self._lexicon))
        spans = self._span_tagger.spans(text, words)
        places, owners = spans.tokens
        ids = text.ids[places]
        # A word with no pooled evidence has only its own sentence to go by. If a target was pooled,
        # it is rare there and so none of its terms, and gets no lower threshold for being new.
        is_familiar = design.is_familiar(*design.surroundings(text, statistics.counts))
        is_new = (statistics.counts[ids] == 0) & design.is_online
        by_token = design.thresholds(is_familiar[text.sentences_of(places)], is_new)
        by_token[self._pivots.rows_of(forms[ids, LOWER]) < len(self.pivots)] = NEVER
        by_token = np.where(words.is_pooled[ids], self._thresholds[rows[ids]], by_token)
        thresholds = np.full(len(spans.starts), NEVER)
        np.minimum.at(thresholds, owners, by_token)
        if design.finds == "tags":
            least = self._unpooled(text, words, spans) + design.constants.tag_margin
            thresholds = np.maximum(thresholds, least)
        return Candidates(spans, thresholds)

    def _unpooled(self, text: Encoded, words: WordEvidence, spans: TokenSpans) -> Floats:
        """At most each tag's probability from its sentence alone, as the frozen model sees it."""
        unpooled = words._replace(is_pooled=np.zeros_like(words.is_pooled))
        alone = self._span_tagger.spans(text, unpooled)
        types, probabilities = np.full(len(text.ids), -1), np.zeros(len(text.ids))
        types[alone.starts], probabilities[alone.starts] = alone.types, alone.probabilities
        best = probabilities[spans.starts]
        return np.where(types[spans.starts] == spans.types, NEVER, np.minimum(best, 1 - best))

    @cached_property
    def _chooser(self) -> Chooser:
        return Chooser(self.stand_ins, self.design, BeamSearch(self.language_model, self.beam))

    @cached_property
    def _remembered(self) -> WeakKeyDictionary[Encoded, Candidates]:
        """The translation and the stacker both ask for a batch's candidates."""
        return WeakKeyDictionary()

    _span_tagger = cached_property(lambda self: SpanTagger(self.span_tagger, self.design))
    _label_statistics = cached_property(lambda self: LabelStatistics(self.label_statistics))
    _pivots = cached_property(lambda self: Keys(self.pivots["key"]))
    _lexicon = cached_property(lambda self: Keys(self.lexicon["key"]))
    _counts = cached_property(lambda self: padded(self.lexicon["count"]))
    _thresholds = cached_property(lambda self: padded(self.lexicon["threshold"]))
    _odds = cached_property(lambda self: padded(column_matrix(self.lexicon["odds"])))
