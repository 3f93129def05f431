"""`compare`"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt

from dat_spark._util.progress import quietly, report
from dat_spark.adaptation.chain import UNADAPTED
from dat_spark.adaptation.learning import combinations, learn_each, learn_model
from dat_spark.adaptation.lessons import Lessons, style_of
from dat_spark.adaptation.model import FORMAT, Model
from dat_spark.adaptation.parts.control import Pairs, Words, read_control, with_control
from dat_spark.adaptation.preparing import tagger_of
from dat_spark.adaptation.settings import Settings
from dat_spark.errors import ConfigError
from dat_spark.evaluation.ranking import Ranking
from dat_spark.evaluation.scores import LabelMap, Renames, Types
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.description import matching_members
from dat_spark.io.atomic import protect, require_free, staged
from dat_spark.io.location import PathLike
from dat_spark.reports.models import NOTICES, models_page, outcome
from dat_spark.tracking.rankings import Challenge, log_ranking
from dat_spark.workflows.evaluate import train_crf
from dat_spark.workflows.runtime.corpora import Corpus, Named, each_corpus, named_paths, paths_of
from dat_spark.workflows.runtime.engine import SMALL_BYTES_TO_TAG
from dat_spark.workflows.runtime.job import running
from dat_spark.workflows.runtime.saved import require_kept


@dataclass(frozen=True)
class RankedModels(Ranking):
    """A ranking, with its models by name and what became of the alias in `promote`."""

    models: dict[str, Model]
    # The registered version that the alias now names, if it was moved.
    promoted: str | None
    decision: str | None


def compare(
    models: Named | None,
    corpus: Corpus,
    tagger: Any = None,
    source: Corpus | None = None,
    seed: NonNegativeInt = 0,
    *,
    grid: Mapping[str, Sequence[Any]] | Sequence[str] | None = None,
    target: Corpus | None = None,
    output: PathLike | None = None,
    promote: str | None = None,
    significance: Annotated[float, Field(ge=0, le=1)] = 0.05,
    overwrite: bool = False,
    never: Words | None = None,
    force: Pairs | None = None,
    ban: Pairs | None = None,
    label_map: Renames = None,
    types: Types = None,
    **options: Any,
) -> RankedModels:
    """Rank frozen models, adaptations or a grid of settings, by their score and their cost.

    Args:
        models: A saved model to rank, as FOLDER or NAME=FOLDER. In Python, it may be a mapping from
            names to models. With none, and no `grid`, one is learned for each frozen model.
        corpus: Text of the target domain to rank the models on, best with correct labels.
        tagger: The frozen model: the name or folder of a spaCy, Hugging Face or UDPipe model, or
            FILE.py:FUNCTION. By default the built-in CRF is trained on `source`, and with no source
            the first model's own is used. Of several, each is ranked alone and adapted, and so is
            their mix.
        source: Text like that on which the frozen model was trained. It is needed for `grid` and
            for the CRF.
        seed: The seed of the resampling that gives the confidence intervals.
        grid: The values to try for a setting of learn, as in beam=5,25. A model is learned for each
            combination. In Python, it may be a mapping from settings to lists.
        target: The text that new models learn from. By default they learn from `corpus`.
        output: The folder for the report and for the new models.
        promote: Move this NAME@ALIAS in MLflow's registry to the best model, if that is
            significantly better than the one it names.
        significance: A leader is named, and the alias is moved, only with a p-value below this.
        overwrite: Replace the report and the models that are in `output`.
        never: A CSV file of words that the grid's models must never rewrite, as for learn.
        force: A CSV file of rewrites that the grid's models always make, as for learn.
        ban: A CSV file of rewrites that the grid's models never make, as for learn.
        label_map: Treat two names of a type as the same, as in PERSON=PER,GPE=LOC. In Python, it
            may be a mapping.
        types: Score only these entity types. By default, all that the labelled text has are scored.
        **options: The options of every job, which docs/library.md lists.

    Example:
        >>> compare({"old": old, "new": new}, gold, "en_core_web_sm").leader  # doctest: +SKIP
    """
    with running("compare", options, locals()) as job:
        if not (models or grid or tagger):
            raise ConfigError(
                "name models with --model, frozen models with --tagger, or settings with --grid"
            )
        if grid and source is None:
            raise ConfigError("--grid needs --source")
        if models and not grid and any(given is not None for given in (target, never, force, ban)):
            raise ConfigError("--target, --never, --force and --ban are for the models of a --grid")
        if promote and not job.is_tracked:
            raise ConfigError("--promote needs MLflow, so it can't go with --no-tracking")
        scored = LabelMap.of(label_map, types)
        to_learn = combinations(_by_setting(grid)) if grid else {}
        control = read_control(never, force, ban, job.read_options().encoding)
        protect([never, force, ban])
        page = None if output is None else f"{output}/report.html"
        if page is not None:
            require_free(page, overwrite)
        folders = _free_folders(output, to_learn, overwrite)
        job.expect([corpus, *each_corpus(source), target], small_bytes=SMALL_BYTES_TO_TAG)
        challenge = None if promote is None else Challenge.of(promote, tagger)
        given = named_paths(models, "--model")
        if challenge and challenge.incumbent:
            given = {challenge.incumbent: challenge.incumbent} | given
        entrants = {name: job.model(model) for name, model in given.items()}
        locations = {n: os.fspath(m) for n, m in given.items() if not isinstance(m, Model)}

        sources = [job.read(each, "source") for each in each_corpus(source)]
        first = next(iter(entrants.values()), None)
        style = style_of(sources[0]) if sources else first.tokenisation if first else None
        style = job.options.tokenisation or style
        # A table in memory is ranked with the tokens that it has.
        rows = job.read(corpus, "input", style if grid or paths_of(corpus) else None)
        if challenge and "labels" not in rows.schema.names:
            raise ConfigError("--promote needs gold labels in the input, to test the difference")
        if tagger is None and (sources or not (first and first.frozen)):
            frozen = train_crf(sources)
        else:
            frozen = tagger_of(first if tagger is None else None, tagger)
        # An alias is moved only to a model that the user has entered.
        unmet = {} if grid or (promote and models) else _unadapted(frozen, entrants)
        folders |= _free_folders(output, unmet, overwrite)
        if to_learn or unmet:
            text = rows if target is None else job.read(target, "target", style)
            lessons = Lessons(
                settings=Settings.of(),
                sources=sources,
                target=text,
                tagger=None if tagger is None else frozen,
                tokenisation=style,
                stated=with_control(UNADAPTED, control).parts,
            )
            entrants |= dict(learn_each(to_learn, lessons)) if to_learn else {}
            for name, own in unmet.items():
                report(f"Learning {name}")
                with quietly():
                    entrants[name] = learn_model(replace(lessons, tagger=own))
            for name, folder in folders.items():
                entrants[name].save(folder, overwrite)

        report(f"Ranking {len(entrants)} models")
        ranking = Ranking.of(entrants, rows, frozen, seed, scored)
        if ranking.basis in NOTICES:
            report(NOTICES[ranking.basis])
        runs = log_ranking(job.run, ranking, entrants, locations)
        promoted, decision = (
            challenge.decide(ranking, entrants, runs, significance, tagger)
            if challenge
            else (None, None)
        )
        if page is not None:
            html = models_page(ranking, decision, significance)
            with staged(page, overwrite) as draft:
                draft.write_text(html, encoding="utf-8")
            job.run.log_text(html, "report.html")
        job.summary |= {
            "report": page,
            "ranked_by": ranking.basis,
            "leader": None if ranking.level_with_leader(significance) else ranking.leader.name,
            "outcome": outcome(ranking, significance),
            "promoted": promoted,
            "decision": decision,
            "ranking": [
                asdict(standing)
                | {
                    "model": (locations | folders).get(standing.name),
                    "run_id": runs[standing.name].id or None,
                }
                for standing in ranking.standings
            ],
        }
    return RankedModels(**vars(ranking), models=entrants, promoted=promoted, decision=decision)


def _by_setting(grid: Mapping[str, Sequence[Any]] | Sequence[str]) -> Mapping[str, Sequence[Any]]:
    if isinstance(grid, Mapping):
        return grid
    values_of: dict[str, list[str]] = {}
    for text in grid:
        name, _, values = text.partition("=")
        if not values.strip():
            raise ConfigError(f"--grid {text}: write a setting and its values, as in beam=5,25")
        setting = name.strip().lower().replace("-", "_")
        values_of.setdefault(setting, []).extend(value.strip() for value in values.split(","))
    return values_of


def _unadapted(tagger: Adapter, models: Mapping[str, Model]) -> dict[str, Adapter]:
    """The frozen models, and their mix, that have no adaptation among these, by the name of one."""
    if len(members := tagger.members) == 1:
        return {} if models else {"adapted": tagger}
    met = [matching_members(model.frozen, tagger) or [*members] for model in models.values()]
    each = {f"{name} adapted": own for name, own in members.items() if [name] not in met}
    each |= {} if any(names[1:] for names in met) else {"mix adapted": tagger}
    return {name: own for name, own in each.items() if name not in models}


def _free_folders(output: PathLike | None, names: Iterable[str], overwrite: bool) -> dict[str, str]:
    if output is None:
        return {}
    # `--model` would take an equals sign for the end of a name.
    folders = {n: f"{output}/models/{n.translate(str.maketrans('= /:', '-+--'))}" for n in names}
    for folder in folders.values():
        FORMAT.require_free(folder, overwrite)
        require_kept(folder)
    return folders
