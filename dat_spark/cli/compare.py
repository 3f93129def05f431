"""`dat-spark compare`"""

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dat_spark.cli.command import Summary, job_command
from dat_spark.cli.control import Ban, Force, Never
from dat_spark.cli.evaluate import frozen_model
from dat_spark.cli.flags import Overwrite
from dat_spark.errors import ConfigError
from dat_spark.workflows.named import named_paths

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob
    from dat_spark.evaluation.ranking import Ranking


def _flag(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


@job_command
def compare(
    job: "CommandJob",
    input: Annotated[list[str], _flag("PATH", "Target text, best with gold labels. Repeats.")],
    output: Annotated[str, _flag("DIR", "For the report, and the models of the grid.")],
    model: Annotated[list[str] | None, _flag("[NAME=]DIR", "A saved model. Repeats.")] = None,
    grid: Annotated[
        list[str] | None, _flag("SETTING=A,B", "Learn a model for each combination. Repeats.")
    ] = None,
    source: Annotated[
        list[str] | None, _flag("PATH", "For --grid, the built-in CRF, or text with no labels.")
    ] = None,
    target: Annotated[str | None, _flag("PATH", "For --grid, in place of the input.")] = None,
    tagger: Annotated[str | None, _flag("SPEC", "The frozen model. By default a CRF.")] = None,
    promote: Annotated[
        str | None, _flag("NAME@ALIAS", "Move this alias to a significantly better model.")
    ] = None,
    significance: Annotated[
        float, typer.Option(min=0, max=1, help="Promotion needs a p-value below this.")
    ] = 0.05,
    seed: Annotated[int, typer.Option(min=0, help="Of the bootstrap.")] = 0,
    overwrite: Overwrite = False,
    never: Never = None,
    force: Force = None,
    ban: Ban = None,
) -> Summary:
    """Rank models, or a grid of settings, against each other and against no adaptation."""
    from dat_spark._util.progress import report
    from dat_spark.adaptation.control_lists import read_control
    from dat_spark.adaptation.grid import combinations, learn_each
    from dat_spark.adaptation.styles import style_of
    from dat_spark.api import load
    from dat_spark.evaluation.crf import judge
    from dat_spark.evaluation.ranking import Ranking
    from dat_spark.io.atomic import require_free
    from dat_spark.tracking.rankings import Challenge, log_ranking

    if not (model or grid):
        raise ConfigError("name models with --model, or settings to learn with --grid")
    if grid and not source:
        raise ConfigError("--grid needs --source")
    if not grid and (target or never or force or ban):
        raise ConfigError("--target, --never, --force and --ban are for the models of a --grid")
    if promote and not job.is_tracked:
        raise ConfigError("--promote needs MLflow, so it can't go with --no-tracking")
    to_learn = combinations(_parsed_grid(grid)) if grid else {}
    control = read_control(never, force, ban, job.read_options().encoding)
    folders, page = _free_folders(output, to_learn, overwrite), f"{output}/report.html"
    require_free(page, overwrite)
    job.expect([*input, *(source or []), *filter(None, [target])])
    challenge = None if promote is None else Challenge.of(promote)
    locations = named_paths(model or [], "--model")
    if challenge and challenge.incumbent:
        locations = {challenge.incumbent: challenge.incumbent} | locations
    models = {name: load(location) for name, location in locations.items()}

    sources = [job.read(path, "source") for path in source or []]
    style = style_of(sources[0]) if sources else next(iter(models.values())).tokenisation
    style = job.options.tokenisation or style
    rows = job.read(input, "input", style)
    if challenge and "labels" not in rows.schema.names:
        raise ConfigError("--promote needs gold labels in the input, to test the difference")
    frozen = frozen_model(job, tagger, source)
    if to_learn:
        text = rows if target is None else job.read(target, "target", style)
        evidence = frozen if tagger else None
        for name, learned in learn_each(to_learn, sources, text, judge, evidence, style):
            models[name] = learned.with_control(control)
            models[name].save(folders[name], overwrite)

    report(f"Ranking {len(models)} models")
    ranking = Ranking.of(models, rows, frozen, sources, seed)
    runs = log_ranking(job.run, ranking, models, locations)
    promoted, decision = (
        challenge.decide(ranking, models, runs, significance) if challenge else (None, None)
    )
    _publish(job, ranking, decision, page, overwrite)
    return {
        "report": page,
        "ranked_by": ranking.basis,
        "leader": ranking.leader.name,
        "promoted": promoted,
        "decision": decision,
        "ranking": [
            asdict(standing)
            | {"model": (locations | folders).get(name), "run_id": runs[name].id or None}
            for standing in ranking.standings
            for name in [standing.name]
        ],
    }


def _parsed_grid(flags: list[str]) -> dict[str, list[str]]:
    grid: dict[str, list[str]] = {}
    for flag in flags:
        name, _, values = flag.partition("=")
        if not values.strip():
            raise ConfigError(f"--grid {flag}: write a setting and its values, as in beam=5,25")
        setting = name.strip().lower().replace("-", "_")
        grid.setdefault(setting, []).extend(value.strip() for value in values.split(","))
    return grid


def _free_folders(output: str, names: Iterable[str], overwrite: bool) -> dict[str, str]:
    from dat_spark.adaptation.model import FORMAT

    # `--model` would take an equals sign for the end of a name.
    folders = {n: f"{output}/models/{n.replace('=', '-').replace(' ', '+')}" for n in names}
    for folder in folders.values():
        FORMAT.require_free(folder, overwrite)
    return folders


def _publish(
    job: "CommandJob", ranking: "Ranking", decision: str | None, path: str, overwrite: bool
) -> None:
    from dat_spark.cli.terminal import say, show_table
    from dat_spark.io.atomic import local_path, staged
    from dat_spark.reports.models import LABEL_FREE_NOTICE, models_page, ranking_cells

    with staged(path, overwrite) as draft:
        draft.write_text(models_page(ranking, decision), encoding="utf-8")
    job.run.log_artifact(local_path(path))
    if not job.flags.json:
        rows = ranking_cells(ranking)
        show_table(list(rows[0]), [list(row.values()) for row in rows])
    if ranking.basis == "label-free":
        say(LABEL_FREE_NOTICE)
