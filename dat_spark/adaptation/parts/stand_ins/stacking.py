"""Weigh the frozen model's answers on the original and the translation with the span tagger's own.

A logistic regression scores every span that any of the three proposes. The span tagger counts only
in sentences where the frozen model gives one of the source's types, so a model with other names for
them keeps those.

It also tells a new kind of term, which the source never shows, from new names of the source's kind.
Those are shaped like the source's. Where the target has far more would-be names of some shape than
the source's names would lead one to expect, most are something else. Contexts would not tell: a new
kind's differ from known names' no more than new names' do.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import (
    Bools,
    Floats,
    Ints,
    column_matrix,
    contiguous,
    hash_strings,
    lengths_of,
    offsets_of,
    places_of,
)
from dat_spark._util.hash_table import Keys, padded
from dat_spark.adaptation.forms import forms_of
from dat_spark.adaptation.linear import Features, Linear, log_odds
from dat_spark.adaptation.part import Evidence, Scorer
from dat_spark.adaptation.parts.stand_ins.context_classifier import probabilities_of
from dat_spark.adaptation.parts.stand_ins.examples import Examples, LabelStatistics
from dat_spark.adaptation.parts.stand_ins.part import StandIns
from dat_spark.adaptation.parts.stand_ins.span_tagger import TokenSpans
from dat_spark.adaptation.phrases import Phrases
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.spans import Spans

# `mass` adds the span tagger's probabilities over the `uses`. A phrase that nearly always has the
# same neighbour, which is what `left` and `right` measure, is likely part of a longer name.
PHRASES = pa.schema(
    {
        "phrase": pa.string(),
        "is_source_name": pa.bool_(),
        "uses": pa.int64(),
        **dict.fromkeys(("mass", "left", "right"), pa.float32()),
    }
)
_SHORT_CHARACTERS = 2
# The frozen model has found a span itself if it gives it this probability.
_FOUND = 0.5

# A word with a digit or an inner capital is a code.
NO_LETTERS, WORD, WITH_DIGIT, CAPITALS, MIXED = range(5)
_SHAPES = 5
_PATTERNS = {
    NO_LETTERS: r"^\PL*$",
    WITH_DIGIT: r"\d",
    CAPITALS: r"^\P{Ll}+\p{Lu}\P{Ll}*$",
    MIXED: r".\p{Lu}",
}
_LIKELY, _ABSENT_SHARE = 0.3, 0.01


@dataclass(frozen=True, eq=False, repr=False)
class Stacker(Scorer):
    name = "span tagger"

    of: StandIns
    # `PHRASES`, with a `key` in place of each one's text.
    phrases: pa.Table
    shapes: pa.Table
    linear: Linear
    # How far a shape's excess in the target lowers a span that the frozen model did not find.
    new_kind_power: float = 0.5

    def rescore(self, evidence: Evidence, spans: Spans) -> Spans:
        candidates, features = self.candidates(evidence)
        scores, is_ours = self.linear.probabilities(features), features["in_original"] < _FOUND
        # A higher `min_confidence` asks more of what the frozen model did not find.
        caution = min((1 - self.of.design.min_confidence) / (1 - _FOUND), 1)
        scores[is_ours] *= caution * features["of_known_kind"][is_ours] ** self.new_kind_power
        # The frozen model may know far more than the source, so it is not simply overruled.
        is_agreed = ~is_ours & (features["in_translation"] >= _FOUND)
        scores[is_agreed] = np.maximum(scores[is_agreed], self.linear.threshold)
        # Of a type that the source lacks, only the frozen model can speak.
        last = evidence.answers[-1].spans
        return Spans.joined([candidates.scored(scores), last[~last.is_of(self.of.design.labels)]])

    def candidates(self, evidence: Evidence) -> tuple[Spans, Features]:
        """Features that start with `new` are 0 unless a span has a word that the source lacks."""
        batch, text, labels = evidence.batch, evidence.batch.tokens, self.of.design.labels
        found = self.of.candidates(text).spans
        types = np.array(labels, str)[found.types]
        ours = batch.spans_on(found.starts, found.ends, types, found.probabilities)
        original, translation = (evidence.answers[number].spans for number in (0, -1))
        given = Spans.joined(each[each.is_of(labels)] for each in (original, translation))
        is_added = np.isin(batch.rows_of(ours), batch.rows_of(given))
        is_added &= ~_whole(batch, given).holds(ours)
        spans = Spans.joined([given, ours[is_added]])
        (firsts, stops), whole = batch.token_ranges(spans), _whole(batch, spans)
        in_original, probability = _whole(batch, original).scores_of(whole), ours.scores_of(whole)

        # A span is judged by its rarest word.
        (tokens, owners), shapes = places_of(firsts, stops), _shapes_of(text.words)
        ids, (source_counts, target_counts) = text.ids[tokens], self.of.counts(text)
        order = np.lexsort((shapes[ids] == NO_LETTERS, source_counts[ids], owners))
        rarest = ids[order[offsets_of(stops - firsts)[:-1]]]
        is_new, usual = source_counts[rarest] == 0, self.shapes.take(shapes[rarest])
        words, is_hyphen = text.strings[text.ids], (text.strings == "-")[text.ids].astype(np.int64)
        phrases = [" ".join(words[first:stop]) for first, stop in zip(firsts, stops, strict=True)]
        rows = self._keys.rows_of(hash_strings(phrases))
        is_name, uses, mass, left, right = self._statistics[rows].T
        pooled = np.where(uses > 0, mass / np.maximum(uses, 1), probability)
        has_code = np.bincount(owners, shapes[ids] > WORD, len(spans)) > 0
        code_share = self.shapes["name_share"].to_numpy()[WORD + 1 :].sum()
        characters = np.bincount(owners, lengths_of(text.strings)[ids], len(spans))
        before, after = (text.neighbours(is_hyphen, step) for step in (-1, 1))
        return spans, {
            "bias": np.ones(len(spans)),
            "in_translation": _whole(batch, translation).scores_of(whole),
            "in_original": in_original,
            "log_odds": log_odds(probability),
            "pooled_log_odds": log_odds(pooled),
            "is_source_name": is_name,
            "log_length": np.log(stops - firsts),
            "hyphens_beside": before[firsts] + after[stops - 1],
            "same_left": left,
            "same_right": right,
            "code_like_names": has_code * (code_share - 0.5),
            "short_and_unmarked": (characters <= _SHORT_CHARACTERS) * (1 - in_original),
            "new_form_variety": is_new * self.of.design.form_variety * (1 - in_original),
            "new_log_uses": is_new * np.log(np.maximum(uses, 1)),
            "new_log_word_count": is_new * np.log(np.maximum(target_counts[rarest], 1)),
            "new_log_source_ratio": is_new * np.log(usual["source_ratio"].to_numpy()),
            "of_known_kind": np.where(is_new, usual["of_known_kind"].to_numpy(), 1),
        }

    @cached_property
    def _keys(self) -> Keys:
        return Keys(self.phrases["key"])

    @cached_property
    def _statistics(self) -> Floats:
        columns = [np.array(self.phrases[name], float) for name in PHRASES.names[1:]]
        return padded(np.column_stack(columns))


def _whole(batch: Batch, spans: Spans) -> Spans:
    """In the same order, each widened to the tokens that it touches."""
    firsts, stops = batch.token_ranges(spans)
    return Spans(batch.starts[firsts], batch.ends[stops - 1], spans.types, spans.scores)


def phrase_table(examples: Examples, sample: Encoded, spans: TokenSpans) -> pa.Table:
    words, source = [*sample.tokens.to_pylist(), ""], examples.text.tokens.to_pylist()
    names = {" ".join(source[a:b]) for a, b in zip(examples.starts, examples.ends, strict=True)}
    found: dict[str, list[tuple[float, str, str]]] = defaultdict(list)
    for start, end, _, probability in zip(*(column.tolist() for column in spans), strict=True):
        found[" ".join(words[start:end])].append((probability, words[start - 1], words[end]))
    phrases = sorted(names | found.keys())
    matches = Phrases(keys := hash_strings(phrases), " ").find(sample)
    counts, rows = np.bincount(matches.phrases, minlength=len(phrases)), []
    for phrase, uses in zip(phrases, counts, strict=True):
        places = found.get(phrase, [])
        sides = _sameness([use[1] for use in places]), _sameness([use[2] for use in places])
        mass = round(sum(use[0] for use in places), 3)
        rows.append((phrase, phrase in names, max(uses, len(places)), mass, *sides))
    columns = [[row[part] for row in rows] for part in range(len(PHRASES))]
    return pa.table(columns, schema=PHRASES).append_column("key", pa.array(keys))


def _sameness(neighbours: list[str]) -> float:
    most = max(Counter(neighbours).values()) if len(neighbours) > 1 else 1
    return (most - 1) / (len(neighbours) + 1)


def _shapes_of(words: pa.Array) -> Ints:
    matches = [np.array(pc.match_substring_regex(words, each), bool) for each in _PATTERNS.values()]
    return np.select(matches, list(_PATTERNS), WORD)


def shape_table(
    examples: Examples, lexicon: pa.Table, is_new: Bools, sample: Encoded, form_variety: float
) -> pa.Table:
    """For each shape: the `name_share` of the source's names that have it, the share of the
    target's would-be names of that shape that are `of_known_kind`, and the `source_ratio` of the
    two corpora's rates of codes.
    """
    text, shapes = examples.text, _shapes_of(examples.text.words)
    in_names = np.bincount(text.ids, examples.classes > 0, len(text.words))
    names = _shares(shapes, np.sqrt(in_names) * (2 * in_names >= text.counts))
    likely = probabilities_of(column_matrix(lexicon["odds"])).sum(axis=1)
    weights = is_new * likely * np.sqrt(lexicon["count"].to_numpy())
    would_be = _shares(_shapes_of(contiguous(lexicon["word"])), weights)
    # Where the source's names take many forms, a new domain is expected to bring yet others.
    known = np.minimum(1, names / would_be) ** (1 - form_variety)
    ratio = _code_rate(shapes, text.counts) / _code_rate(_shapes_of(sample.words), sample.counts)
    ratios = np.where(np.arange(_SHAPES) > WORD, min(ratio, 1), 1)
    known[NO_LETTERS] = 1
    columns = {"name_share": names, "of_known_kind": known, "source_ratio": ratios}
    return pa.table({name: values.round(6) for name, values in columns.items()})


def lacks_the_known_kind(
    shapes: pa.Table, sample: Encoded, spans: TokenSpans, statistics: LabelStatistics
) -> bool:
    """Whether most of the target's likely names have a new shape, and next to none is the source's.

    A new kind of term stands beside the known kind. Where that is absent, the new shapes have taken
    its place, and the frozen model has no right answers that abstaining would protect.
    """
    tokens = sample.ids[spans.where(spans.probabilities >= _LIKELY).tokens[0]]
    in_source = statistics.look_up(forms_of(sample.words)).counts[tokens] > 0
    of_known_kind = shapes["of_known_kind"].to_numpy()[_shapes_of(sample.words)][tokens]
    is_absent = in_source.sum() < _ABSENT_SHARE * len(tokens)
    return bool(is_absent and np.median(of_known_kind) < _LIKELY)


def _shares(shapes: Ints, weights: Floats) -> Floats:
    totals = 1 + np.bincount(shapes, weights * (shapes != NO_LETTERS), _SHAPES)
    return np.asarray(totals / totals.sum())


def _code_rate(shapes: Ints, counts: Ints) -> float:
    return float((1 + counts[shapes > WORD].sum()) / (1 + counts.sum()))
