"""Learn a pooled model: fit on a bounded sample of the source, then pass over the target once."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.arrays import contiguous
from dat_spark._util.progress import report
from dat_spark.adaptation.methods.pivots import count_words
from dat_spark.adaptation.methods.pooled import casing, stand_ins
from dat_spark.adaptation.methods.pooled.context_classifier import ContextClassifier
from dat_spark.adaptation.methods.pooled.contexts import SourceSimilarity
from dat_spark.adaptation.methods.pooled.design import Design
from dat_spark.adaptation.methods.pooled.lexicon import SourceCounts, empty_lexicon, lexicon_of
from dat_spark.adaptation.methods.pooled.rewriter import PooledRewriter
from dat_spark.adaptation.methods.pooled.source import labelled, sampled_in_order
from dat_spark.adaptation.methods.pooled.table import word_pairs
from dat_spark.adaptation.methods.pooled.tagger_checks import checked_with_tagger
from dat_spark.adaptation.methods.pooled.thresholds import form_variety_of
from dat_spark.adaptation.privacy import common_words
from dat_spark.adaptation.rescorers.stacking.phrase_statistics import phrase_table
from dat_spark.adaptation.rescorers.stacking.shapes import lacks_the_known_kind, shape_table
from dat_spark.adaptation.rescorers.stacking.stacker import stacking_table
from dat_spark.adaptation.rewriter import Learned, LearningInputs
from dat_spark.adaptation.settings import Settings
from dat_spark.adaptation.span_tagger.constants import CURRENT
from dat_spark.adaptation.span_tagger.examples import Examples
from dat_spark.adaptation.span_tagger.forms import forms_of
from dat_spark.adaptation.span_tagger.label_statistics import LabelStatistics
from dat_spark.adaptation.span_tagger.tagger import SpanTagger
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.corpus.encoded import Encoded
from dat_spark.errors import InputError
from dat_spark.lm.kneser_ney import train_language_model

# The span tagger is fitted on at most this many sentences.
_SOURCE_SENTENCES = 30_000
# The case of a target is judged by its start.
_SAMPLE_SENTENCES = 2_000
# Phrases are counted in the target's first sentences. Any other is judged by its own sentence.
_PHRASE_SENTENCES = 10_000


def learn_pooled(inputs: LearningInputs) -> Learned:
    source, sample = inputs.source, inputs.source.head(_SOURCE_SENTENCES + 1)
    if sample.num_rows > _SOURCE_SENTENCES:
        sample = sampled_in_order(source, _SOURCE_SENTENCES)
    else:
        source = LocalDataset.of(sample)
    vocabulary, counts = count_words(source)
    if not len(vocabulary):
        raise InputError("the source corpus has no words")
    language_model = inputs.language_model or train_language_model(source)

    source_cases = casing.shares_of_cases(vocabulary.words, counts)
    restores_case = casing.is_cased(source_cases) and _lost_its_case(inputs.target)
    if restores_case:
        examples = casing.case_examples(Encoded.of(sample["tokens"]))
    else:
        examples = labelled(sample, inputs.tagger, inputs.settings.tagger_sentences)

    label_statistics = LabelStatistics.of(examples)
    design = Design(
        "capitals" if restores_case else "names" if examples.has_spans else "tags",
        examples.labels,
        is_online=inputs.target is None,
        folds_case=restores_case or casing.is_lower_case(source_cases),
        similarity=SourceSimilarity.of(
            examples.text, label_statistics.look_up(examples.forms).counts
        ),
        form_variety=form_variety_of(examples),
    )
    known = SourceCounts(vocabulary, counts, inputs.settings)
    lexicon, odds = empty_lexicon(len(examples.labels)), None
    if inputs.target is not None:
        classifier, odds = ContextClassifier.fit(examples, label_statistics)
        lexicon = lexicon_of(
            inputs.target, design, label_statistics, classifier, known, inputs.settings
        )
    # Where the source's names all look alike, the span tagger would rely on their form alone.
    form_noise = 1 - design.form_variety if design.finds == "names" else 0.0
    tables = {
        "constants": CURRENT.to_table(),
        "design": design.to_table(),
        "label_statistics": label_statistics.table,
        "pivots": known.pivots,
        "span_tagger": SpanTagger.fit(examples, odds, form_noise).to_table(),
        "lexicon": lexicon,
        "stand_ins": stand_ins.STAND_INS.empty_table(),
        "spellings": casing.SPELLINGS.empty_table(),
        **language_model.to_tables(),
    }
    if restores_case:
        tables["spellings"] = casing.spellings(vocabulary.words, counts)
    else:
        tables["stand_ins"] = stand_ins.candidates(examples)
        if inputs.tagger is not None:
            rows = LocalDataset.of(sample) if inputs.target is None else inputs.target
            shown = rows.select("tokens").sample(inputs.settings.tagger_sentences)
            tables |= checked_with_tagger(tables, shown, inputs.tagger, inputs.settings)
    has_stand_ins = len(tables["stand_ins"]) > 0 and not design.folds_case
    if design.finds == "names" and has_stand_ins and inputs.target is not None:
        tables |= stacking_tables(tables, examples, inputs.target, inputs.settings)
    if inputs.target_text is not None and inputs.settings.min_documents > 1:
        common = common_words(inputs.target_text, inputs.settings.min_documents)
        tables |= _with_only(tables, pa.concat_arrays([common, pc.utf8_lower(vocabulary.words)]))
        lexicon = tables["lexicon"]
    tables["table"] = word_pairs(tables)
    facts = {"finds": design.finds, "pivots": known.pivots.num_rows, "pooled_words": len(lexicon)}
    report(f"Pooled the evidence for {len(lexicon):,} words", pooled_words=len(lexicon))
    return Learned("pooled", tables, facts)


def stacking_tables(
    tables: dict[str, pa.Table], examples: Examples, target: Dataset, settings: Settings
) -> dict[str, pa.Table]:
    """What `predict` needs to weigh the span tagger against the frozen model."""
    rewriter, lexicon = PooledRewriter(tables, settings), tables["lexicon"]
    sample = Encoded.of(target.head(_PHRASE_SENTENCES)["tokens"])
    statistics = LabelStatistics(tables["label_statistics"])
    is_new = statistics.look_up(forms_of(contiguous(lexicon["word"]))).counts == 0
    shapes = shape_table(examples, lexicon, is_new, sample, rewriter.design.form_variety)
    spans = rewriter.candidates(sample).spans
    if lacks_the_known_kind(shapes, sample, spans, statistics):
        return {}
    return {
        "stacking": stacking_table(settings.min_confidence),
        "phrases": phrase_table(examples, sample, spans),
        "shapes": shapes,
    }


def _with_only(tables: dict[str, pa.Table], words: pa.Array) -> dict[str, pa.Table]:
    """The tables that name words of the target, with the rows that have only these."""
    kept = {}
    for name, column in (("lexicon", "word"), ("phrases", "phrase")):
        if name in tables:
            text = Encoded.of(pc.split_pattern(pc.utf8_lower(tables[name][column]), " "))
            is_rare = ~np.array(pc.is_in(text.words, words), bool)[text.ids]
            kept[name] = tables[name].filter(text.sums(is_rare) == 0).combine_chunks()
    return kept


def _lost_its_case(target: Dataset | None) -> bool:
    if target is None:
        return False
    text = Encoded.of(target.head(_SAMPLE_SENTENCES)["tokens"])
    return casing.is_caseless(casing.shares_of_cases(text.words, text.counts))
