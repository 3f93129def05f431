"""Learn a repair model: count the source, and fit the channels to the target."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dat_spark._util.progress import report
from dat_spark.adaptation.methods.repair import findings
from dat_spark.adaptation.methods.repair.boilerplate import BOILERPLATE, boilerplate_of, patterns_of
from dat_spark.adaptation.methods.repair.case_channel import CaseChannel
from dat_spark.adaptation.methods.repair.case_learning import fitted_channel
from dat_spark.adaptation.methods.repair.case_model import CaseModel
from dat_spark.adaptation.methods.repair.cleaning import Cleaner
from dat_spark.adaptation.methods.repair.constants import CURRENT
from dat_spark.adaptation.methods.repair.letters import CaseClassifier
from dat_spark.adaptation.methods.repair.own_source import own_source
from dat_spark.adaptation.methods.repair.repairs import Repairer
from dat_spark.adaptation.methods.repair.source_counts import counted
from dat_spark.adaptation.privacy import common_words, unigram_model, without_rare_words
from dat_spark.adaptation.rewriter import TABLE, Learned, LearningInputs
from dat_spark.adaptation.views import View
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.encoded import Encoded
from dat_spark.corpus.text.documents import Documents
from dat_spark.corpus.text.units import UNIT
from dat_spark.errors import InputError
from dat_spark.lm.kneser_ney import train_language_model
from dat_spark.lm.model import LanguageModel

_SAMPLE_SENTENCES = 20_000
_UNVERIFIED = "no gain is verified without labels; measure it with evaluate or assess"


def learn_repair(inputs: LearningInputs) -> Learned:
    return with_findings(inputs, "repair", learn_channels(inputs))


def learn_channels(inputs: LearningInputs) -> dict[str, pa.Table]:
    known = {} if inputs.tagger is None else inputs.tagger.word_counts
    target, fewest = inputs.target_text, inputs.settings.min_documents
    if inputs.sources:
        with inputs.source.select("tokens").cached() as rows:
            tables = source_tables(rows, inputs.language_model, known)
    else:
        assert inputs.target is not None
        assert target is not None
        source = without_rare_words(own_source(inputs.target, inputs.tagger), target, fewest)
        with source.cached() as rows:
            tables = source_tables(rows, inputs.language_model or unigram_model(rows), known)
        # A sentence could be put together again from its pairs of words.
        tables["pairs"] = tables["pairs"].filter(np.zeros(len(tables["pairs"]), bool))
    tables = learn_target(tables, inputs.target)
    if target is not None and len(found := tables["boilerplate"]):
        common = common_words(target, fewest, patterns_of)
        tables["boilerplate"] = found.filter(pc.is_in(found["pattern"], common))
    return tables


def source_tables(
    source: Dataset, language_model: LanguageModel | None, known: Mapping[str, int]
) -> dict[str, pa.Table]:
    """A model that has seen no target. `known` has the frozen model's own counts of words."""
    tables = counted(source, known)
    if not len(tables["words"]):
        raise InputError("the source corpus has no words")
    report(f"Counted how the source cases {len(tables['words']):,} words")
    return {
        **tables,
        **(language_model or train_language_model(source)).to_tables(),
        "letters": CaseClassifier.fit(tables["words"]),
        "constants": CURRENT.to_table(),
        "units": pa.table({"pattern": [UNIT]}),
        "styles": CaseChannel.first().to_table(),
        "boilerplate": BOILERPLATE.empty_table(),
        "table": TABLE.empty_table(),
    }


def learn_target(tables: dict[str, pa.Table], target: Dataset | None) -> dict[str, pa.Table]:
    """Add the target's boilerplate and styles of case, for which a sample is enough."""
    if target is None:
        return tables
    source = CaseModel(tables, CURRENT)
    sample = Encoded.of(target.sample(_SAMPLE_SENTENCES)["tokens"])
    boilerplate = boilerplate_of(sample, source)
    cleaned, _ = Cleaner(source, boilerplate, CURRENT.revision)(View.of(sample))
    channel = fitted_channel(Encoded.of(cleaned.sentences), source)
    return tables | {"styles": channel.to_table(), "boilerplate": boilerplate}


def with_findings(inputs: LearningInputs, rewriter: str, tables: dict[str, pa.Table]) -> Learned:
    """The tables, and how the target is written."""
    facts: dict[str, Any] = {}
    if inputs.target_text is not None:
        sample = Documents(inputs.target_text.sample(_SAMPLE_SENTENCES))
        shares = findings.shares_of(
            findings.faults_of(Repairer(tables), View.of(sample.encoded, sample.spaces))
        )
        facts = {"found": findings.described(shares), "faults": shares}
        if not inputs.sources and (advice := findings.source_advice(shares)):
            facts["advice"] = advice
    return Learned(rewriter, tables, facts | {"unverified": _UNVERIFIED})
