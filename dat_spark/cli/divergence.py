"""`dat-spark divergence`"""

from contextlib import ExitStack
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dat_spark.cli.command import Summary, job_command
from dat_spark.cli.flags import Overwrite
from dat_spark.errors import ConfigError, ThresholdError
from dat_spark.workflows.named import folder_of, named_paths

if TYPE_CHECKING:
    import pyarrow as pa

    from dat_spark.cli.job import CommandJob
    from dat_spark.divergence.comparison import Comparison

GroupBy = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="A column, or host, day or document.")
]
MinGroupTokens = Annotated[int, typer.Option(min=1, help="Smaller groups are not measured.")]
Perplexity = Annotated[bool, typer.Option(help="Take the language model's measures too.")]

_FILES = ("measures.parquet", "measures.csv", "report.html")
_EXAMPLE_SENTENCES = 20_000
_SHOWN = ("jensen_shannon", "target_tokens_unknown", "cosine_top_5000", "perplexity")


def _scheduled(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel="Scheduled runs")


@job_command
def divergence(
    job: "CommandJob",
    source: Annotated[
        list[str], typer.Option(metavar="NAME=PATH", help="What the model knows. Repeats.")
    ],
    target: Annotated[
        list[str], typer.Option(metavar="NAME=PATH", help="A corpus or a stored profile. Repeats.")
    ],
    output: Annotated[str, typer.Option(metavar="DIR", help="For the report and the measures.")],
    group_by: GroupBy = None,
    min_group_tokens: MinGroupTokens = 200,
    perplexity: Perplexity = True,
    model: Annotated[
        str | None, typer.Option(metavar="DIR", help="Measure after translation too.")
    ] = None,
    predictor: Annotated[
        str | None, typer.Option(metavar="DIR", help="Predict accuracy; see `mixture fit`.")
    ] = None,
    overwrite: Overwrite = False,
    profiles: Annotated[str | None, _scheduled("DIR", "Add each target to DIR/NAME.")] = None,
    cumulative: Annotated[
        bool, _scheduled("", "Measure all that those profiles then hold.", "--cumulative")
    ] = False,
    history: Annotated[str | None, _scheduled("PATH", "Append to this Delta table.")] = None,
    batch_id: Annotated[
        str | None, _scheduled("ID", "A batch is added once. By default, a hash of its text.")
    ] = None,
    at: Annotated[
        datetime | None, _scheduled("DATE", "The history's time, in UTC. By default now.")
    ] = None,
    fail_above: Annotated[
        list[str] | None, _scheduled("MEASURE=NUMBER", "Exit with code 7 if above. Repeats.")
    ] = None,
    fail_below: Annotated[
        list[str] | None, _scheduled("MEASURE=NUMBER", "Exit with code 7 if below. Repeats.")
    ] = None,
) -> Summary:
    """Measure how far targets are from sources, and write a report."""
    from dat_spark._util.progress import report
    from dat_spark.adaptation.styles import style_of, warn_if_unlike
    from dat_spark.api import load
    from dat_spark.divergence import store
    from dat_spark.divergence.comparison import Comparer
    from dat_spark.divergence.profile import count_all
    from dat_spark.divergence.thresholds import Threshold, crossings
    from dat_spark.io.atomic import require_free
    from dat_spark.reports.divergence import divergence_page

    source_paths, target_paths = named_paths(source, "--source"), named_paths(target, "--target")
    thresholds = [
        Threshold.parse(text, above, perplexity)
        for texts, above in ((fail_above, True), (fail_below, False))
        for text in texts or []
    ]
    if cumulative and profiles is None:
        raise ConfigError("--cumulative needs --profiles")
    if history is not None and job.in_process:
        raise ConfigError("--history is written by Spark, so it can't be used with --in-process")
    for name in _FILES:
        require_free(f"{output}/{name}", overwrite)
    stored = {name: path for name, path in target_paths.items() if store.is_profile(path)}
    texts = {name: path for name, path in target_paths.items() if name not in stored}
    for path in stored.values() if group_by else []:
        store.require_grouping(path, group_by)
    job.expect([*source_paths.values(), *texts.values()], delta=history is not None)
    translator = None if model is None else load(model)
    forecaster = None
    if predictor is not None:
        from dat_spark.mixture.predictor import Predictor

        forecaster = Predictor.load(predictor)

    style = translator.tokenisation if translator else None
    sources = {name: job.read(path, "source", style) for name, path in source_paths.items()}
    engine = next(iter(sources.values()))
    style = job.options.tokenisation or style or style_of(engine)
    corpora = {name: job.read(path, "target", style) for name, path in texts.items()}
    for corpus in corpora.values():
        warn_if_unlike(corpus, style)
    report("Counting the sources")
    comparer = Comparer(sources, perplexity, translator, min_group_tokens)
    instruments = comparer.instruments([forecaster.sources] if forecaster else [])

    report("Measuring the targets")
    with ExitStack() as caches:
        counts = count_all(corpora, group_by, instruments)
        counts |= {name: store.load_profile(path, engine) for name, path in stored.items()}
        if profiles or history or forecaster:
            counts = {name: caches.enter_context(rows.cached()) for name, rows in counts.items()}
        kept = counts if profiles or history else {}
        batch_ids = {name: batch_id or store.batch_id_of(rows) for name, rows in kept.items()}
        for name in corpora if profiles else []:
            folder = folder_of(profiles or "", name)
            if not store.add_batch(folder, counts[name], batch_ids[name], group_by):
                report(f"The profile of {name} has this batch already")
            if cumulative:
                counts[name] = store.load_profile(folder, engine)
        comparison = comparer.compare_profiles(counts, grouped=bool(group_by))
        choices = None
        if forecaster:
            from dat_spark.mixture.choice import choose_for_profiles

            choices = choose_for_profiles(
                forecaster, counts, bool(group_by), min_group_tokens
            ).table

    past = None if history is None else _record(job, history, comparison, batch_ids, at)
    alerts = crossings(comparison.table, thresholds)
    examples = {
        name: rows.select("tokens").head(_EXAMPLE_SENTENCES) for name, rows in corpora.items()
    }
    page = divergence_page(comparison, examples, past, choices, alerts)
    _write(job, output, comparison.table, page, overwrite)
    wholes = _publish(job, comparison.table)
    if alerts:
        more = f", and {len(alerts) - 1} more" if alerts[1:] else ""
        raise ThresholdError(f"{alerts[0]}{more}; see {output}/report.html")
    predictions = {} if choices is None else {"predictions": _wholes(choices)}
    return {"report": f"{output}/report.html", "measures": wholes} | predictions


