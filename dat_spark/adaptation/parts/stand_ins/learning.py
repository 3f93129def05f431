"""Learn stand-ins: fit on a bounded sample of the source, then pass over the target once.

Given the frozen model, it is asked about bounded samples: of the source, and of the stand-ins.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import Bools, Floats, column_matrix, contiguous
from dat_spark._util.progress import report
from dat_spark.adaptation.casing import case_shares, is_lower_case
from dat_spark.adaptation.chain import Chain
from dat_spark.adaptation.decoding import Decoder
from dat_spark.adaptation.forms import OUTLINE, forms_of
from dat_spark.adaptation.lessons import Lessons
from dat_spark.adaptation.linear import Linear
from dat_spark.adaptation.part import WORD_PAIRS
from dat_spark.adaptation.parts.stand_ins.choosing import STAND_INS, candidates, ranked
from dat_spark.adaptation.parts.stand_ins.context_classifier import (
    ContextClassifier,
    probabilities_of,
)
from dat_spark.adaptation.parts.stand_ins.design import CURRENT, Design
from dat_spark.adaptation.parts.stand_ins.examples import Examples, LabelStatistics
from dat_spark.adaptation.parts.stand_ins.lexicon import (
    Pooler,
    SourceCounts,
    lexicon_of,
    lexicon_schema,
)
from dat_spark.adaptation.parts.stand_ins.part import StandIns
from dat_spark.adaptation.parts.stand_ins.span_tagger import TokenSpans, fitted_span_tagger
from dat_spark.adaptation.parts.stand_ins.stacking import (
    Stacker,
    lacks_the_known_kind,
    phrase_table,
    shape_table,
)
from dat_spark.adaptation.pivots import count_words
from dat_spark.adaptation.privacy import are_readable, common_words
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.dataset import Dataset, LocalDataset, Shared
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import WORDS
from dat_spark.errors import InputError, warn
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import labels_from

# The span tagger is fitted on at most this many sentences.
_SOURCE_SENTENCES = 30_000
# Phrases are counted in the target's first sentences. Any other is judged by its own sentence.
_PHRASE_SENTENCES = 10_000
# The probabilities that two names' words differ in outline, at which form variety is 0 and 1.
_VARIETY = 0.5, 0.75
_COMMON_WORDS = 100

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


def fit(chain: Chain, lessons: Lessons) -> Chain:
    """The target is read as the parts before this one rewrite it."""
    source, settings, target = lessons.source, lessons.settings, lessons.target
    if len(sample := source.head(_SOURCE_SENTENCES + 1)) > _SOURCE_SENTENCES:
        sample = _sampled_in_order(source, _SOURCE_SENTENCES)
    vocabulary, counts = count_words(source)
    if not len(vocabulary):
        raise InputError("the source corpus has no words")
    if target is not None and chain.changes_tokens:
        target = target.select("tokens")
        target = target.map(partial(_rewritten, target.share(chain)), target.schema)

    examples = _examples(sample, lessons.tagger, settings.tagger_sentences)
    statistics = LabelStatistics.of(examples)
    source_counts = statistics.look_up(examples.forms).counts
    common_count = int(np.sort(source_counts)[-_COMMON_WORDS:][0])
    design = Design(
        finds="names" if examples.has_spans else "tags",
        labels=examples.labels,
        is_online=target is None,
        folds_case=is_lower_case(case_shares(Encoded.of(sample["tokens"]))),
        common_count=common_count,
        common_share=float((source_counts >= common_count)[examples.text.ids].mean()),
        form_variety=form_variety_of(examples),
        min_confidence=settings.min_confidence,
        constants=CURRENT,
    )
    known, types = SourceCounts(vocabulary, counts, settings), len(design.labels)
    lexicon = lexicon_schema(types).empty_table()
    odds: Floats = np.zeros((len(source_counts), types))
    if target is not None:
        classifier, odds = ContextClassifier.fit(examples, statistics)
        lexicon = lexicon_of(target, Pooler(design, statistics, classifier), known, settings)
    assert chain.language_model is not None
    part = StandIns(
        design=design,
        label_statistics=statistics.table,
        pivots=known.pivots,
        span_tagger=fitted_span_tagger(examples, odds, design),
        lexicon=lexicon,
        stand_ins=candidates(examples),
        language_model=chain.language_model,
        beam=settings.beam,
    )
    if lessons.tagger is not None:
        rows = (LocalDataset.of(sample) if target is None else target).select("tokens")
        part = _checked_with_tagger(part, rows.sample(settings.tagger_sentences), lessons.tagger)
    stacker = None if target is None or chain.changes_tokens else _stacker(part, examples, target)

    # From here on, the target's words are kept only as far as its privacy allows.
    lexicon, pairs, allowed = part.lexicon, _word_pairs(part), None
    if lessons.target is not None and (fewest := settings.min_documents) > 1:
        common = common_words(lessons.target, fewest)
        allowed = pa.concat_arrays([common, pc.utf8_lower(vocabulary.words)])
        pairs = pairs.filter(are_readable(contiguous(pairs["target"]), lessons.target, fewest))
    lexicon = _hashed(lexicon, "word", allowed)
    part = replace(part, lexicon=lexicon, pairs=pairs, shows_original=stacker is not None)
    report(f"Pooled the evidence for {len(lexicon):,} words", pooled_words=len(lexicon))
    chain = chain.with_facts(finds=design.finds, pivots=len(part.pivots), pooled_words=len(lexicon))
    if stacker is None:
        return chain.with_parts(part)
    stacker = replace(stacker, of=part, phrases=_hashed(stacker.phrases, "phrase", allowed))
    return replace(chain.with_parts(part, stacker), decoder=Decoder(stacker.linear.threshold))


def form_variety_of(examples: Examples) -> float:
    """From 0 to 1, by how likely two words of the source's names are to differ in outline."""
    if not examples.has_spans or not len(examples.starts):
        return 0.0
    words = np.unique(examples.text.ids[examples.members[0]])
    shares = np.unique(examples.forms[words, OUTLINE], return_counts=True)[1] / len(words)
    return float(np.interp(1 - shares @ shares, _VARIETY, (0, 1)))


