"""`divergence`, which the library calls `measure_divergence`."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from io import BytesIO
from itertools import takewhile
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import PositiveInt

from dat_spark._util.progress import report
from dat_spark.adaptation.annotating import annotated
from dat_spark.adaptation.lessons import style_of, warn_if_unlike
from dat_spark.adaptation.model import Model
from dat_spark.corpus.dataset import Dataset
from dat_spark.divergence import store
from dat_spark.divergence.comparison import MIN_GROUP_TOKENS, Comparer, Comparison
from dat_spark.divergence.names.comparison import BASELINE_BATCHES, TREND_BATCHES, compare_names
from dat_spark.divergence.names.counting import count_names, in_period
from dat_spark.divergence.names.mentions import tagged_rows
from dat_spark.divergence.privacy import with_readable_names
from dat_spark.divergence.profile import count_all
from dat_spark.divergence.thresholds import Threshold, crossings
from dat_spark.errors import ConfigError, ThresholdError
from dat_spark.frozen.specs import as_tagger
from dat_spark.io.atomic import require_free, staged
from dat_spark.io.location import Location, PathLike
from dat_spark.mixture.predictor.choice import choose
from dat_spark.mixture.predictor.ensemble_predictor import AnyPredictor
from dat_spark.reports.divergence import EXAMPLE_SENTENCES, divergence_page
from dat_spark.reports.names import NameSection
from dat_spark.reports.spreadsheet import write_csv
from dat_spark.workflows.mixture.prediction import as_predictor
from dat_spark.workflows.runtime.corpora import Named, folder_of, named_paths, paths_of
from dat_spark.workflows.runtime.engine import SMALL_BYTES
from dat_spark.workflows.runtime.job import Job, running

# "MEASURE=NUMBER" or several, or a mapping. A number that ends in x is a multiple of the reference.
Limits = str | Sequence[str] | Mapping[str, float | str] | None

_FILES = ("measures.parquet", "measures.csv", "report.html")
# The period of the sources' names, which comes before those of a target's batches.
_SOURCES = -1


def measure_divergence(
    source: Named,
    target: Named,
    *,
    output: PathLike | None = None,
    group_by: str | None = None,
    min_group_tokens: PositiveInt = MIN_GROUP_TOKENS,
    perplexity: bool = True,
    model: Model | PathLike | None = None,
    tagger: Any = None,
    predictor: AnyPredictor | PathLike | None = None,
    overwrite: bool = False,
    profiles: PathLike | None = None,
    cumulative: bool = False,
    history: PathLike | None = None,
    batch_id: str | None = None,
    at: datetime | None = None,
    fail_above: Limits = None,
    fail_below: Limits = None,
    pandas: bool = False,
    **options: Any,
) -> Any:
    """Measure how far target corpora are from source corpora.

    Args:
        source: Text that the frozen model knows well, as PATH or NAME=PATH. In Python, it may also
            be a corpus, or a mapping from names to corpora.
        target: The text to measure, or a stored profile of it, as PATH or NAME=PATH. In Python, it
            may also be a corpus, or a mapping from names to corpora.
        output: The folder for the report, the measures, and the names that tagged targets hold.
        group_by: Measure each group of documents too. Name a column, or host, day or document.
        min_group_tokens: Groups with fewer tokens than this are not measured.
        perplexity: Also measure how much each target surprises a language model of each source.
        model: Also measure each target as this model of `dat-spark learn` rewrites it.
        tagger: Also measure what this frozen model finds in each corpus. It needs `model`.
        predictor: Predict the accuracy on each target, with what `dat-spark mixture fit` saved in
            this folder.
        overwrite: Replace the files that are in `output`.
        profiles: Add each target's counts to a profile of its name in this folder, which grows from
            run to run.
        cumulative: Measure all that the `profiles` hold, and not only this run's text.
        history: Append the measures to this Delta table.
        batch_id: A name for this run's text. Profiles and the history take each name once, so a
            rerun adds nothing. By default it is a hash of the text.
        at: The time that the history gives this run, in UTC. By default it is now.
        fail_above: Fail, with exit code 7, if a measure is above a limit, as in
            target_tokens_unknown=0.2. A limit of 1.5x is 1.5 times the sources' own figure. In
            Python, it may be a mapping.
        fail_below: Fail likewise if a measure is below a limit, as in entities_per_token=0.5x.
        pandas: Return a pandas DataFrame.
        **options: The options of every job, which docs/library.md lists.

    Returns:
        An Arrow table with a row for each source, target, group and measure. If a limit is
        crossed, a `ThresholdError` is raised instead, once all is written.

    Example:
        >>> measure_divergence("news.conllu", {"crawl": frame}, group_by="host")  # doctest: +SKIP
    """
    with running("divergence", options, locals()) as job, ExitStack() as caches:
        sources, targets = named_paths(source, "--source"), named_paths(target, "--target")
        thresholds = parsed_limits(fail_above, fail_below, perplexity, tagger is not None)
        if not sources or not targets:
            raise ConfigError("at least one --source and one --target are needed")
        if cumulative and profiles is None:
            raise ConfigError("--cumulative needs --profiles")
        if history is not None and job.options.in_process:
            raise ConfigError("--history is written by Spark, so it can't go with --in-process")
        if tagger is not None and (model is None or cumulative):
            raise ConfigError("--tagger needs --model, and can't go with --cumulative")
        if output is not None:
            for name in _FILES:
                require_free(Location.of(output) / name, overwrite)
        stored = {name: path for name, path in targets.items() if store.is_profile(path)}
        texts = {name: corpus for name, corpus in targets.items() if name not in stored}
        for path in stored.values() if group_by else []:
            store.require_grouping(path, group_by)
        tables = [] if history is None else [os.fspath(history)]
        if history is not None:
            from dat_spark.spark.writing import require_own_folder

            require_own_folder(history)
        small_bytes = 0 if stored or cumulative or tagger else SMALL_BYTES
        job.expect([*sources.values(), *texts.values()], tables, small_bytes=small_bytes)
        translator = None if model is None else job.model(model)
        predictor = None if predictor is None else as_predictor(predictor)

        known, corpora = _read(job, sources, texts, translator)
        engine, tag = next(iter(known.values())), None
        if translator is not None and tagger is not None:
            tag = partial(annotated, model=translator, tagger=as_tagger(tagger))
        report("Counting the sources")
        comparer = Comparer(known, perplexity, translator, min_group_tokens, tag)

        report("Measuring the targets")
        instruments = comparer.instruments([predictor.sources] if predictor else [])
        if tag or profiles:  # Words, names, examples and a profile each take a pass.
            for name, rows in corpora.items():
                corpora[name] = caches.enter_context((tag(rows) if tag else rows).cached())
        counts, batch_ids = count_all(corpora, group_by, instruments), {}
        counts |= {name: store.load_profile(path, engine) for name, path in stored.items()}
        if profiles or history or predictor:
            counts = {name: caches.enter_context(rows.cached()) for name, rows in counts.items()}
        if profiles or history:
            batch_ids = {name: batch_id or store.batch_id_of(rows) for name, rows in counts.items()}
        folders = {name: folder_of(os.fspath(profiles), name) for name in corpora if profiles}
        for name, folder in folders.items():
            paths = " ".join(str(Location.of(path).resolved()) for path in paths_of(texts[name]))
            id = batch_ids[name]
            if not store.add_batch(folder, corpora[name], id, group_by, instruments, paths):
                report(f"The profile of {name} has this batch already")
            if cumulative:
                counts[name] = store.load_profile(folder, engine)
        comparison = comparer.compare_profiles(counts, grouped=bool(group_by))
        at_hand, choices = {} if cumulative else corpora, None
        if predictor:
            choices = choose(predictor, at_hand, group_by, min_group_tokens, profiles=counts).table

        past = _record(job, tables[0], comparison, batch_ids, at) if tables else None
        alerts = crossings(comparison, thresholds)
        if output is not None:
            profile_of = folders | stored
            sections = [
                section
                for name in targets
                if (section := _names(name, at_hand, known, profile_of.get(name), batch_ids))
            ]
            examples = {n: c.select("tokens").head(EXAMPLE_SENTENCES) for n, c in corpora.items()}
            page = divergence_page(comparison, examples, past, choices, alerts, sections)
            _write(job, output, comparison.table, sections, page, overwrite)
        _summarise(job, comparison.table, choices)
        if alerts:
            job.summary["alerts"] = list(map(str, alerts))
            raise alert_error(job.summary["alerts"], job.summary.get("report"))
    return comparison.table.to_pandas() if pandas else comparison.table


def parsed_limits(
    above: Limits, below: Limits, perplexity: bool = True, tagger: bool = False
) -> list[Threshold]:
    def texts(limits: Limits) -> Sequence[str]:
        if isinstance(limits, Mapping):
            return [f"{measure}={limit}" for measure, limit in limits.items()]
        return [limits] if isinstance(limits, str) else limits or []

    return [
        Threshold.parse(text, is_above, perplexity, tagger)
        for limits, is_above in ((above, True), (below, False))
        for text in texts(limits)
    ]


def alert_error(alerts: Sequence[str], page: str | None) -> ThresholdError:
    more = f", and {len(alerts) - 1:,} more" if alerts[1:] else ""
    return ThresholdError(f"{alerts[0]}{more}" + (f"; see {page}" if page else ""))


def whole_rows(rows: pa.Table) -> list[dict[str, Any]]:
    """Those of whole targets, and not of their groups."""
    return list(rows.filter(rows["group"].is_null()).drop_columns("group").to_pylist())


def _read(
    job: Job, sources: Mapping[str, Any], targets: Mapping[str, Any], model: Model | None
) -> tuple[dict[str, Dataset], dict[str, Dataset]]:
    """Raw targets are tokenised like the model's source, or else like the first source."""
    style = model.tokenisation if model else None
    known = {name: job.read(corpus, "source", style) for name, corpus in sources.items()}
    style = job.options.tokenisation or style or style_of(next(iter(known.values())))
    corpora = {name: job.read(corpus, "target", style) for name, corpus in targets.items()}
    for corpus in corpora.values():
        warn_if_unlike(corpus, style)
    return known, corpora


