"""Choose among models and frozen models, by gold labels or else by the estimate of F1."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from statistics import fmean
from time import process_time
from typing import Any, Literal, Self

import pyarrow as pa

from dat_spark._util.arrays import Ints
from dat_spark._util.progress import quietly, report
from dat_spark.adaptation.chain import Chain, predict
from dat_spark.adaptation.learning import learn_model
from dat_spark.adaptation.lessons import Lessons
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.reading import Remembered
from dat_spark.adaptation.sampling import sample_of
from dat_spark.adaptation.settings import METHODS, Settings
from dat_spark.adaptation.storage import taken_apart
from dat_spark.corpus.batch import Batch, needed_columns
from dat_spark.corpus.dataset import Dataset
from dat_spark.corpus.text.labels import entity_spans, usual_type
from dat_spark.errors import ConfigError, InputError
from dat_spark.evaluation.estimating import Estimator
from dat_spark.evaluation.predictions import BASELINE, Predictions, unadapted
from dat_spark.evaluation.scores import Gain, LabelMap, Score, f1_of, paired_bootstrap
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.description import Description, matching_members

# With "none" there are no gold labels and no estimate, and so no order.
Basis = Literal["f1", "accuracy", "label-free", "none"]

# Enough that a p-value can stay small when it is multiplied by the number of models.
_BOOTSTRAP_SAMPLES = 5_000
_TIMED_SENTENCES, _ESTIMATED_SENTENCES = 200, 1_000
# Two estimates that differ by less than this are too often in the wrong order.
_CLEAR_LEAD = 5

# For `checked`, and two-sided. A small sample proves little, so a gain that is four times as likely
# as a loss will do.
_CHECK_LEVEL = 0.4


@dataclass(frozen=True)
class Standing:
    """`gain` is over its own frozen model alone, and `gap` is to the first. Both need gold labels.

    `tagger` names the frozen model that it ran, or those of its mix.
    """

    name: str
    score: float | None
    gain: Gain | None
    gap: Gain | None
    rewritten_share: float
    tagger: str
    # Of all the tagging, with the frozen model, on one core.
    tokens_per_second: float
    model_id: str | None = None
    megabytes: float | None = None
    # With several frozen models, what each contributes and costs.
    taggers: list[dict[str, Any]] | None = None


@dataclass(frozen=True)
class Ranking:
    """`standings` are best first.

    On a tie the earlier model comes first. No adaptation wins a tie of gold scores, and loses one
    of estimates.
    """

    basis: Basis
    standings: list[Standing]
    predictions: Predictions
    # For each entrant, the one that is its frozen model alone.
    baselines: dict[str, str]

    @classmethod
    def of(
        cls,
        models: Mapping[str, Model],
        rows: Dataset,
        tagger: Adapter,
        seed: int = 0,
        label_map: LabelMap | None = None,
    ) -> Self:
        """Each of several frozen models is ranked alone too."""
        alone = _alone(tagger)
        if taken := sorted(alone.keys() & models.keys()):
            raise ConfigError(f"{taken[0]!r} is always compared; give the model another name")
        has_gold, text = "labels" in rows.schema.names, rows.select(*needed_columns(rows.schema))
        sample, _ = sample_of(text, _TIMED_SENTENCES if has_gold else _ESTIMATED_SENTENCES)
        scored = (label_map or LabelMap()) if has_gold else None
        rows = rows if has_gold else rows.distribute(sample)
        predictions = Predictions.of({**alone, **models}, rows, tagger, scored)
        tagger, statistics = predictions.tagger, predictions.statistics
        chains = {BASELINE: unadapted([*predictions.models.values()]), **predictions.models}
        runs = {name: " + ".join(_members(chain, tagger)) for name, chain in chains.items()}
        baselines = {name: f"{own} alone" for name, own in runs.items()}
        baselines = {name: own if own in alone else BASELINE for name, own in baselines.items()}

        scores: Mapping[str, float] = {
            n: float(f1_of(s.sum(axis=0))) for n, s in statistics.items()
        }
        basis: Basis = "f1" if predictions.scorer and predictions.scorer.has_spans else "accuracy"
        if not has_gold:
            scores = _estimates(predictions, baselines, sample)
            basis = "label-free" if scores else "none"
        order, standings = sorted({**scores, **chains}, key=lambda name: -scores.get(name, 0)), []
        for name in order:
            gain, gap = (_gain(statistics, name, to, seed) for to in (baselines[name], order[0]))
            speed = _speed(chains[name], tagger, Batch(sample[:_TIMED_SENTENCES]))
            figures = scores.get(name), gain, gap, predictions.rewritten_share(name)
            facts = _facts(models[name]) if name in models else {}
            standings.append(Standing(name, *figures, runs[name], speed, **facts))
        return cls(basis, standings, predictions, baselines)

    def __getitem__(self, name: str) -> Standing:
        return {standing.name: standing for standing in self.standings}[name]

    @property
    def leader(self) -> Standing:
        """The first. It may lead by chance, so look at `level_with_leader` too."""
        return self.standings[0]

    def level_with_leader(self, level: float = 0.05) -> list[str]:
        """The others that the figures do not show to be worse than the first."""
        first, *others = self.standings

        def is_level(other: Standing) -> bool:
            if other.gap is not None:
                return other.gap.p_value >= level
            return not (first.score and other.score and first.score - other.score >= _CLEAR_LEAD)

        return [other.name for other in others if is_level(other)]

    def why_not_promote(self, incumbent: str | None = None, level: float = 0.05) -> str | None:
        """None if the leader is significantly better than both no adaptation and the incumbent."""
        leader = self.leader.name
        if self.basis in ("label-free", "none"):
            return "without gold labels, no model can be shown to be better"
        if leader in (self.baselines[leader], incumbent):
            return f"no model beats {leader}"
        for rival in filter(None, [incumbent, self.baselines[leader]]):
            gap = self[rival].gap
            assert gap is not None
            if gap.p_value >= level:
                return f"{leader} is not significantly better than {rival} (p = {gap.p_value:.2g})"
        return None


def _gain(statistics: Mapping[str, Ints], name: str, other: str, seed: int) -> Gain | None:
    if name == other or not statistics:
        return None
    gain = paired_bootstrap(statistics[other], statistics[name], _BOOTSTRAP_SAMPLES, seed)
    # Bonferroni's correction: the best of many models is likelier than one to lead by chance.
    return replace(gain, p_value=min(1.0, gain.p_value * (len(statistics) - 1)))


def _alone(tagger: Adapter) -> dict[str, Model]:
    each = Description.of_each(tagger) if len(tagger.members) > 1 else ()
    nothing = Settings.of(method="none")
    return {f"{own.name} alone": Model(settings=nothing, frozen=(own,)) for own in each}


def _members(chain: Chain, tagger: Adapter) -> list[str]:
    return matching_members(chain.frozen, tagger) or list(tagger.members)


def _estimates(
    predictions: Predictions, baselines: Mapping[str, str], sample: pa.Table
) -> dict[str, float]:
    """For all the entrants, or for none. A frozen model alone is judged by its adaptations."""
    found, remembered = {}, Remembered()
    for name, model in predictions.models.items():
        if baselines[name] != name:
            estimator = Estimator(model, predictions.tagger, None, remembered)
            if not (estimate := estimator.estimate(sample)):
                return {}
            found[name] = estimate
    scores = {name: estimate.f1 for name, estimate in found.items()}
    # The best adaptation sees most of what its frozen model misses. It can't see its own harm, so
    # a higher estimate for the frozen model alone is only an error of the regression.
    for name in sorted(found, key=scores.__getitem__):
        scores[baselines[name]] = min(found[name].alone, found[name].f1)
    if not (agreements := _agreements(predictions, baselines, [*found])):
        return scores
    # A frozen model that is too sure of itself is not borne out by the others. Models also agree
    # in their errors, so the agreements are moved to the mean of the estimates.
    excess = fmean(agreements[name] - own for name, own in scores.items())
    return {name: max(own + agreements[name] - excess, 0) / 2 for name, own in scores.items()}


def _agreements(
    predictions: Predictions, baselines: Mapping[str, str], adapted: Collection[str]
) -> dict[str, float]:
    """Each entrant's mean F1 against the other frozen models, adapted, on the types all give."""
    judges = [name for name in adapted if baselines[name] != BASELINE]
    entities = {
        name: {
            (row, span._replace(type=usual_type(span.type)))
            for row, labels in enumerate(sentences)
            for span in entity_spans(labels)
        }
        for name, sentences in predictions.labels.items()
    }
    types = [{span.type for _, span in entities[name]} for name in judges]
    if len({baselines[name] for name in judges}) < 2 or not (shared := set.intersection(*types)):
        return {}
    scored = {name: {e for e in own if e[1].type in shared} for name, own in entities.items()}

    def f1(name: str, judge: str) -> float:
        own, theirs = scored[name], scored[judge]
        return Score.of(len(own & theirs), len(own), len(theirs)).f1

    return {
        name: fmean(f1(name, judge) for judge in judges if baselines[judge] != baselines[name])
        for name in entities
    }


