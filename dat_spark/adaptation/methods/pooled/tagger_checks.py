"""What the frozen model itself says, on a bounded sample: which stand-ins work, and if any help."""

import warnings
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools, contiguous
from dat_spark._util.hash_table import padded
from dat_spark.adaptation.methods.pooled.casing import lower_cased
from dat_spark.adaptation.methods.pooled.rewriter import PooledRewriter
from dat_spark.adaptation.methods.pooled.source import tagged
from dat_spark.adaptation.methods.pooled.stand_ins import STAND_INS, ranked
from dat_spark.adaptation.methods.pooled.thresholds import NEVER
from dat_spark.adaptation.settings import Settings
from dat_spark.adaptation.span_tagger.examples import Examples
from dat_spark.adaptation.span_tagger.tagger import Spans
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.corpus.schema import with_columns
from dat_spark.errors import DatSparkWarning
from dat_spark.frozen.adapter import Adapter

# Each stand-in is tried in this many places, with this many words on each side.
_TRIALS, _WINDOW = 8, 6
_LEAST_SUCCESS = 0.5
# A model that marks this share of the tokens that we would is not missing new names...
_HIGH_RECALL = 0.9
# ...nor is one that marks this many times as many.
_EXCESS_RATIO = 1.25
_FEWEST_SPANS = 20
# A word that the model has tagged the same way this often is not overturned.
_STABLE_USES = 3


def checked_with_tagger(
    tables: Mapping[str, pa.Table], sample: pa.Table, tagger: Adapter, settings: Settings
) -> dict[str, pa.Table]:
    """The tables to replace, after running the tagger on these sentences."""
    rewriter, text = PooledRewriter(tables, settings), Encoded.of(sample["tokens"])
    design = rewriter.design
    text = lower_cased(text) if design.folds_case else text
    tokens = pa.chunked_array([text.nested(text.words.take(text.ids))])
    spans = rewriter.candidates(text).passed
    if not len(spans.starts):
        return {}
    changes = {}
    if not design.is_online:
        theirs = tagged(tokens, tagger)
        if design.finds == "tags":
            changes["lexicon"] = _with_stable_words_kept(tables["lexicon"], theirs)
        elif _needs_no_help(theirs, spans, rewriter.is_own(text)[text.ids]):
            message = "stand-ins would add no names to those that the tagger marks, so none is used"
            warnings.warn(message, DatSparkWarning, stacklevel=2)
            return {"stand_ins": STAND_INS.empty_table()}
    return changes | {"stand_ins": _tried(tables["stand_ins"], design.labels, text, spans, tagger)}


def _needs_no_help(theirs: Examples, ours: Spans, is_own: Bools) -> bool:
    """Compare the two on the target's own words."""
    places = ours.tokens[0]
    places, is_marked = places[is_own[places]], (theirs.classes > 0) & is_own
    return len(ours.starts) >= _FEWEST_SPANS and bool(
        is_marked[places].mean() >= _HIGH_RECALL or is_marked.sum() >= _EXCESS_RATIO * len(places)
    )


def _with_stable_words_kept(lexicon: pa.Table, theirs: Examples) -> pa.Table:
    text = theirs.text
    pairs = np.unique(text.ids.astype(np.int64) << 32 | theirs.classes)
    is_stable = (np.bincount(pairs >> 32) == 1) & (text.counts >= _STABLE_USES)
    is_kept = padded(is_stable)[Vocabulary(text.words).ids_of(contiguous(lexicon["word"]))]
    thresholds = np.where(is_kept, NEVER, lexicon["threshold"].to_numpy())
    return with_columns(lexicon, threshold=pa.array(thresholds))


def _tried(
    stand_ins: pa.Table, labels: list[str], text: Encoded, spans: Spans, tagger: Adapter
) -> pa.Table:
    """Put each stand-in where it would be used, and rank it by how often it is labelled right."""
    words, rows = text.words.take(text.ids).to_pylist(), stand_ins.to_pylist()
    sentences, trials, offset = [], [], 0
    for number, row in enumerate(rows):
        is_like = spans.ends - spans.starts == len(row["tokens"])
        like = np.flatnonzero(is_like & (spans.types == labels.index(row["label"])))
        for span in like[:: max(1, len(like) // _TRIALS)][:_TRIALS]:
            start, end = spans.starts[span], spans.ends[span]
            sentence = np.searchsorted(text.offsets, start, side="right")
            left = words[max(text.offsets[sentence - 1], start - _WINDOW) : start]
            right = words[end : min(text.offsets[sentence], end + _WINDOW)]
            sentences.append([*left, *row["tokens"], *right])
            first = offset + len(left)
            trials.append((number, (first, first + end - start, row["label"])))
            offset += len(sentences[-1])
    if not trials:
        return stand_ins
    found = tagged(pa.chunked_array([sentences]), tagger)
    names = [found.labels[kind] for kind in found.types]
    marked = set(zip(found.starts, found.ends, names, strict=True))
    numbers = [number for number, _ in trials]
    tries = np.bincount(numbers, minlength=len(rows))
    hits = np.bincount(numbers, [span in marked for _, span in trials], len(rows))
    # The estimate from the source counts as one more trial.
    reliability = (hits + stand_ins["reliability"].to_numpy()) / (tries + 1)
    return ranked(
        [
            (row["label"], row["tokens"], float(reliability[number]))
            for number, row in enumerate(rows)
            if hits[number] >= _LEAST_SUCCESS * tries[number]
        ]
    )