def _names(
    target: str,
    texts: Mapping[str, Dataset],
    sources: Mapping[str, Dataset],
    profile: PathLike | None,
    batch_ids: Mapping[str, str],
) -> NameSection | None:
    """A target's names against the tagged sources, or else against its profile's latest batches.

    A target that is not among the `texts` is all that its profile holds.
    """
    text, batches = None, store.batches(profile) if profile else []
    if target in texts:
        text = tagged_rows(texts[target])
        batches = list(takewhile(lambda batch: batch_ids[target] not in batch.members, batches))
    stored = [batch for batch in batches if batch.has_names]
    if text is not None:  # It is the last period, after the stored batches that its trend shows.
        stored = stored[1 - TREND_BATCHES :]
        periods = range(len(stored) + 1)
        now, parts = periods[-1:], [in_period(count_names(text), len(stored))]
    elif target not in texts and stored:
        now, parts = (periods := range(len(stored))), []
    else:
        return None
    baseline = {name: rows for name, each in sources.items() if (rows := tagged_rows(each))}
    parts += [in_period(count_names(rows), _SOURCES) for rows in baseline.values()]
    before = [_SOURCES] if baseline else periods[: now[0]][-BASELINE_BATCHES:]
    with store.load_names(stored, next(iter(sources.values()))).union(parts).cached() as counts:
        names = compare_names(with_readable_names(counts) if stored else counts, now, before)
    against = ", ".join(baseline) or "its profile's latest batches"
    return NameSection.of(target, against, names, text, periods[-TREND_BATCHES:])


