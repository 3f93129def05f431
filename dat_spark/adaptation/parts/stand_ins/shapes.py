"""Tell a new kind of term, which the source never shows, from new names of the source's kind.

New names of a known kind are shaped like the source's. Where the target has far more would-be
names of some shape than the source's names would lead one to expect, most are something else.
Contexts would not tell: a new kind's differ from known names' no more than new names' do.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Floats, Ints, column_matrix, contiguous
from dat_spark.adaptation.parts.stand_ins.context_classifier import probabilities_of
from dat_spark.adaptation.span_tagger.examples import Examples
from dat_spark.adaptation.span_tagger.forms import forms_of
from dat_spark.adaptation.span_tagger.label_statistics import LabelStatistics
from dat_spark.adaptation.span_tagger.tagger import Spans
from dat_spark.corpus.encoded import Encoded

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


def shapes_of(words: pa.Array) -> Ints:
    matches = [
        np.array(pc.match_substring_regex(words, pattern), bool) for pattern in _PATTERNS.values()
    ]
    return np.select(matches, list(_PATTERNS), WORD)


def shape_table(
    examples: Examples, lexicon: pa.Table, is_new: Bools, sample: Encoded, form_variety: float
) -> pa.Table:
    """For each shape: the `name_share` of the source's names that have it, the share of the
    target's would-be names of that shape that are `of_known_kind`, and the `source_ratio` of the
    two corpora's rates of codes.
    """
    text, shapes = examples.text, shapes_of(examples.text.words)
    in_names = np.bincount(text.ids, examples.classes > 0, len(text.words))
    names = _shares(shapes, np.sqrt(in_names) * (2 * in_names >= text.counts))
    likely = probabilities_of(column_matrix(lexicon["odds"])).sum(axis=1)
    weights = is_new * likely * np.sqrt(lexicon["count"].to_numpy())
    would_be = _shares(shapes_of(contiguous(lexicon["word"])), weights)
    # Where the source's names take many forms, a new domain is expected to bring yet others.
    known = np.minimum(1, names / would_be) ** (1 - form_variety)
    ratio = _code_rate(shapes, text.counts) / _code_rate(shapes_of(sample.words), sample.counts)
    ratios = np.where(np.arange(_SHAPES) > WORD, min(ratio, 1), 1)
    known[NO_LETTERS] = 1
    columns = {"name_share": names, "of_known_kind": known, "source_ratio": ratios}
    return pa.table({name: values.round(6) for name, values in columns.items()})


def lacks_the_known_kind(
    shapes: pa.Table, sample: Encoded, spans: Spans, statistics: LabelStatistics
) -> bool:
    """Whether most of the target's likely names have a new shape, and next to none is the source's.

    A new kind of term stands beside the known kind. Where that is absent, the new shapes have taken
    its place, and the frozen model has no right answers that abstaining would protect.
    """
    tokens = sample.ids[spans.where(spans.probabilities >= _LIKELY).tokens[0]]
    in_source = statistics.look_up(forms_of(sample.words)).counts[tokens] > 0
    of_known_kind = shapes["of_known_kind"].to_numpy()[shapes_of(sample.words)][tokens]
    return bool(
        in_source.sum() < _ABSENT_SHARE * len(tokens) and np.median(of_known_kind) < _LIKELY
    )


def _shares(shapes: Ints, weights: Floats) -> Floats:
    totals = 1 + np.bincount(shapes, weights * (shapes != NO_LETTERS), _SHAPES)
    return np.asarray(totals / totals.sum())


def _code_rate(shapes: Ints, counts: Ints) -> float:
    return float((1 + counts[shapes > WORD].sum()) / (1 + counts.sum()))
