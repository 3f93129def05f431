"""Run each frozen model that some model was learned with, once for them all."""

from collections.abc import Sequence

from dat_spark.adaptation.frozen_model import matching_members
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.evidence import Evidence, gathered
from dat_spark.adaptation.rescorers.ensemble.voting import Voting
from dat_spark.adaptation.views import View
from dat_spark.corpus.text.documents import Documents
from dat_spark.frozen.adapter import Adapter


def gathered_from_members(
    documents: Documents,
    systems: Sequence[tuple[Model | None, Sequence[View]]],
    tagger: Adapter,
    temperature: float | None,
) -> list[Evidence]:
    """For each model and its views. A model with no weights gives all members an equal say."""
    members, voters = tagger.members, [_voters(model, tagger) for model, _ in systems]
    answers: list[dict[str, Evidence]] = [{} for _ in systems]
    for name, member in members.items():
        asking = [number for number, names in enumerate(voters) if name in names]
        member = member if temperature is None else member.at_temperature(temperature)
        found = gathered(documents, [systems[number][1] for number in asking], member)
        for number, evidence in zip(asking, found, strict=True):
            answers[number][name] = evidence

    def combined(model: Model | None, given: dict[str, Evidence]) -> Evidence:
        if model is not None and "ensemble" in model.tables:
            return Voting.from_table(model.tables["ensemble"]).combined(given)
        if len(given) == 1:
            return next(iter(given.values()))
        if any(members[name].labels is None for name in given):
            # Such a member's types are known only to a model that was learned with it.
            for (other, _), names in zip(systems, voters, strict=True):
                if other is not None and "ensemble" in other.tables and given.keys() <= {*names}:
                    learned = Voting.from_table(other.tables["ensemble"]).names
                    return Voting([learned[names.index(n)] for n in given], {}).combined(given)
        return Voting.equal([members[name] for name in given]).combined(given)

    return [
        combined(model, {name: given[name] for name in names})
        for (model, _), names, given in zip(systems, voters, answers, strict=True)
    ]


def _voters(model: Model | None, tagger: Adapter) -> list[str]:
    if len(tagger.members) == 1 or model is None or "frozen_model" not in model.tables:
        return list(tagger.members)
    return matching_members(model.tables["frozen_model"], tagger) or list(tagger.members)