def _record(
    job: "CommandJob",
    path: str,
    comparison: "Comparison",
    batch_ids: dict[str, str],
    at: datetime | None,
) -> "pa.Table":
    """Append to the history, and give these targets' rows in it."""
    import pyarrow.compute as pc

    from dat_spark.spark.history import append_history, read_history

    for name, batch_id in batch_ids.items():
        rows = comparison.table.filter(pc.field("target") == name)
        append_history(job.spark, path, rows, batch_id, at)
    return read_history(job.spark, path, list(batch_ids))


def _write(
    job: "CommandJob", output: str, measures: "pa.Table", page: str, overwrite: bool
) -> None:
    import pyarrow.parquet as pq

    from dat_spark.io.atomic import local_path, staged
    from dat_spark.reports.spreadsheet import write_csv

    with ExitStack() as drafts:
        parquet, csv, html = (
            drafts.enter_context(staged(f"{output}/{n}", overwrite)) for n in _FILES
        )
        pq.write_table(measures, parquet)
        write_csv(measures, csv)
        html.write_text(page, encoding="utf-8")
    for name in ("measures.parquet", "report.html"):
        job.run.log_artifact(local_path(output) / name)


def _publish(job: "CommandJob", measures: "pa.Table") -> list[dict[str, Any]]:
    """Show and track the measures of the whole targets, and return them."""
    from dat_spark.cli.terminal import show_table
    from dat_spark.divergence.catalogue import MEASURES

    rows, metrics = _wholes(measures), dict[str, float]()
    pairs: dict[tuple[str, str], dict[str, str]] = {}
    for row in rows:
        pair, name = (row["source"], row["target"]), row["measure"]
        values = {
            f"{name}{end}": row[c] for c, end in (("value", ""), ("translated", "_translated"))
        }
        known = {key: value for key, value in values.items() if value is not None}
        metrics |= {"/".join([key, *pair]): value for key, value in known.items()}
        shown = (format(value, MEASURES[name].style) for value in known.values())
        pairs.setdefault(pair, {})[name] = " -> ".join(shown)
    job.run.log_metrics(metrics)
    if not job.flags.json:
        names = [name for name in _SHOWN if any(row["measure"] == name for row in rows)]
        lines = [[*pair, *(cells[name] for name in names)] for pair, cells in pairs.items()]
        show_table(["source", "target", *names], lines)
    return rows


def _wholes(rows: "pa.Table") -> list[dict[str, Any]]:
    return list(rows.filter(rows["group"].is_null()).drop_columns("group").to_pylist())
