"""A ranking in MLflow: a nested run for each entrant, and the promotion of the leader."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Self

from dat_spark.adaptation.model import Model
from dat_spark.errors import ConfigError
from dat_spark.evaluation.ranking import Ranking
from dat_spark.frozen.specs import specs_in
from dat_spark.tracking.pyfunc import Specs, log_model
from dat_spark.tracking.registry import Alias, holds_tagger, register_model
from dat_spark.tracking.runs import Run


def log_ranking(
    parent: Run, ranking: Ranking, models: Mapping[str, Model], locations: Mapping[str, str]
) -> dict[str, Run]:
    """A model with no location is new, so its run gets the model itself."""
    runs = {}
    for rank, standing in enumerate(ranking.standings, 1):
        name = standing.name
        figures = asdict(standing) | {"rank": None if standing.score is None else rank}
        figures["estimated_f1" if ranking.basis == "label-free" else ranking.basis] = figures.pop(
            "score"
        )
        if standing.gain is not None:
            figures |= {f"gain_{key}": value for key, value in asdict(standing.gain).items()}
        runs[name] = run = parent.child(name)
        with run.active():
            run.log_metrics({k: v for k, v in figures.items() if isinstance(v, int | float)})
            run.log_parameters({"frozen_model": standing.tagger})
            if name in models:
                run.log_parameters(models[name].settings.model_dump())
            if name in locations:
                run.log_parameters({"model": locations[name]})
                run.set_tag("model_id", models[name].id)
            elif name in models:
                log_model(run, models[name])
    return runs


@dataclass(frozen=True)
class Challenge:
    """An alias, and the version that it had when the ranking began."""

    alias: Alias
    held: int | None
    # The SPEC to log with a promoted model, if the alias serves entities.
    served_tagger: Specs = None

    @classmethod
    def of(cls, reference: str, tagger: object = None) -> Self:
        alias = Alias.parse(reference)
        if (held := alias.version()) is None or not holds_tagger(alias.model, held):
            return cls(alias, held)
        if not (specs := specs_in(tagger)):
            raise ConfigError(f"{alias} serves entities, so --promote needs a SPEC as --tagger")
        return cls(alias, held, specs if len(specs) > 1 else specs[0])

    @property
    def incumbent(self) -> str | None:
        """Its location, which is also its name in the ranking."""
        return None if self.held is None else f"models:/{self.alias.model}/{self.held}"

    def decide(
        self,
        ranking: Ranking,
        models: Mapping[str, Model],
        runs: Mapping[str, Run],
        level: float,
        tagger: object,
    ) -> tuple[str | None, str]:
        """The location of the version that the alias is moved to, if it is, and the reason.

        `tagger` is the frozen model as the user gave it, or None for the built-in CRF.
        """
        cause, leader = ranking.why_not_promote(self.incumbent, level), ranking.leader.name
        if cause is None and self.alias.version() != self.held:
            cause = "it was moved while the models were ranked"
        if cause is not None:
            return None, f"{self.alias} is left as it is: {cause}"
        version = register_model(models[leader], self.alias.model, runs[leader], self.served_tagger)
        beaten = "no adaptation" + ("" if self.held is None else f" and version {self.held}")
        grounds = {
            "score": f"{ranking.leader.score:.4g}",
            "metric": ranking.basis,
            "tagger": _name_of(tagger),
            "reason": f"{leader} beat {beaten} with p below {level:g}",
        }
        self.alias.promote(version, grounds)
        reason = f"{self.alias} is now version {version}, which is {leader}"
        return f"models:/{self.alias.model}/{version}", reason


def _name_of(tagger: object) -> str:
    if tagger is None:
        return "the built-in CRF"
    if specs := specs_in(tagger):
        return " + ".join(specs)
    return getattr(tagger, "__qualname__", type(tagger).__qualname__)
