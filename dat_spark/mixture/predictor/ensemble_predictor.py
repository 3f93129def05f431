"""Choose a mixture of sources that share a model, and predict its score, from their evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy import stats

from dat_spark._util.arrays import Bools, Floats, Ints
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.corpus.options import Style
from dat_spark.divergence.measuring import Unit, measure
from dat_spark.divergence.profile import Instruments, count_all
from dat_spark.divergence.sources import Sources
from dat_spark.io.location import PathLike
from dat_spark.io.stored import Stored
from dat_spark.mixture.parser.source import SourceModel
from dat_spark.mixture.predictor import gains
from dat_spark.mixture.predictor.divergence_predictor import CONFIDENCE, FORMAT, Chosen, Predictor
from dat_spark.mixture.predictor.evidence import SIGNALS, Ensemble, Evidence
from dat_spark.mixture.predictor.gains import GainModel
from dat_spark.mixture.predictor.level import LevelModel
from dat_spark.mixture.predictor.trials import DOCUMENT, Results, Trial
from dat_spark.mixture.training.sources import source_texts


class _Errors(NamedTuple):
    """In points, on targets that the fit has not seen. The first two are root mean squares."""

    held_out_error: float
    error_of_the_mean: float
    oracle_loss: float


@dataclass(frozen=True)
class _Regressions:
    """A score is the level of the uniform mixture plus the mixture's gain."""

    gain: GainModel
    level: LevelModel
    domain_variance: float
    """Of the error on a long text."""
    token_variance: float
    """A text of n tokens adds this over n."""

    @classmethod
    def fit(cls, results: Sequence[Results], sources: int) -> tuple[Self, _Errors]:
        gain, domains, of_mean, losses = GainModel.fit(results, sources), [], [], []
        documents: list[float] = []
        wholes = [float(each.shares @ each.scores[:, 0]) for each in results]
        targets = np.array([each.target for each in results])
        for target, coefficients in zip(dict.fromkeys(targets), gain.jackknife, strict=True):
            level = LevelModel.fit([each for each in results if each.target != target])
            for index in np.flatnonzero(targets == target).tolist():
                each = results[index]
                errors = each.scores[:, 0] - level.predict(each.evidence)
                domains.append(each.shares @ errors)
                documents.extend((errors - domains[-1]) ** 2 * each.tokens)
                of_mean.append(wholes[index] - np.mean(wholes, where=targets != target))
                held_out = replace(gain, coefficients=coefficients)
                best = (each.shares @ held_out.gains(each.evidence, each.mixtures)).argmax()
                losses.append(
                    np.max(each.shares @ each.scores) - each.shares @ each.scores[:, best]
                )
        variance = float(np.mean(np.square(domains)))
        fitted = cls(gain, LevelModel.fit(results), variance, float(np.mean(documents)))
        spread = float(np.mean(np.square(of_mean)) ** 0.5)
        return fitted, _Errors(variance**0.5, spread, float(np.mean(losses)))

    def margins(self, tokens: Ints) -> Floats:
        """Student's interval for one more target."""
        targets = len(self.gain.jackknife)
        widening = stats.t.ppf((1 + CONFIDENCE) / 2, targets - 2) * (1 + 1 / targets) ** 0.5
        return np.asarray(widening * np.sqrt(self.domain_variance + self.token_variance / tokens))

    def to_stored(self) -> dict[str, Any]:
        arrays = (self.gain.coefficients, self.gain.jackknife, self.level.coefficients)
        details = dict(
            zip(("gain", "jackknife", "level"), (a.tolist() for a in arrays), strict=True)
        )
        return details | {"variances": [self.domain_variance, self.token_variance]}

    @classmethod
    def from_stored(cls, details: Mapping[str, Any]) -> Self:
        gain = GainModel(np.array(details["gain"]), np.array(details["jackknife"]))
        return cls(gain, LevelModel(np.array(details["level"])), *details["variances"])


