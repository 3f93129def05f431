"""`stream`"""

import os
import threading
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import NonNegativeFloat, PositiveInt

from dat_spark.adaptation.decoding import Threshold
from dat_spark.adaptation.model import Model
from dat_spark.adaptation.preparing import optional_tagger
from dat_spark.adaptation.redaction.redacting import Redaction, Replacement
from dat_spark.corpus.reading.files import absolute, exists
from dat_spark.divergence.catalogue import ESTIMATES
from dat_spark.divergence.comparison import MIN_GROUP_TOKENS, Comparer
from dat_spark.divergence.store import is_profile, require_grouping
from dat_spark.divergence.thresholds import Limits, parsed_limits
from dat_spark.errors import ConfigError, InputError, TooManyRejectsError
from dat_spark.frozen.calling import unquoted
from dat_spark.frozen.specs import as_tagger
from dat_spark.io.location import Location, PathLike
from dat_spark.spark.stream.folder import Folder, Landing
from dat_spark.spark.stream.kafka import SCHEME, Topic
from dat_spark.spark.stream.running import Stream
from dat_spark.spark.stream.tables import State, Tables
from dat_spark.spark.writing import require_own_folder
from dat_spark.workflows.runtime.corpora import Named, named_paths
from dat_spark.workflows.runtime.job import Summary, running
from dat_spark.workflows.stream.model import StreamModel, Tagging
from dat_spark.workflows.stream.report import DriftWatch
from dat_spark.workflows.stream.student import has_budget
from dat_spark.workflows.stream.watches import Alerts, BudgetWatch

_WITH_ENTITIES = ("keep_pooling", "prose_only", "min_agreement", "reference_tagger")
_NEED_A_TAGGER = (*_WITH_ENTITIES, "threshold", "redact")
# These would keep words of the text, or leave names in it.
_NOT_WITH_REDACTION = (
    "source",
    "profile",
    "history",
    "fail_below",
    "fail_above",
    "fail_on_findings",
    *_WITH_ENTITIES,
)


