"""`dat-spark mixture choose`, `parse` and `resample`"""

from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import Summary, job_command
from dat_spark.cli.divergence import GroupBy, MinGroupTokens
from dat_spark.cli.flags import OutputFormatName, Overwrite
from dat_spark.cli.mixture_fitting import (
    Models,
    OwnModels,
    OwnSources,
    Seed,
    read_sources,
    require_free_file,
)
from dat_spark.errors import ConfigError
from dat_spark.workflows.named import named_paths

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob
    from dat_spark.corpus.dataset import Dataset
    from dat_spark.workflows.output import Output

Trees = Annotated[str, typer.Option(metavar="PATH", help="A .conllu file, or any other output.")]

_MIXTURE = "'NAME=WEIGHT ...'"
_SHOWN_ROWS = 40


@job_command
def choose(
    job: "CommandJob",
    predictor: Annotated[str, typer.Option(metavar="DIR", help="What `mixture fit` saved.")],
    target: Annotated[
        list[str], typer.Option(metavar="NAME=PATH", help="Unlabelled text. Repeats.")
    ],
    output: Annotated[
        str | None, typer.Option(metavar="DIR", help="For choices.csv and weights.csv.")
    ] = None,
    weights: Annotated[
        list[str] | None, typer.Option(metavar=_MIXTURE, help="Choose among these only. Repeats.")
    ] = None,
    group_by: GroupBy = None,
    min_group_tokens: MinGroupTokens = 200,
    overwrite: Overwrite = False,
) -> Summary:
    """Choose the best mixture for new text, and predict its score."""
    import numpy as np

    from dat_spark.cli.terminal import show_table
    from dat_spark.io.atomic import local_path, staged
    from dat_spark.mixture import choice
    from dat_spark.mixture.predictor import Predictor
    from dat_spark.mixture.weights import parse_weights
    from dat_spark.reports.spreadsheet import write_csv

    paths = named_paths(target, "--target")
    files = [] if output is None else [f"{output}/choices.csv", f"{output}/weights.csv"]
    for path in files:
        require_free_file(path, overwrite)
    job.expect(paths.values())
    loaded = Predictor.load(predictor)
    given = [parse_weights(text, loaded.sources.names) for text in weights or []]
    corpora = {name: job.read(path, "target", loaded.tokenisation) for name, path in paths.items()}
    candidates = np.array(given) if given else None
    choices = choice.choose(loaded, corpora, group_by, min_group_tokens, candidates)
    for path, table in zip(files, [choices.table, choices.weights_table()], strict=False):
        with staged(path, overwrite) as file:
            write_csv(table, file)
        job.run.log_artifact(local_path(path))
    wholes = choices.table.filter(choices.table["group"].is_null()).to_pylist()
    job.run.log_metrics({f"predicted/{row['target']}": row["predicted"] for row in wholes})
    if not job.flags.json:
        names = ["target", "group", "predicted", "low", "high", "mixture", "note"]
        rows = choices.table.select(names)[:_SHOWN_ROWS].to_pylist()
        title = f"The first {len(rows)} of {len(choices.table):,}"
        show_table(
            names, [[*row.values()] for row in rows], title * (len(rows) < len(choices.table))
        )
    return {"output": output, "choices": choices.table.to_pylist()}


@job_command
def parse(
    job: "CommandJob",
    models: Models,
    input: Annotated[list[str], typer.Option(metavar="PATH", help="Text to parse. Repeats.")],
    output: Trees,
    predictor: Annotated[
        str | None, typer.Option(metavar="DIR", help="It chooses the mixture.")
    ] = None,
    weights: Annotated[str | None, typer.Option(metavar=_MIXTURE, help="Or you do.")] = None,
    group_by: GroupBy = None,
    min_group_tokens: MinGroupTokens = 200,
    output_format: OutputFormatName = None,
    overwrite: Overwrite = False,
) -> Summary:
    """Tag and parse text with a mixture of the models."""
    from dat_spark.adaptation.styles import style_of
    from dat_spark.divergence.groups import WHOLE
    from dat_spark.mixture import choice
    from dat_spark.mixture.models.source import load_models
    from dat_spark.mixture.parsing import parsed
    from dat_spark.mixture.predictor import Predictor
    from dat_spark.mixture.training import source_texts
    from dat_spark.mixture.weights import parse_weights, place_of
    from dat_spark.workflows.output import Output

    if bool(predictor) == bool(weights):
        raise ConfigError("give the mixture with either --predictor or --weights")
    if group_by and weights:
        raise ConfigError("--group-by needs --predictor, to choose a mixture for each group")
    place = Output.of(output, output_format, overwrite)
    job.expect(input, delta=output_format == "delta")
    loaded, summary = load_models(models), Summary()
    if predictor:
        chooser = Predictor.load(predictor)
        for name in chooser.sources.names:
            place_of(name, list(loaded), "model")
        loaded = {name: loaded[name] for name in chooser.sources.names}
        corpus = job.read(input, "input", chooser.tokenisation)
        choices = choice.choose(chooser, {"input": corpus}, group_by, min_group_tokens)
        groups = choices.table["group"].fill_null(WHOLE).to_pylist()
        by_group = dict(zip(groups, choices.weights, strict=True))
        whole = choices.table.slice(groups.index(WHOLE), 1).to_pylist()[0]
        summary = {name: whole[name] for name in ("mixture", "predicted", "low", "high", "note")}
    else:
        by_group = {WHOLE: parse_weights(weights or "", list(loaded))}
        corpus = job.read(input, "input", style_of(next(iter(source_texts(loaded).values()))))
    return _written(parsed(corpus, loaded, by_group, group_by), place) | summary


@job_command
def resample(
    job: "CommandJob",
    weights: Annotated[str, typer.Option(metavar=_MIXTURE, help="As `mixture choose` shows it.")],
    output: Trees,
    models: OwnModels = None,
    source: OwnSources = None,
    sentences: Annotated[
        int | None, typer.Option(min=1, show_default="as many as the weighted sources have")
    ] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> Summary:
    """Draw a training corpus from the sources, in the proportions of a mixture."""
    from dat_spark.corpus.dataset import LocalDataset
    from dat_spark.mixture.resampling import resampled
    from dat_spark.mixture.weights import parse_weights
    from dat_spark.workflows.output import Output

    place = Output.of(output, None, overwrite)
    job.in_process = True
    corpora, teachers = read_sources(job, models, source)
    shares = parse_weights(weights, list(corpora))
    tables = {name: corpus.collect() for name, corpus in corpora.items()}
    drawn = resampled(tables, shares, sentences, frozenset(teachers), seed)
    return _written(LocalDataset.of(drawn), place)


def _written(rows: "Dataset", place: "Output") -> Summary:
    totals = place.write(rows, [name for name in ("tokens", "labels") if name in rows.schema.names])
    return {"output": place.path, "sentences": totals.sentences, "tokens": totals.tokens}