def _record(
    job: Job, path: str, comparison: Comparison, batch_ids: Mapping[str, str], at: datetime | None
) -> pa.Table:
    """Append to the history, and give these targets' rows in it."""
    from dat_spark.spark.history import append_history, read_history

    for name, batch_id in batch_ids.items():
        rows = comparison.table.filter(pc.field("target") == name)
        append_history(job.spark, path, rows, batch_id, at)
    return read_history(job.spark, path, list(batch_ids))


def _write(
    job: Job,
    output: PathLike,
    measures: pa.Table,
    sections: Sequence[NameSection],
    page: str,
    overwrite: bool,
) -> None:
    tables = {"measures": measures}
    if sections:
        tables["names"] = pa.concat_tables(
            each.names.table.add_column(0, "target", pa.repeat(each.target, len(each.names.table)))
            for each in sections
        )
        job.summary["changed_names"] = [
            {"target": each.target, **row} for each in sections for row in each.names.summary
        ]
    with ExitStack() as drafts:
        # They are published in reverse order, so the report comes last.
        def draft(name: str) -> Path:
            return drafts.enter_context(staged(Location.of(output) / name, overwrite))

        draft("report.html").write_text(page, encoding="utf-8")
        for name, table in tables.items():
            write_csv(table, draft(f"{name}.csv"))
            pq.write_table(table, draft(f"{name}.parquet"))
    # Others read the run, so it gets no name, and no group of the user's records.
    pq.write_table(measures.filter(pc.field("group").is_null()), wholes := BytesIO())
    job.run.log_bytes(wholes.getvalue(), "measures.parquet")
    job.run.log_text(page, "report.html")
    job.summary["report"] = f"{os.fspath(output).rstrip('/')}/report.html"


def _summarise(job: Job, measures: pa.Table, choices: pa.Table | None) -> None:
    job.summary["measures"] = rows = whole_rows(measures)
    if choices is not None:
        job.summary["predictions"] = whole_rows(choices)
    job.run.log_metrics(
        {
            f"{row['measure']}{ending}/{row['source']}/{row['target']}": row[column]
            for row in rows
            for column, ending in (("value", ""), ("translated", "_translated"))
            if row[column] is not None
        }
    )