def stream(
    model: Model | PathLike,
    input: PathLike,
    output: PathLike,
    *,
    checkpoint: PathLike | None = None,
    once: bool = False,
    tagger: Any = None,
    reference_tagger: Any = None,
    translate_only: bool = False,
    keep_pooling: bool = False,
    interval_seconds: NonNegativeFloat = 5,
    settle_seconds: NonNegativeFloat = 5,
    max_files_per_batch: PositiveInt = 256,
    max_bytes_per_batch: PositiveInt = 4 << 30,
    max_records_per_batch: PositiveInt = 100_000,
    source: Named = None,
    fail_above: Limits = None,
    fail_below: Limits = None,
    fail_on_findings: bool = False,
    group_by: str | None = None,
    min_group_tokens: PositiveInt = MIN_GROUP_TOKENS,
    profile: PathLike | None = None,
    history: PathLike | None = None,
    stop: threading.Event | None = None,
    threshold: Threshold = None,
    prose_only: bool = False,
    min_agreement: float | None = None,
    redact: Iterable[str] | str | None = None,
    replacement: Replacement = "type",
    key: str | bytes | None = None,
    keep_types: Iterable[str] | str | None = None,
    keep_columns: Iterable[str] | str | None = None,
    **options: Any,
) -> Summary:
    """Rewrite and tag files or messages into Delta tables as they arrive, exactly once.

    Args:
        model: The model that `dat-spark learn` made: its folder, runs:/ID/model or
            models:/NAME@ALIAS. It is looked up again before each batch.
        input: Where the text arrives: a landing folder, a manifest, or kafka://HOST:PORT/TOPIC.
        output: The folder for the Delta tables sentences, rejected and files.
        checkpoint: A folder for the stream's checkpoint. If it is lost, no row is repeated. By
            default it lies inside `output`.
        once: Take what has arrived, and then stop.
        tagger: The frozen model, if it is not the one that the model remembers. With one, the
            stream also writes the tables entities and names, and estimates its F1.
        reference_tagger: A second frozen model, best a stronger one. It reads a small sample, and
            makes the estimate of F1 more exact.
        translate_only: Only rewrite the text, and run no frozen model.
        keep_pooling: Let a model of the repair method go on learning from the frozen model's
            answers on each batch.
        interval_seconds: Wait this long between looks at the input.
        settle_seconds: A file is taken once it has not changed for this long.
        max_files_per_batch: A batch takes at most this many files from a folder.
        max_bytes_per_batch: A batch takes at most this many bytes from a folder, as the files are
            stored.
        max_records_per_batch: A batch takes at most this many messages from Kafka.
        source: Compare each batch with this usual text, given as PATH or NAME=PATH, and not with
            the stream's recent past. In Python, it may also be a corpus, or a mapping from names to
            corpora.
        fail_above: Fail, with exit code 7, if a measure is above a limit, as in
            target_tokens_unknown=0.2. A limit of 1.5x is 1.5 times the sources' own figure. In
            Python, it may be a mapping.
        fail_below: Fail likewise if a measure is below a limit, as in entities_per_token=0.5x.
        fail_on_findings: Fail likewise on any finding, such as a host whose pages are empty.
        group_by: Measure each group of documents too. Name a column, or host, day or document.
        min_group_tokens: Groups with fewer tokens than this are not measured.
        profile: Add each batch's counts of words and names to the profile in this folder.
        history: Append each batch's measures to this Delta table.
        stop: Set it, from another thread, to end the stream after the batch in hand.
        threshold: Keep only entities with this confidence, as in 0.4 or PERSON=0.2. With `redact`,
            it is the score from which a word is hidden.
        prose_only: Leave menus, code and the lines that a site repeats in a batch untagged.
        min_agreement: Fail, with exit code 7, if a model with a budget scores below this F1 against
            the answers that it would give without one.
        redact: Hide the entities of these types. The table documents then takes the place of all
            tables that hold text.
        replacement: What stands in place of a name: "type" writes [PERSON], "mask" asterisks, and
            "pseudonym" [PERSON_3f9a…]. Pseudonyms need a key in the variable DAT_SPARK_SECRET.
        key: The secret for pseudonyms. By default it is the variable DAT_SPARK_SECRET.
        keep_types: With `redact`, the identifiers to leave as they are, such as HANDLE.
        keep_columns: With `redact`, the columns to leave as they are.
        **options: The options of every job, which docs/library.md lists.

    Returns:
        The counts of this run. If the job is to fail, a `ThresholdError` is raised instead, once
        all is committed, and has them as its `summary`.

    Example:
        >>> stream(model, "landing/", "crawl", once=True)["sentences"]  # doctest: +SKIP
    """
    arguments = {name: value for name, value in locals().items() if name != "key"}
    with running("stream", options, arguments) as job, unquoted() if redact else nullcontext():
        input, sources = os.fspath(input), named_paths(source, "--source")
        profile = os.fspath(profile) if profile else None
        history = os.fspath(history) if history else None
        if translate_only and tagger is not None:
            raise ConfigError("--translate-only runs no frozen model, so it can't go with --tagger")
        loaded = job.model(model)
        frozen = None if translate_only else optional_tagger(loaded, tagger)
        thresholds = parsed_limits(fail_above, fail_below, tagger=frozen is not None)
        if job.options.in_process or job.options.rejected:
            raise ConfigError("a stream runs on Spark, and keeps its rejects in a table of its own")
        if not sources and any(each.measure not in ESTIMATES for each in thresholds):
            raise ConfigError("--fail-above or --fail-below needs a --source to measure against")
        if not sources and history and frozen is None:
            raise ConfigError("--history needs a --source to measure against, or a --tagger")
        if frozen is None:
            _refuse(_NEED_A_TAGGER, arguments, "needs the --tagger")
        # Either mistake would store the text with all its names.
        if redact is not None and not redact:
            raise ConfigError("--redact names no type to hide")
        if not redact and (replacement != "type" or key or keep_types or keep_columns):
            raise ConfigError("nothing is replaced unless --redact names the types to hide")
        tagging = Tagging(threshold, prose_only)
        if redact:
            _refuse(_NOT_WITH_REDACTION, arguments, "can't go with --redact")
            how: dict[str, Any] = {"replacement": replacement, "threshold": _one_number(threshold)}
            how |= {"key": key, "keep_types": keep_types, "keep_columns": keep_columns}
            tagging = Tagging(redaction=partial(Redaction.of, types=redact, **how))
        if profile and is_profile(profile):
            require_grouping(profile, group_by)

        state = State(output)
        state.require_kind(redacts=bool(redact))
        if min_agreement is not None and not (1 < min_agreement <= 100 and has_budget(loaded)):
            raise ConfigError("--min-agreement is an F1 such as 90, for a model with a --budget")
        current = StreamModel(
            loaded,
            None if isinstance(model, Model) else model,
            frozen,
            follows_tagger=tagger is None,
            follows_style=job.options.tokenisation is None,
            keeps_pooling=keep_pooling,
            tagging=tagging,
        )
        if frozen is not None:
            tagging.check(loaded, frozen)
        reference = None if reference_tagger is None else as_tagger(reference_tagger)
        reading = job.read_options(loaded.tokenisation)
        reading = reading.keeping_blank() if redact else reading
        checkpoints = Location.of(checkpoint or state.folder / "checkpoint")
        tables = [str(state.output), *filter(None, [history])]
        arriving: Folder | Topic
        if input.startswith(SCHEME):
            arriving = Topic.of(input, reading, max_records_per_batch, job.options.kafka_properties)
            job.expect(sources.values(), delta=[*tables, str(checkpoints)], kafka=True)
        else:
            _require_apart(input, [output, checkpoint, profile, history])
            limits = max_files_per_batch, max_bytes_per_batch
            arriving = Folder(Landing(absolute(input), reading, settle_seconds, *limits))
            job.expect(sources.values(), delta=tables)

        with state.locked():
            if history:
                require_own_folder(history)
            job.run.set_tag("stream_id", state.id)
            job.run.name_after(input)
            comparer, corpora = None, {}
            if sources:
                # The usual share of empty pages can be counted only if they get rows.
                job.options = replace(job.options, reading=job.options.reading.keeping_blank())
                style = loaded.tokenisation
                corpora = {name: job.read(each, "source", style) for name, each in sources.items()}
                tag = None if frozen is None else partial(tagging, model=loaded, tagger=frozen)
                comparer = Comparer(corpora, min_group_tokens=min_group_tokens, tag=tag)
            written = Tables(job.spark, state, "documents" if redact else "sentences")
            alerts = Alerts(job, state, once)
            drift = DriftWatch(
                *(job, written, current, reference, corpora, comparer, thresholds),
                *(fail_on_findings, profile, history, group_by, alerts),
            )
            if not redact:
                written.followers += [drift, BudgetWatch(current, alerts, min_agreement)]
            ongoing = Stream(
                written,
                current,
                checkpoint=checkpoints,
                once=once,
                interval_seconds=interval_seconds,
                max_rejected_share=job.options.max_rejected_share,
                stop=stop or threading.Event(),
            )
            try:
                ongoing.run(arriving.name, arriving.feed)
            except TooManyRejectsError:
                drift.periods.close()  # The next run is not to answer for these.
                raise
            if once and not ongoing.stop.is_set():
                drift.periods.close()
            job.use_model(current.model)
            job.summary |= {"output": os.fspath(output), **ongoing.totals}
            alerts.raise_any()
            ongoing.require_available()
    return job.summary


def _refuse(names: Iterable[str], arguments: Mapping[str, Any], reason: str) -> None:
    for name in names:
        if arguments[name]:
            raise ConfigError(f"--{name.replace('_', '-')} {reason}")


def _one_number(given: Threshold) -> float | None:
    # `thresholds_of` would raise a very low number to its floor, and so hide less than `redact`.
    text = ",".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    try:
        return None if given is None else float(text)
    except ValueError:
        raise ConfigError("with --redact, --threshold is one number for all the types") from None


def _require_apart(landing: str, outputs: Iterable[PathLike | None]) -> None:
    # An object store has no empty folders, so there a drained landing folder is simply absent.
    place = Location.of(landing).resolved()
    if not exists(landing) and (place.is_local or not _bucket_of(place).exists()):
        raise InputError.at(landing, None, "no such file or folder")
    for path in filter(None, outputs):
        if place.holds(Location.of(path).resolved()):
            raise ConfigError(f"{path} is inside the landing folder, so it would be read as input")


def _bucket_of(place: Location) -> Location:
    return Location("/".join(place.uri.split("/")[:3]))