@dataclass(frozen=True)
class EnsemblePredictor:
    sources: Sources
    ensemble: Ensemble
    with_models: _Regressions
    from_words: _Regressions
    """For a stored profile, which has word counts and no sentences to parse."""
    most_unknown: float
    """The highest share of unknown words that a scored target had against its nearest source."""
    tokenisation: Style | None
    facts: dict[str, Any]

    full_marks = 100.0

    @classmethod
    def fit(
        cls,
        models: Mapping[str, SourceModel],
        treebanks: Mapping[str, pa.Table],
        trials: Sequence[Trial],
        tokenisation: Style | None = None,
    ) -> Self:
        """`treebanks` are the trials' test sets, as `with_documents` gives them."""
        sources, ensemble = Sources.of(source_texts(models), perplexity=False), Ensemble.of(models)
        results = _results(sources, ensemble.labelled, treebanks, trials)
        with_models, errors = _Regressions.fit(results, len(models))
        plain = [replace(each, evidence=replace(each.evidence, counts=None)) for each in results]
        nearest = [each.evidence.distances("target_tokens_unknown").min(axis=1) for each in results]
        facts = {
            "targets": list(treebanks),
            "scores": sum(each.scores.size for each in results),
            "best_features": [*gains.MEASURES, *SIGNALS, "arcs_disputed"],
            **errors._asdict(),
        }
        return cls(
            sources,
            ensemble,
            with_models,
            _Regressions.fit(plain, len(models))[0],
            max(
                float(each.shares @ closest) for each, closest in zip(results, nearest, strict=True)
            ),
            tokenisation,
            facts,
        )

    @property
    def self_trained(self) -> Bools:
        return ~self.ensemble.labelled

    @property
    def margin(self) -> float:
        """Half the width of the interval for a long text."""
        return float(self.with_models.margins(np.array(np.inf)))

    def choose(self, evidence: Evidence, tokens: Ints, candidates: Floats | None) -> Chosen:
        """The best of all mixtures for each text, or the best of `candidates`."""
        fitted = self.from_words if evidence.counts is None else self.with_models
        if candidates is None:
            weights, gain = fitted.gain.best(evidence)
        else:
            each = fitted.gain.gains(evidence, candidates)
            weights, gain = candidates[each.argmax(axis=1)], each.max(axis=1)
        return Chosen(weights, fitted.level.predict(evidence) + gain, fitted.margins(tokens))

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        sources, source_tables = self.sources.to_stored()
        ensemble, ensemble_tables = self.ensemble.to_stored()
        details = {
            "sources": sources,
            "ensemble": ensemble,
            "with_models": self.with_models.to_stored(),
            "from_words": self.from_words.to_stored(),
            **{name: getattr(self, name) for name in ("most_unknown", "tokenisation", "facts")},
        }
        FORMAT.save(path, details, source_tables | ensemble_tables, overwrite)

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        details = stored.details
        return cls(
            Sources.from_stored(details["sources"], stored.tables),
            Ensemble.from_stored(details["ensemble"], stored.tables),
            _Regressions.from_stored(details["with_models"]),
            _Regressions.from_stored(details["from_words"]),
            **{name: details[name] for name in ("most_unknown", "tokenisation", "facts")},
        )


AnyPredictor = Predictor | EnsemblePredictor


def load_predictor(path: PathLike) -> AnyPredictor:
    """Whichever kind `mixture fit` saved there."""
    stored = FORMAT.load(path)
    return (EnsemblePredictor if "ensemble" in stored.details else Predictor).from_stored(stored)


def _results(
    sources: Sources, labelled: Bools, treebanks: Mapping[str, pa.Table], trials: Sequence[Trial]
) -> list[Results]:
    """The trials with their documents' divergences."""
    texts = {name: LocalDataset.of(treebank) for name, treebank in treebanks.items()}
    measured = measure(sources, count_all(texts, DOCUMENT, Instruments()), grouped=True)
    results = []
    for trial in trials:
        tokens = trial.evidence[:, 0]
        rows = np.array([measured.units[Unit(trial.target, str(i))] for i in range(len(tokens))])
        columns = np.array([sources.names.index(name) for name in trial.sources])
        divergences = {name: values[rows][:, columns] for name, values in measured.values.items()}
        evidence = Evidence(columns, labelled[columns], divergences, trial.evidence)
        scores = 100 * trial.correct / tokens[:, None]
        results.append(Results(trial.target, evidence, trial.mixtures, scores, tokens))
    return results