def _rewritten(chain: Shared[Chain], batch: pa.Table) -> pa.Table:
    return pa.table({"tokens": chain().rewriting(Batch(batch)).last.sentences})


def _stacker(part: StandIns, examples: Examples, target: Dataset) -> Stacker | None:
    """There is none for plain tags, or where the frozen model's answers would protect nothing."""
    if part.design.finds != "names" or not len(part.stand_ins) or part.design.folds_case:
        return None
    sample = Encoded.of(target.head(_PHRASE_SENTENCES)["tokens"])
    statistics, spans = LabelStatistics(part.label_statistics), part.candidates(sample).spans
    is_new = statistics.look_up(forms_of(contiguous(part.lexicon["word"]))).counts == 0
    shapes = shape_table(examples, part.lexicon, is_new, sample, part.design.form_variety)
    if lacks_the_known_kind(shapes, sample, spans, statistics):
        return None
    phrases = phrase_table(examples, sample, spans)
    return Stacker(part, phrases, shapes, Linear.shipped("stacking", "all"))


def _hashed(table: pa.Table, column: str, allowed: pa.Array | None) -> pa.Table:
    """Without this column of text, and with only the rows whose words are all allowed."""
    if allowed is not None:
        text = Encoded.of(pc.split_pattern(pc.utf8_lower(table[column]), " "))
        is_private = ~np.array(pc.is_in(text.words, allowed), bool)[text.ids]
        table = table.filter(text.sums(is_private) == 0)
    return table.drop_columns(column).combine_chunks()


def _word_pairs(part: StandIns) -> pa.Table:
    """P(target | source) is a word's share of the expected uses of its label's best stand-in."""
    lexicon, rows = part.lexicon, reversed(part.stand_ins.to_pylist())
    probabilities = probabilities_of(column_matrix(lexicon["odds"]))
    types, probabilities = probabilities.argmax(axis=1), probabilities.max(axis=1)
    best = {row["label"]: row["tokens"][0] for row in rows if len(row["tokens"]) == 1}
    sources = pa.array(map(best.get, part.design.labels), pa.string()).take(types)
    is_pair = (probabilities > lexicon["threshold"].to_numpy()) & np.array(sources.is_valid())
    sources, uses = sources.filter(is_pair), (probabilities * lexicon["count"].to_numpy())[is_pair]
    groups = sources.dictionary_encode().indices.to_numpy()
    probabilities = uses / np.bincount(groups, uses)[groups]
    return pa.table([sources, lexicon["word"].filter(is_pair), probabilities], schema=WORD_PAIRS)


