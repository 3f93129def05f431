"""What the frozen model itself says, on a bounded sample: of the source, and of the stand-ins."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools, contiguous
from dat_spark._util.hash_table import padded
from dat_spark.adaptation.parts.stand_ins.choosing import STAND_INS, ranked
from dat_spark.adaptation.parts.stand_ins.design import NEVER
from dat_spark.adaptation.parts.stand_ins.part import StandIns
from dat_spark.adaptation.span_tagger.examples import Examples
from dat_spark.adaptation.span_tagger.tagger import Spans
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.encoded import Encoded, Vocabulary
from dat_spark.corpus.schema import WORDS, with_columns
from dat_spark.errors import DatSparkWarning
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import labels_from

_HASHED = pa.schema([("hash", pa.int64())])
# Enough sentences to see which labels a tagger gives.
_SAMPLE_SENTENCES = 200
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


def sampled_in_order(corpus: Dataset, sentences: int) -> pa.Table:
    """The sentences that hash lowest, in corpus order, so that a document's stay together."""
    lowest = corpus.select("tokens").map(_hashes, _HASHED).smallest(sentences, "hash")
    step = partial(_up_to, lowest["hash"][-1].as_py())
    return corpus.map(step, corpus.schema).head(sentences)


def tagged(tokens: pa.ChunkedArray, tagger: Adapter) -> Examples:
    labels = labels_from(tagger, [words or [] for words in tokens.to_pylist()])
    return Examples.of(tokens, pa.chunked_array([labels], WORDS))


def labelled(sample: pa.Table, tagger: Adapter | None, tagger_sentences: int) -> Examples:
    """By the source's labels, unless it has none or the tagger gives quite other ones."""
    examples = None
    if "labels" in sample.column_names and len(rows := sample.drop_null()):
        examples = Examples.of(rows["tokens"], rows["labels"])
    if tagger is not None:
        rows = LocalDataset.of(sample)
        if not (examples and examples.labels) or _gives_other_labels(tagger, rows, examples):
            examples = tagged(sampled_in_order(rows, tagger_sentences)["tokens"], tagger)
    if examples and examples.labels:
        return examples
    cause = "nothing in the source is labelled" if examples else "the source has no labels"
    remedy = "" if tagger else "; give a tagger to label it"
    message = f"{cause}, so the model has no stand-ins{remedy}"
    warnings.warn(message, DatSparkWarning, stacklevel=2)
    none = np.empty(0, np.int64)
    return Examples(Encoded.of(sample["tokens"]), ["none"], True, none, none, none)


def checked_with_tagger(part: StandIns, sample: pa.Table, tagger: Adapter) -> StandIns:
    """With only the stand-ins that work, or with none if the tagger needs no help."""
    design, text = part.design, part.design.shown(Encoded.of(sample["tokens"]))
    if not len((spans := part.candidates(text).passed).starts):
        return part
    if not design.is_online:
        theirs = tagged(pa.chunked_array([text.nested(text.tokens)]), tagger)
        if design.finds == "tags":
            part = replace(part, lexicon=_with_stable_words_kept(part.lexicon, theirs))
        elif _needs_no_help(theirs, spans, ~part.is_pivot(text)[text.ids]):
            message = "stand-ins would add no names to those that the tagger marks, so none is used"
            warnings.warn(message, DatSparkWarning, stacklevel=2)
            return replace(part, stand_ins=STAND_INS.empty_table())
    return replace(part, stand_ins=_tried(part.stand_ins, design.labels, text, spans, tagger))


def _gives_other_labels(tagger: Adapter, source: Dataset, examples: Examples) -> bool:
    given = tagged(sampled_in_order(source, _SAMPLE_SENTENCES)["tokens"], tagger).labels
    return bool(given) and set(given).isdisjoint(examples.labels)


def _hashes(batch: pa.Table) -> pa.Table:
    return pa.table({"hash": Encoded.of(batch["tokens"]).sentence_hashes()})


def _up_to(highest: int, batch: pa.Table) -> pa.Table:
    return batch.filter(Encoded.of(batch["tokens"]).sentence_hashes() <= highest)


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
