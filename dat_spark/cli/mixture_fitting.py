"""`dat-spark mixture train`, `score` and `fit`"""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from dat_spark.cli.command import job_command
from dat_spark.cli.divergence import Perplexity
from dat_spark.cli.flags import Overwrite

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob

Models = Annotated[str, typer.Option(metavar="DIR", help="The folder of mixable models.")]
OwnModels = Annotated[str | None, typer.Option(metavar="DIR", help="Its models are the sources.")]
OwnSources = Annotated[
    list[str] | None, typer.Option(metavar="NAME=PATH", help="Or your own corpora. Repeats.")
]
Seed = Annotated[int, typer.Option(min=0)]


@job_command
def train(
    job: "CommandJob",
    models: Models,
    source: Annotated[
        list[str] | None, typer.Option(metavar="NAME=PATH", help="A treebank. Repeats.")
    ] = None,
    unlabelled: Annotated[
        list[str] | None, typer.Option(metavar="NAME=PATH", help="Text to self-train on. Repeats.")
    ] = None,
    teacher: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Labels it. Repeats.", show_default="the 3 nearest"),
    ] = None,
    sentences: Annotated[int, typer.Option(min=1, help="Taken of each unlabelled text.")] = 5_000,
    keep_shared: Annotated[
        bool, typer.Option("--keep-shared", help="Only add corrections to the shared model.")
    ] = False,
    separate: Annotated[
        bool, typer.Option("--separate", help="Train each treebank by itself.")
    ] = False,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train a tagger and a parser that can be mixed, and add them to a folder of models."""
    from dat_spark.workflows.mixture.train import train_mixture

    train_mixture(
        models,
        source,
        unlabelled=unlabelled,
        teacher=teacher or (),
        sentences=sentences,
        keep_shared=keep_shared,
        separate=separate,
        seed=seed,
        overwrite=overwrite,
        job=job,
    )


@job_command
def score(
    job: "CommandJob",
    models: Models,
    target: Annotated[
        list[str], typer.Option(metavar="NAME=PATH", help="A treebank to score on. Repeats.")
    ],
    output: Annotated[str, typer.Option(metavar="FILE", help="The scores, as CSV.")],
    mixtures: Annotated[int, typer.Option(min=0, help="How many to sample.")] = 1_000,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Sample mixtures of the models, and score each on each target."""
    from dat_spark.cli.terminal import show_table
    from dat_spark.workflows.mixture.score import score_mixtures

    scores = score_mixtures(
        models, target, output=output, mixtures=mixtures, seed=seed, overwrite=overwrite, job=job
    )
    if not job.flags.json:
        count, sources = job.summary["mixtures"], job.summary["sources"]
        las = scores["las"].to_numpy().reshape(-1, count)
        rows = [[name, *las[:, index]] for index, name in enumerate(sources)]
        header = ["source", *scores["target"][::count].to_pylist()]
        show_table(header, [*rows, ["best seen", *las.max(axis=1)]], "LAS")


@job_command
def fit(
    job: "CommandJob",
    target: Annotated[
        list[str], typer.Option(metavar="NAME=PATH", help="A test set, or a scored text. Repeats.")
    ],
    predictor: Annotated[str, typer.Option(metavar="DIR", help="Where to save it.")],
    scores: Annotated[
        str | None, typer.Option(metavar="FILE", help="CSV: target, mixture, score.")
    ] = None,
    models: OwnModels = None,
    source: OwnSources = None,
    score_column: Annotated[
        str | None, typer.Option(metavar="NAME", show_default="score, las, accuracy or f1")
    ] = None,
    metric: Annotated[
        Literal["all", "squared_error", "modified_error", "oracle_loss"],
        typer.Option(help="What the features are selected by."),
    ] = "all",
    settings: Annotated[int, typer.Option(min=2, help="Sets of features a search tries.")] = 500,
    perplexity: Perplexity = True,
    overwrite: Overwrite = False,
) -> None:
    """Fit a predictor of accuracy: for the models, or for your own model from its scores."""
    from dat_spark.workflows.mixture.fit import fit_predictor

    fit_predictor(
        target,
        scores,
        models=models,
        source=source,
        predictor=predictor,
        score_column=score_column,
        metric=metric,
        settings=settings,
        perplexity=perplexity,
        overwrite=overwrite,
        job=job,
    )
