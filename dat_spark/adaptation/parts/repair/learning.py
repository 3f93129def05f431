"""Learn a repair: count how the source cases its words, and fit the channel to the target."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dat_spark._util.progress import report
from dat_spark.adaptation.casing import LOWER, CasedText
from dat_spark.adaptation.chain import UNADAPTED, Chain
from dat_spark.adaptation.decoding import Decoder
from dat_spark.adaptation.lessons import Lessons
from dat_spark.adaptation.parts.repair import findings
from dat_spark.adaptation.parts.repair.case_channel import CaseChannel
from dat_spark.adaptation.parts.repair.case_model import CaseModel, counted
from dat_spark.adaptation.parts.repair.cleaning import Cleaner, boilerplate_of
from dat_spark.adaptation.parts.repair.mending import joined
from dat_spark.adaptation.parts.repair.part import Repair
from dat_spark.adaptation.parts.repair.units import Units
from dat_spark.adaptation.privacy import without_rare_words
from dat_spark.adaptation.sampling import results, sample_of
from dat_spark.adaptation.view import View
from dat_spark.corpus.batch import Batch
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.schema import words_array
from dat_spark.frozen.adapter import Adapter
from dat_spark.lm.model import Frequencies, train_language_model

# A span adds to the expected F1 if its probability is above about half that F1.
DECODER = Decoder(threshold=0.41, rival_share=0.25)

_SAMPLE_SENTENCES, _OWN_SOURCE_SENTENCES, _CASED_SENTENCES = 20_000, 200_000, 3_000
# Of its words, a well-written sentence has a capital on its first and on at most this share.
_CAPITAL_SHARE = 0.5
# The frozen model is asked only where most of the target has no case to learn from.
_ENOUGH_SHARE = 0.3
# The commonest words, which make up this share of the text, are never tried as names.
_COMMON_SHARE = 0.6
_NAME_PROBABILITY = 0.7
_UNVERIFIED = "no gain is verified without labels; measure it with evaluate or assess"


def fit(chain: Chain, lessons: Lessons) -> Chain:
    target, fewest = lessons.target, lessons.settings.min_documents
    known = {} if lessons.tagger is None else lessons.tagger.word_counts
    if lessons.sources or target is None:
        source = counted(lessons.source, known)
    else:
        own = without_rare_words(
            _own_source(target.select("tokens"), lessons.tagger), target, fewest
        )
        with own.cached() as rows:
            source = counted(rows, known)
            frequencies = Frequencies.of(chain.language_model or train_language_model(rows))
        # A sentence could be put together again from its pairs of words.
        source = replace(source, pairs=source.pairs.filter(np.zeros(len(source.pairs), bool)))
        chain = replace(chain, frequencies=frequencies)
    report(f"Counted the usual case of {len(source.words):,} words")
    sample = Batch.of_sentences([]) if target is None else Batch(target.sample(_SAMPLE_SENTENCES))
    repair = fitted_to(sample, source, fewest)
    if target is not None:
        shares = findings.shares_of(findings.faults_of(repair, sample))
        chain = chain.with_facts(found=findings.described(shares), faults=shares)
        if not lessons.sources and (advice := findings.source_advice(shares)):
            chain = chain.with_facts(advice=advice)
    chain = replace(chain.with_parts(repair, Units()), decoder=DECODER)
    return chain.with_facts(unverified=_UNVERIFIED)


def fitted_to(sample: Batch, source: CaseModel, fewest_documents: int) -> Repair:
    """A sample of the target is enough to show its boilerplate and its styles of case."""
    boilerplate = boilerplate_of(sample.rows, source, fewest_documents) if len(sample) else []
    cleaned, _ = joined(Cleaner(source, boilerplate)(View.of(sample))[0], source)
    return Repair(source, CaseChannel.fit(cleaned.tokens, source), boilerplate)


def _own_source(target: Dataset, tagger: Adapter | None) -> Dataset:
    """The well-written sentences, and if those are few, more as the frozen model cases them."""
    sample, _ = sample_of(target, _OWN_SOURCE_SENTENCES)
    cased = CasedText.of(text := Encoded.of(sample["tokens"]))
    has_capital = cased.as_true != LOWER
    opens_well = cased.share(cased.is_first & has_capital) > 0
    is_well_written = opens_well & (cased.share(has_capital) <= _CAPITAL_SHARE)
    parts = [sample.filter(is_well_written)]
    if is_well_written.mean() < _ENOUGH_SHARE:
        others = text.nested(text.lower.take(text.ids)).filter(~is_well_written)
        if tagger is not None:
            others = _cased_by(tagger, target, others[:_CASED_SENTENCES].to_pylist())
        parts.append(pa.table({"tokens": others}).cast(sample.schema))
    return target.distribute(pa.concat_tables(parts))


def _cased_by(tagger: Adapter, engine: Dataset, sentences: list[list[str]]) -> pa.ListArray:
    """Each word that is not common is tried with a capital, and keeps it if it is then a name."""
    counts = Counter(word for words in sentences for word in words).most_common()
    shares = np.cumsum([count for _, count in counts]) / max(sum(map(len, sentences)), 1)
    common = {word for word, _ in counts[: np.searchsorted(shares, _COMMON_SHARE)]}
    tried = words_array(
        [w if w in common else w.capitalize() for w in words] for words in sentences
    )
    batch = Batch(pa.table({"tokens": tried}))
    (found,), text = results([UNADAPTED], engine, batch.rows, tagger), batch.tokens
    own = batch.token_scores(found.entities, np.zeros(len(found.entities), np.int64), 1)[:, 0]
    usual = (np.bincount(text.ids, own) / text.counts)[text.ids]
    is_name = (own + usual) / 2 >= _NAME_PROBABILITY
    return text.nested(
        pa.concat_arrays([text.lower, text.words]).take(text.ids + len(text.words) * is_name)
    )