def _sampled_in_order(corpus: Dataset, sentences: int) -> pa.Table:
    """The sentences that hash lowest, in corpus order, so that a document's stay together."""
    lowest = corpus.select("tokens").map(_hashes, _HASHED).smallest(sentences, "hash")
    step = partial(_up_to, lowest["hash"][-1].as_py())
    return corpus.map(step, corpus.schema).head(sentences)


def _tagged(tokens: pa.ChunkedArray, tagger: Adapter) -> Examples:
    labels = labels_from(tagger, [words or [] for words in tokens.to_pylist()])
    return Examples.of(tokens, pa.chunked_array([labels], WORDS))


def _examples(sample: pa.Table, tagger: Adapter | None, tagger_sentences: int) -> Examples:
    """By the source's labels, unless it has none or the tagger gives quite other ones."""
    examples = None
    if "labels" in sample.column_names and len(rows := sample.drop_null()):
        examples = Examples.of(rows["tokens"], rows["labels"])
    if tagger is not None:
        rows = LocalDataset.of(sample)
        if not (examples and examples.labels) or _gives_other_labels(tagger, rows, examples):
            examples = _tagged(_sampled_in_order(rows, tagger_sentences)["tokens"], tagger)
    if examples and examples.labels:
        return examples
    cause = "nothing in the source is labelled" if examples else "the source has no labels"
    remedy = "" if tagger else "; give a tagger to label it"
    warn(f"{cause}, so the model has no stand-ins{remedy}")
    return replace(Examples.of_spans(Encoded.of(sample["tokens"]), [], True), labels=["none"])


def _checked_with_tagger(part: StandIns, sample: pa.Table, tagger: Adapter) -> StandIns:
    """With only the stand-ins that work, or with none if the tagger needs no help."""
    design, text = part.design, part.design.shown(Encoded.of(sample["tokens"]))
    if not len((spans := part.candidates(text).passed).starts):
        return part
    if design.finds == "names" and not design.is_online:
        theirs = _tagged(pa.chunked_array([text.nested(text.tokens)]), tagger)
        if _needs_no_help(theirs, spans, ~part.is_pivot(text)[text.ids]):
            warn("stand-ins would add no names to those that the tagger marks, so none is used")
            return replace(part, stand_ins=STAND_INS.empty_table())
    return replace(part, stand_ins=_tried(part.stand_ins, design.labels, text, spans, tagger))


def _gives_other_labels(tagger: Adapter, source: Dataset, examples: Examples) -> bool:
    given = _tagged(_sampled_in_order(source, _SAMPLE_SENTENCES)["tokens"], tagger).labels
    return bool(given) and set(given).isdisjoint(examples.labels)


def _hashes(batch: pa.Table) -> pa.Table:
    return pa.table({"hash": Encoded.of(batch["tokens"]).sentence_hashes()})


def _up_to(highest: int, batch: pa.Table) -> pa.Table:
    return batch.filter(Encoded.of(batch["tokens"]).sentence_hashes() <= highest)


def _needs_no_help(theirs: Examples, ours: TokenSpans, is_own: Bools) -> bool:
    """Compare the two on the target's own words."""
    places = ours.tokens[0]
    places, is_marked = places[is_own[places]], (theirs.classes > 0) & is_own
    return len(ours.starts) >= _FEWEST_SPANS and bool(
        is_marked[places].mean() >= _HIGH_RECALL or is_marked.sum() >= _EXCESS_RATIO * len(places)
    )


def _tried(
    stand_ins: pa.Table, labels: list[str], text: Encoded, spans: TokenSpans, tagger: Adapter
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
    found = _tagged(pa.chunked_array([sentences]), tagger)
    names = [found.labels[kind] for kind in found.types]
    marked = set(zip(found.starts, found.ends, names, strict=True))
    numbers = [number for number, _ in trials]
    tries = np.bincount(numbers, minlength=len(rows))
    hits = np.bincount(numbers, [span in marked for _, span in trials], len(rows))
    # The estimate from the source counts as one more trial.
    reliability = (hits + stand_ins["reliability"].to_numpy()) / (tries + 1)
    works = np.flatnonzero(hits >= _LEAST_SUCCESS * tries)
    return ranked([(rows[n]["label"], rows[n]["tokens"], float(reliability[n])) for n in works])
