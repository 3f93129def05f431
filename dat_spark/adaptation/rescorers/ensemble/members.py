"""Each frozen model has its own tables, which are stored together with a column `member`."""

from collections.abc import Sequence
from dataclasses import replace
from pkgutil import resolve_name

import pyarrow as pa
import pyarrow.compute as pc

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.decoding import Decoding
from dat_spark.adaptation.prediction.evidence import Evidence
from dat_spark.adaptation.rescorers import RESCORERS
from dat_spark.adaptation.rescorers.ensemble import RESCORER
from dat_spark.adaptation.rescorers.ensemble.voting import Voting
from dat_spark.adaptation.rewriter import LearningInputs
from dat_spark.corpus.text.labels import SpanScores

_PREFIX = "member_"
# Where models disagree, their average is lower than one model's score would be.
_DECODING = Decoding(threshold=0.35, rival_share=0.25)


class EnsembleRescorer:
    def __init__(self, model: Model) -> None:
        self._members = member_models(model)
        self.voting = Voting.from_table(model.tables["ensemble"])
        # The rewriter is slow to build and the same for all, so it is put into each one's cache.
        for member in self._members:
            vars(member)["learned_rewriter"] = model.learned_rewriter

    def __call__(self, evidence: Evidence, scores: SpanScores) -> SpanScores:
        votes = []
        for member, answers in zip(self._members, evidence.members.values(), strict=True):
            scores = answers.average
            for rescore in member.rescorers.values():
                scores = rescore(answers, scores)
            votes.append(scores)
        return self.voting.averaged(evidence.documents, votes)


def learn_members(model: Model, inputs: LearningInputs) -> dict[str, pa.Table]:
    if "ensemble" not in model.tables or inputs.tagger is None:
        return {}
    earlier, learned = RESCORERS[: RESCORERS.index(RESCORER)], []
    for member, tagger in zip(member_models(model), inputs.tagger.members.values(), strict=True):
        for learner in filter(None, (kind.learner for kind in earlier)):
            added = resolve_name(learner)(member, replace(inputs, tagger=tagger))
            member = member.with_tables(**added)
        learned.append(member)
    return member_tables(learned) | {"decoding": _DECODING.to_table()}


def member_models(model: Model) -> list[Model]:
    """For each frozen model, the model that would have been learned with it alone."""
    shared, frozen, models = model.before("ensemble"), model.tables["frozen_model"], []
    for number in range(len(frozen)):
        tables = {
            name.removeprefix(_PREFIX): table.filter(pc.field("member") == number).drop_columns(
                "member"
            )
            for name, table in model.tables.items()
            if name.startswith(_PREFIX)
        }
        if not len(tables.get("plausibility", ())):
            tables.pop("plausibility", None)
        tables["frozen_model"] = frozen.slice(number, 1)
        models.append(replace(shared, tables=shared.tables | tables))
    return models


def member_tables(members: Sequence[Model]) -> dict[str, pa.Table]:
    """The reverse of `member_models`."""
    tables: dict[str, pa.Table] = {}
    for stored in RESCORER.tables[1:]:
        found = (member.tables.get(stored.removeprefix(_PREFIX)) for member in members)
        parts = [
            table.append_column("member", pa.repeat(number, len(table)))
            for number, table in enumerate(found)
            if table is not None
        ]
        if parts:
            tables[stored] = pa.concat_tables(parts).combine_chunks()
    return tables
