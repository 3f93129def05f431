"""Learn a repair model: count the source, and fit the channels to the target."""

from functools import partial
from typing import Any

import pyarrow as pa

from dat_spark._util.progress import report
from dat_spark.adaptation.methods.repair import findings, spelling
from dat_spark.adaptation.methods.repair.boilerplate import BOILERPLATE, boilerplate_of
from dat_spark.adaptation.methods.repair.case_channel import CaseChannel
from dat_spark.adaptation.methods.repair.case_learning import fitted_channel
from dat_spark.adaptation.methods.repair.case_model import CaseModel
from dat_spark.adaptation.methods.repair.cleaning import Cleaner
from dat_spark.adaptation.methods.repair.constants import CURRENT
from dat_spark.adaptation.methods.repair.letters import CaseClassifier
from dat_spark.adaptation.methods.repair.own_source import own_source
from dat_spark.adaptation.methods.repair.repairs import Repairer
from dat_spark.adaptation.methods.repair.source_counts import counted
from dat_spark.adaptation.rewriter import Learned, LearningInputs
from dat_spark.adaptation.views import View
from dat_spark.corpus.dataset import Dataset, Shared
from dat_spark.corpus.encoded import Encoded
from dat_spark.errors import InputError
from dat_spark.lm.kneser_ney import train_language_model
from dat_spark.lm.model import LanguageModel

_SAMPLE_SENTENCES = 20_000
_UNVERIFIED = "no gain is verified without labels; measure it with evaluate or assess"


def learn_repair(inputs: LearningInputs) -> Learned:
    return with_findings(inputs, "repair", learn_channels(inputs))


def learn_channels(inputs: LearningInputs) -> dict[str, pa.Table]:
    if inputs.sources:
        source = inputs.source.select("tokens")
    else:
        assert inputs.target is not None
        source = own_source(inputs.target, inputs.tagger)
    with source.cached() as rows:
        return learn_target(source_tables(rows, inputs.language_model), inputs.target)


def source_tables(source: Dataset, language_model: LanguageModel | None) -> dict[str, pa.Table]:
    """A model that has seen no target."""
    tables = counted(source)
    if not len(tables["words"]):
        raise InputError("the source corpus has no words")
    report(f"Counted how the source cases {len(tables['words']):,} words")
    return {
        **tables,
        **(language_model or train_language_model(source)).to_tables(),
        "letters": CaseClassifier.fit(tables["words"]),
        "constants": CURRENT.to_table(),
        "styles": CaseChannel.first().to_table(),
        "boilerplate": BOILERPLATE.empty_table(),
        "table": spelling.CORRECTIONS.empty_table(),
        "errors": spelling.ERRORS.empty_table(),
    }


def learn_target(tables: dict[str, pa.Table], target: Dataset | None) -> dict[str, pa.Table]:
    if target is None:
        return tables
    source, sample = (
        CaseModel(tables, CURRENT),
        Encoded.of(target.sample(_SAMPLE_SENTENCES)["tokens"]),
    )
    boilerplate = boilerplate_of(sample, source)
    cleaned = target.map(partial(_cleaned, target.share((source, boilerplate))), target.schema)
    with cleaned.cached() as rows:
        corrections = spelling.learn_spelling(
            rows, tables["words"], source, LanguageModel.from_tables(tables)
        )
        report(f"Learned {len(corrections['table']):,} corrections of spelling")
        channel = fitted_channel(Encoded.of(rows.sample(_SAMPLE_SENTENCES)["tokens"]), source)
    return tables | corrections | {"styles": channel.to_table(), "boilerplate": boilerplate}


def with_findings(inputs: LearningInputs, rewriter: str, tables: dict[str, pa.Table]) -> Learned:
    """The tables, and how the target is written."""
    facts: dict[str, Any] = {}
    if inputs.target is not None:
        sample = Encoded.of(inputs.target.sample(_SAMPLE_SENTENCES)["tokens"])
        shares = findings.shares_of(findings.faults_of(Repairer(tables), View.of(sample)))
        facts = {"found": findings.described(shares), "faults": shares}
    return Learned(rewriter, tables, facts | {"unverified": _UNVERIFIED})


def _cleaned(shared: Shared[tuple[CaseModel, pa.Table]], batch: pa.Table) -> pa.Table:
    return pa.table(
        {"tokens": Cleaner(*shared())(View.of(Encoded.of(batch["tokens"])))[0].sentences}
    )
