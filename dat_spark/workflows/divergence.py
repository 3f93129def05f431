"""`divergence`, which the library calls `measure_divergence`."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial
from io import BytesIO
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
from dat_spark.adaptation.preparing import tagger_of
from dat_spark.corpus.dataset import Dataset
from dat_spark.divergence import store
from dat_spark.divergence.comparison import MEASURE_ROWS, MIN_GROUP_TOKENS, Comparer
from dat_spark.divergence.names.baseline import compare_with_baseline
from dat_spark.divergence.nights import (
    Night,
    Usual,
    finding_alerts,
    finding_rows,
    metrics_of,
    runs_in,
    whole_rows,
)
from dat_spark.divergence.profile import count_all
from dat_spark.divergence.thresholds import Limits, alert_error, crossings, parsed_limits
from dat_spark.divergence.traits import count_traits, dropped
from dat_spark.errors import ConfigError, EmptyCorpusError
from dat_spark.evaluation.estimating import Estimator
from dat_spark.frozen.specs import as_tagger
from dat_spark.io.atomic import require_free, staged
from dat_spark.io.location import Location, PathLike
from dat_spark.mixture.predictor.choice import choose
from dat_spark.mixture.predictor.ensemble_predictor import AnyPredictor
from dat_spark.reports.divergence import divergence_page, example_sentences
from dat_spark.reports.names import NameSection
from dat_spark.reports.spreadsheet import write_csv
from dat_spark.workflows.mixture.prediction import as_predictor
from dat_spark.workflows.runtime.corpora import Named, folder_of, named_paths, paths_of
from dat_spark.workflows.runtime.engine import SMALL_BYTES
from dat_spark.workflows.runtime.job import Job, running

_FILES = ("measures.parquet", "measures.csv", "findings.csv", "report.html")
_SOURCE, _TARGET, _FIRST_ROWS = "source", "target", 100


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
    reference_tagger: Any = None,
    predictor: AnyPredictor | PathLike | None = None,
    overwrite: bool = False,
    profiles: PathLike | None = None,
    cumulative: bool = False,
    history: PathLike | None = None,
    batch_id: str | None = None,
    at: datetime | None = None,
    fail_above: Limits = None,
    fail_below: Limits = None,
    fail_on_findings: bool = False,
    pandas: bool = False,
    **options: Any,
) -> Any:
    """Say whether target text is broken, where, and how far it is from the usual text.

    Args:
        source: The usual text, such as a good week of a crawl, as PATH or NAME=PATH. In Python, it
            may also be a corpus, or a mapping from names to corpora.
        target: The text to measure, or a stored profile of it, as PATH or NAME=PATH. In Python, it
            may also be a corpus, or a mapping from names to corpora.
        output: The folder for the report, the findings, the measures and the names.
        group_by: Measure each group of documents too. Name a column, or host, day or document.
        min_group_tokens: Groups with fewer tokens than this are not measured.
        perplexity: Also measure how much each target surprises a language model of each source.
        model: Also measure each target as this model of `dat-spark learn` rewrites it.
        tagger: Also measure what this frozen model finds in each corpus, and estimate its F1. It
            needs `model`.
        reference_tagger: A second frozen model, best a stronger one. It reads a small sample, and
            makes the estimate of F1 more exact.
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
        fail_on_findings: Fail likewise on any finding, such as a host whose pages are empty.
        pandas: Return a pandas DataFrame.
        **options: The options of every job, which docs/library.md lists.

    Returns:
        An Arrow table with a row for each source, target, group and measure. If the job is to
        fail, a `ThresholdError` is raised instead, once all is written.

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
        if reference_tagger is not None and tagger is None:
            raise ConfigError("--reference-tagger needs the --tagger whose F1 is estimated")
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

        # An empty page is a finding, so it must get a row.
        job.options = replace(job.options, reading=job.options.reading.keeping_blank())
        known, corpora, rejects = _read(job, sources, texts, translator, may_be_empty=bool(stored))
        engine, tag, estimator = next(iter(known.values())), None, None
        if translator is not None and tagger is not None:
            frozen = tagger_of(translator, tagger)
            reference = None if reference_tagger is None else as_tagger(reference_tagger)
            tag = partial(annotated, model=translator, tagger=frozen)
            estimator = Estimator.of(translator, frozen, reference, engine)
        report("Counting the sources")
        comparer = Comparer(known, perplexity, translator, min_group_tokens, tag)

        report("Measuring the targets")
        instruments = comparer.instruments([predictor.sources] if predictor else [])
        if tag or profiles:  # Words, names, examples and a profile each take a pass.
            for name, rows in corpora.items():
                corpora[name] = caches.enter_context((tag(rows) if tag else rows).cached())
        records = corpora
        corpora = {name: own for name, each in records.items() if (own := _with_text(each))}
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
        comparison = comparer.compare_profiles(counts, grouped=bool(group_by)) if counts else None
        at_hand, choices = {} if cumulative else corpora, None
        if predictor and counts:
            choices = choose(predictor, at_hand, group_by, min_group_tokens, profiles=counts).table

        @cache
        def usual(name: str) -> Usual:
            tagged = comparer.tagged.get(name)
            return Usual.of(name, known[name], tagged, group_by, estimator, rejects[_SOURCE, name])

        at = at or datetime.now(UTC)
        past, nights = _history(job, tables, targets), []
        parts = [comparison.table if comparison else MEASURE_ROWS.empty_table()]
        # Findings take a pass of their own, which a caller who only wants the measures is spared.
        for name in texts if output or history or fail_on_findings or tag else ():
            text, source = records.get(name), comparison.nearest(name) if comparison else [*known]
            traits = count_traits(text, group_by, may_cut=True) if text else Counter()
            traits += dropped("rejected", rejects[_TARGET, name])
            batch_ids.setdefault(name, batch_id or at.isoformat())
            runs = runs_in(past, name, batch_ids[name])
            nights.append(Night.of(name, text, traits, usual(source[0]), group_by, estimator, runs))
            if estimator:
                parts += [nights[-1].measures(usual(each), group_by) for each in known]
        measures = pa.concat_tables(parts)
        if tables:
            figures = [night.history_rows() for night in nights]
            _record(job, tables[0], pa.concat_tables([measures, *figures]), batch_ids, at)
        alerts = crossings(comparison, thresholds, measures=measures)
        if output is not None:
            profile_of = folders | stored
            compared = {
                name: compare_with_baseline(name, at_hand, known, profile_of.get(name), batch_ids)
                for name in counts
            }
            sections = [NameSection.of(name, *own) for name, own in compared.items() if own]
            examples = {name: example_sentences(rows) for name, rows in corpora.items()}
            past = _history(job, tables, targets)
            page = divergence_page(
                comparison, examples, past, choices, alerts, sections, nights, at
            )
            _write(job, output, measures, nights, sections, page, overwrite)
        job.summary["measures"] = whole_rows(measures)
        if choices is not None:
            job.summary["predictions"] = whole_rows(choices)
        job.summary["findings"] = finding_rows(nights).to_pylist()
        job.run.log_metrics(metrics_of(measures, nights))
        failures = [*map(str, alerts), *(finding_alerts(nights) if fail_on_findings else ())]
        if failures:
            job.summary["alerts"] = failures
            raise alert_error(failures, job.summary.get("report"))
    return measures.to_pandas() if pandas else measures


