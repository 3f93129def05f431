"""Choose a mixture of sources that share a model, and predict its score, from their evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from dat_spark._util.arrays import Bools, Floats, Ints
from dat_spark.corpus.dataset import LocalDataset
from dat_spark.corpus.options import Style
from dat_spark.divergence.measuring import Unit, measure
from dat_spark.divergence.profile import Instruments, count_all
from dat_spark.divergence.sources import Sources
from dat_spark.io.location import PathLike
from dat_spark.io.stored import Stored
from dat_spark.mixture.parser.source import SourceModel
from dat_spark.mixture.predictor.divergence_predictor import (
    FORMAT,
    Chosen,
    Predictor,
    as_arrays,
    as_lists,
    margin_per_error,
)
from dat_spark.mixture.predictor.evidence import SIGNALS, Ensemble, Evidence
from dat_spark.mixture.predictor.gains import MEASURES, GainModel, Results, fit_level, level_terms
from dat_spark.mixture.predictor.trials import DOCUMENT, Trial
from dat_spark.mixture.training.sources import source_texts

_REGRESSIONS = ("with_models", "from_words")
_PLAIN_FIELDS = ("most_unknown", "tokenisation", "facts")


class _Regressions(NamedTuple):
    """A score is the level of the uniform mixture plus the mixture's gain. See `gains`."""

    gain: Floats
    jackknife: Floats
    level: Floats
    variances: Floats
    """Of the error on a long text, and what a text of n tokens adds to that, times n."""

    def margins(self, tokens: Ints) -> Floats:
        variances = self.variances[0] + self.variances[1] / tokens
        return np.asarray(margin_per_error(len(self.jackknife)) * np.sqrt(variances))


def _fit(results: Sequence[Results], sources: int) -> tuple[_Regressions, dict[str, float]]:
    """With its errors in points, each on the targets that a fit has not seen."""
    gain, domains, of_mean, losses = GainModel.fit(results, sources), [], [], []
    documents: list[float] = []
    targets = dict.fromkeys(each.target for each in results)
    for target, coefficients in zip(targets, gain.jackknife, strict=True):
        others = [each for each in results if each.target != target]
        level, held_out = fit_level(others), replace(gain, coefficients=coefficients)
        for each in (each for each in results if each.target == target):
            errors = each.scores[:, 0] - level_terms(each.evidence) @ level
            domains.append(each.shares @ errors)
            documents.extend((errors - domains[-1]) ** 2 * each.tokens)
            true = each.shares @ each.scores
            of_mean.append(true[0] - np.mean([own.shares @ own.scores[:, 0] for own in others]))
            best = (each.shares @ held_out.gains(each.evidence, each.mixtures)).argmax()
            losses.append(true.max() - true[best])
    variances = np.array([np.mean(np.square(domains)), np.mean(documents)])
    return _Regressions(gain.coefficients, gain.jackknife, fit_level(results), variances), {
        "held_out_error": float(variances[0] ** 0.5),
        "error_of_the_mean": float(np.mean(np.square(of_mean)) ** 0.5),
        "oracle_loss": float(np.mean(losses)),
    }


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
        with_models, errors = _fit(results, len(models))
        plain = [replace(each, evidence=replace(each.evidence, rates=None)) for each in results]
        from_words, _ = _fit(plain, len(models))
        most_unknown = max(
            float(each.shares @ each.evidence.distances("target_tokens_unknown").min(axis=1))
            for each in results
        )
        facts = {
            "targets": list(treebanks),
            "scores": sum(each.scores.size for each in results),
            "best_features": [*MEASURES, *SIGNALS, "arcs_disputed"],
            **errors,
        }
        return cls(sources, ensemble, with_models, from_words, most_unknown, tokenisation, facts)

    @property
    def self_trained(self) -> Bools:
        return ~self.ensemble.labelled

    @property
    def margin(self) -> float:
        """Half the width of the interval for a long text."""
        return float(self.with_models.margins(np.array(np.inf)))

    def choose(self, evidence: Evidence, tokens: Ints, candidates: Floats | None) -> Chosen:
        """The best of all mixtures for each text, or the best of `candidates`."""
        fitted = self.from_words if evidence.rates is None else self.with_models
        model = GainModel(fitted.gain, fitted.jackknife)
        if candidates is None:
            weights, gain = model.best(evidence)
        else:
            each = model.gains(evidence, candidates)
            weights, gain = candidates[each.argmax(axis=1)], each.max(axis=1)
        return Chosen(weights, level_terms(evidence) @ fitted.level + gain, fitted.margins(tokens))

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        sources, source_tables = self.sources.to_stored()
        ensemble, ensemble_tables = self.ensemble.to_stored()
        details = {name: getattr(self, name) for name in _PLAIN_FIELDS}
        details |= {name: as_lists(getattr(self, name)._asdict()) for name in _REGRESSIONS}
        details |= {"sources": sources, "ensemble": ensemble}
        FORMAT.save(path, details, source_tables | ensemble_tables, overwrite)

    @classmethod
    def from_stored(cls, stored: Stored) -> Self:
        details = stored.details
        return cls(
            Sources.from_stored(details["sources"], stored.tables),
            Ensemble.from_stored(details["ensemble"], stored.tables),
            **{name: _Regressions(**as_arrays(details[name])) for name in _REGRESSIONS},
            **{name: details[name] for name in _PLAIN_FIELDS},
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
        rates = trial.evidence[:, 1:] / tokens[:, None]
        evidence = Evidence(columns, labelled[columns], divergences, rates)
        scores = 100 * trial.correct / tokens[:, None]
        results.append(Results(trial.target, evidence, trial.mixtures, scores, tokens))
    return results
