"""Learn stand-ins: fit on a bounded sample of the source, then pass over the target once."""

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import column_matrix, contiguous
from dat_spark._util.progress import report
from dat_spark.adaptation.casing import case_shares, is_lower_case
from dat_spark.adaptation.chain import Chain
from dat_spark.adaptation.decoding import Decoder
from dat_spark.adaptation.lessons import Lessons
from dat_spark.adaptation.linear import Linear
from dat_spark.adaptation.part import WORD_PAIRS
from dat_spark.adaptation.parts.stand_ins import choosing
from dat_spark.adaptation.parts.stand_ins.context_classifier import (
    ContextClassifier,
    probabilities_of,
)
from dat_spark.adaptation.parts.stand_ins.design import Design, SourceSimilarity, form_variety_of
from dat_spark.adaptation.parts.stand_ins.lexicon import SourceCounts, empty_lexicon, lexicon_of
from dat_spark.adaptation.parts.stand_ins.part import StandIns
from dat_spark.adaptation.parts.stand_ins.shapes import lacks_the_known_kind, shape_table
from dat_spark.adaptation.parts.stand_ins.stacking import Stacker, phrase_table
from dat_spark.adaptation.parts.stand_ins.tagger_checks import (
    checked_with_tagger,
    labelled,
    sampled_in_order,
)
from dat_spark.adaptation.pivots import count_words
from dat_spark.adaptation.privacy import are_readable, common_words
from dat_spark.adaptation.span_tagger.constants import CURRENT
from dat_spark.adaptation.span_tagger.examples import Examples
from dat_spark.adaptation.span_tagger.forms import forms_of
from dat_spark.adaptation.span_tagger.label_statistics import LabelStatistics
from dat_spark.adaptation.span_tagger.tagger import SpanTagger
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.dataset import Dataset, LocalDataset, Shared
from dat_spark.corpus.encoded import Encoded
from dat_spark.errors import InputError

# The span tagger is fitted on at most this many sentences.
_SOURCE_SENTENCES = 30_000
# Phrases are counted in the target's first sentences. Any other is judged by its own sentence.
_PHRASE_SENTENCES = 10_000


def fit(chain: Chain, lessons: Lessons) -> Chain:
    """The target is read as the parts before this one rewrite it."""
    source, settings, target = lessons.source, lessons.settings, lessons.target
    if len(sample := source.head(_SOURCE_SENTENCES + 1)) > _SOURCE_SENTENCES:
        sample = sampled_in_order(source, _SOURCE_SENTENCES)
    vocabulary, counts = count_words(source)
    if not len(vocabulary):
        raise InputError("the source corpus has no words")
    if target is not None and chain.changes_tokens:
        target = target.select("tokens")
        target = target.map(partial(_rewritten, target.share(chain)), target.schema)

    examples = labelled(sample, lessons.tagger, settings.tagger_sentences)
    statistics = LabelStatistics.of(examples)
    design = Design(
        "names" if examples.has_spans else "tags",
        examples.labels,
        is_online=target is None,
        folds_case=is_lower_case(case_shares(Encoded.of(sample["tokens"]))),
        similarity=SourceSimilarity.of(examples.text, statistics.look_up(examples.forms).counts),
        form_variety=form_variety_of(examples),
    )
    known = SourceCounts(vocabulary, counts, settings)
    lexicon, odds = empty_lexicon(len(examples.labels)), None
    if target is not None:
        classifier, odds = ContextClassifier.fit(examples, statistics)
        lexicon = lexicon_of(target, design, statistics, classifier, known, settings)
    # Where the source's names all look alike, the span tagger would rely on their form alone.
    form_noise = 1 - design.form_variety if design.finds == "names" else 0.0
    assert chain.language_model is not None
    part = StandIns(
        design=design,
        constants=CURRENT,
        label_statistics=statistics.table,
        pivots=known.pivots,
        span_tagger=SpanTagger.fit(examples, odds, form_noise).to_table(),
        lexicon=lexicon,
        stand_ins=choosing.candidates(examples),
        language_model=chain.language_model,
        min_confidence=settings.min_confidence,
        beam=settings.beam,
    )
    if lessons.tagger is not None:
        rows = LocalDataset.of(sample) if target is None else target
        part = checked_with_tagger(
            part, rows.select("tokens").sample(settings.tagger_sentences), lessons.tagger
        )
    stacker = None if target is None or chain.changes_tokens else _stacker(part, examples, target)

    # From here on, the target's words are kept only as far as its privacy allows.
    lexicon, pairs, allowed = part.lexicon, _word_pairs(part), None
    if lessons.target is not None and (fewest := settings.min_documents) > 1:
        allowed = pa.concat_arrays(
            [common_words(lessons.target, fewest), pc.utf8_lower(vocabulary.words)]
        )
        pairs = pairs.filter(are_readable(contiguous(pairs["target"]), lessons.target, fewest))
    lexicon = _hashed(lexicon, "word", allowed)
    part = replace(part, lexicon=lexicon, pairs=pairs, shows_original=stacker is not None)
    report(f"Pooled the evidence for {len(lexicon):,} words", pooled_words=len(lexicon))
    chain = chain.with_facts(finds=design.finds, pivots=len(part.pivots), pooled_words=len(lexicon))
    if stacker is None:
        return chain.with_parts(part)
    stacker = replace(stacker, of=part, phrases=_hashed(stacker.phrases, "phrase", allowed))
    return replace(chain.with_parts(part, stacker), decoder=Decoder(stacker.linear.threshold))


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
    return Stacker(
        part, phrase_table(examples, sample, spans), shapes, Linear.shipped("stacking", "all")
    )


def _hashed(table: pa.Table, column: str, allowed: pa.Array | None) -> pa.Table:
    """Without this column of text, and with only the rows whose words are all allowed."""
    if allowed is not None:
        text = Encoded.of(pc.split_pattern(pc.utf8_lower(table[column]), " "))
        table = table.filter(
            text.sums(~np.array(pc.is_in(text.words, allowed), bool)[text.ids]) == 0
        )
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