def _read(
    job: Job,
    sources: Mapping[str, Any],
    targets: Mapping[str, Any],
    model: Model | None,
    may_be_empty: bool,
) -> tuple[dict[str, Dataset], dict[str, Dataset], Counter[tuple[str, str]]]:
    """The sources, the targets that have records, and each one's rejects by its role and name.

    Raw targets are tokenised like the model's source, or else like the first source.
    """
    style, rejects = model.tokenisation if model else None, Counter[tuple[str, str]]()

    def read(role: str, name: str, corpus: Any) -> Dataset:
        try:
            return job.read(corpus, role, style)
        finally:
            rejects[role, name] = job.records_rejected - rejects.total()

    known, corpora = {name: read(_SOURCE, name, each) for name, each in sources.items()}, {}
    style = job.options.tokenisation or style or style_of(next(iter(known.values())))
    for name, corpus in targets.items():
        with suppress(*[EmptyCorpusError] * (may_be_empty or len(targets) > 1)):
            corpora[name] = read(_TARGET, name, corpus)
            warn_if_unlike(corpora[name], style)
    return known, corpora, rejects


def _with_text(records: Dataset) -> Dataset | None:
    """Without its empty records, or None if it has no others."""
    has_text = pc.list_value_length(pc.field("tokens")) > 0
    rows = records.map(lambda batch: batch.filter(has_text), records.schema)
    return rows if len(records.head(_FIRST_ROWS).filter(has_text)) or len(rows.head(1)) else None


def _history(job: Job, tables: Sequence[str], targets: Iterable[str]) -> pa.Table | None:
    """These targets' rows in the history, if there is one among the job's Delta tables."""
    if not tables:
        return None
    from dat_spark.spark.history import read_history

    return read_history(job.spark, tables[0], list(targets))


def _record(job: Job, path: str, rows: pa.Table, ids: Mapping[str, str], at: datetime) -> None:
    from dat_spark.spark.history import append_history

    for name, batch_id in ids.items():
        append_history(job.spark, path, rows.filter(pc.field("target") == name), batch_id, at)


def _write(
    job: Job,
    output: PathLike,
    measures: pa.Table,
    nights: Sequence[Night],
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
        write_csv(finding_rows(nights), draft("findings.csv"))
        for name, table in tables.items():
            write_csv(table, draft(f"{name}.csv"))
            pq.write_table(table, draft(f"{name}.parquet"))
    # Others read the run, so it gets no name, and no group of the user's records.
    pq.write_table(measures.filter(pc.field("group").is_null()), wholes := BytesIO())
    job.run.log_bytes(wholes.getvalue(), "measures.parquet")
    job.run.log_text(page, "report.html")
    job.summary["report"] = f"{os.fspath(output).rstrip('/')}/report.html"