def _speed(chain: Chain, tagger: Adapter, batch: Batch) -> float:
    """On this machine. The first call may have to load or compile."""
    predict(chain, Batch(batch.rows[:2]), tagger).entities  # noqa: B018
    started = process_time()
    predict(chain, batch, tagger).entities  # noqa: B018
    return len(batch.starts) / max(process_time() - started, 1e-6)


def _facts(model: Model) -> dict[str, Any]:
    return {
        "model_id": model.id,
        "megabytes": sum(table.nbytes for table in taken_apart(model)[1].values()) / 1e6,
        "taggers": model.facts.get("taggers"),
    }


def checked(
    lessons: Lessons, model: Model, gold: Dataset, tagger: Adapter, label_map: LabelMap
) -> Model:
    """Of `model` and its more careful variants, the one whose gain has the highest lower bound.

    This is `learn --check`. If none is likely to gain, a model that rewrites nothing.
    """
    if "labels" not in gold.schema.names:
        raise InputError("the corpus of --check has no labels; name them with --label-column")
    given, models = model.settings.model_dump(), {"the given settings": model}
    lessons = replace(lessons, language_model=model.language_model, checkpoint=None)
    for change in METHODS[model.settings.method].safer_settings:
        if lessons.settings.model_fields_set.isdisjoint(change):
            name = ", ".join(f"{setting}={value}" for setting, value in change.items())
            report(f"Learning with {name}, to check it too")
            with quietly():
                variant = replace(lessons, settings=Settings.of(**given | dict(change)))
                models[name] = learn_model(variant)
    statistics = Predictions.of(models, gold, tagger, label_map).statistics
    before = statistics[BASELINE]
    gains = {name: paired_bootstrap(before, statistics[name]) for name in models}
    helpful = [n for n, gain in gains.items() if gain.value > 0 and gain.p_value < _CHECK_LEVEL]
    best = max(helpful or gains, key=lambda name: gains[name].low)
    gain = gains[best]
    outcome = f"{gain} on {len(before):,} sentences"
    if helpful:
        chosen, verdict = models[best], f"with {best} the gain is {outcome}"
    else:
        nothing = Settings.of(method="none", min_documents=model.settings.min_documents)
        chosen = learn_model(replace(lessons, settings=nothing))
        verdict = (
            f"nothing is likely to help, so the text stays unchanged; the safest gave {outcome}"
        )
    facts = {name: fact for name, fact in chosen.facts.items() if name != "unverified"}
    return replace(chosen, facts=facts | {"check": verdict})
