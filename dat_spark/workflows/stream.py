"""`stream`"""

import os
import threading
from collections.abc import Iterable
from functools import partial
from typing import Any

from dat_spark.adaptation.model import Model
from dat_spark.adaptation.prediction.tagging import tagged
from dat_spark.corpus.reading.files import absolute, exists
from dat_spark.divergence.comparison import MIN_GROUP_TOKENS, Comparer
from dat_spark.divergence.store import is_profile, require_grouping
from dat_spark.errors import ConfigError, InputError
from dat_spark.io.location import Location, PathLike
from dat_spark.spark.stream.folder import Folder
from dat_spark.spark.stream.kafka import SCHEME, Topic
from dat_spark.spark.stream.landing import Landing
from dat_spark.spark.stream.running import Input, Stream
from dat_spark.spark.stream.state import State
from dat_spark.spark.stream.tables import Tables
from dat_spark.workflows.divergence import Limits, parsed_limits
from dat_spark.workflows.runtime.job import Summary, running
from dat_spark.workflows.runtime.named import Named, named_paths
from dat_spark.workflows.runtime.stream_drift import DriftWatch
from dat_spark.workflows.runtime.stream_model import StreamModel
from dat_spark.workflows.runtime.stream_names import NameWatch


def stream(
    model: Model | PathLike,
    input: PathLike,
    output: PathLike,
    *,
    checkpoint: PathLike | None = None,
    once: bool = False,
    tagger: Any = None,
    keep_pooling: bool = False,
    interval_seconds: float = 5,
    settle_seconds: float = 5,
    max_files_per_batch: int = 256,
    max_bytes_per_batch: int = 4 << 30,
    max_records_per_batch: int = 100_000,
    source: Named = None,
    fail_above: Limits = None,
    fail_below: Limits = None,
    group_by: str | None = None,
    min_group_tokens: int = MIN_GROUP_TOKENS,
    profile: PathLike | None = None,
    history: PathLike | None = None,
    stop: threading.Event | None = None,
    **options: Any,
) -> Summary:
    """Rewrite and tag files or messages into Delta tables as they arrive, exactly once.

    Args:
        model: A model, or where one is saved. That place is looked up before each batch.
        input: A landing folder, a manifest, or `kafka://HOST:PORT/TOPIC`.
        output: A folder for the Delta tables `sentences`, `rejected` and `files`.
        checkpoint: A folder for Kafka's offsets, which may be lost. By default inside `output`.
        once: Take what has arrived, and return.
        tagger: The frozen model, whose labels are added. The stream then also writes the tables
            `entities` and `names`, and reports the names in `output`/report.html.
        keep_pooling: Add the frozen model's answers on each batch to a `repair` model's counts.
        interval_seconds: Between looks at the input.
        settle_seconds: A file must be unchanged for so long.
        max_files_per_batch: From a folder. So is `max_bytes_per_batch`, as the files are stored.
        max_records_per_batch: From Kafka.
        source: Corpora, by name, to measure each batch against, for `output`/report.html.
        fail_above: Limits on those measures, as for `measure_divergence`. So is `fail_below`.
        group_by: Measure each group too: a column, or `host`, `day` or `document`.
        min_group_tokens: Smaller groups are not measured.
        profile: Add each batch's counts of words and names to this profile.
        history: Append each batch's measures to this Delta table.
        stop: Set it, from another thread, to end the stream after the batch in hand.
        **options: The options of every job, which docs/library.md lists.

    Returns:
        The counts of this run. If a limit was crossed, a `ThresholdError` is raised instead, once
        all is committed, and has them as its `summary`.

    Example:
        >>> stream(model, "landing/", "crawl", once=True)["sentences"]  # doctest: +SKIP
    """
    with running("stream", options, locals()) as job:
        input, sources = os.fspath(input), named_paths(source, "--source")
        profile = os.fspath(profile) if profile else None
        history = os.fspath(history) if history else None
        thresholds = parsed_limits(fail_above, fail_below, tagger=tagger is not None)
        if job.options.in_process or job.options.rejected:
            raise ConfigError("a stream runs on Spark, and keeps its rejects in a table of its own")
        if (history or thresholds) and not sources:
            flag = "--history" if history else "--fail-above or --fail-below"
            raise ConfigError(f"{flag} needs a --source to measure against")
        if keep_pooling and tagger is None:
            raise ConfigError("--keep-pooling needs the --tagger whose answers are pooled")
        if profile and is_profile(profile):
            require_grouping(profile, group_by)

        state, loaded = State(output), job.model(model)
        current = StreamModel(
            loaded,
            None if isinstance(model, Model) else model,
            None if tagger is None else job.tagger(tagger),
            follows_style=job.options.tokenisation is None,
            pooled_folder=state.folder / "models" if keep_pooling else None,
        )
        reading = job.read_options(loaded.tokenisation)
        checkpoints = Location.of(checkpoint or state.folder / "checkpoint")
        tables = [str(state.output), *filter(None, [history])]
        arriving: Input
        if input.startswith(SCHEME):
            arriving = Topic.of(input, reading, max_records_per_batch, job.options.kafka_properties)
            job.expect(sources.values(), delta=[*tables, str(checkpoints)], kafka=True)
        else:
            _require_apart(input, [output, checkpoint, profile, history])
            limits = max_files_per_batch, max_bytes_per_batch
            arriving = Folder(Landing(absolute(input), reading, settle_seconds, *limits))
            job.expect(sources.values(), delta=tables)

        with state.locked():
            job.run.set_tag("stream_id", state.id)
            job.run.name_after(input)
            comparer = None
            if sources:
                style, frozen = loaded.tokenisation, current.tagger
                corpora = {name: job.read(each, "source", style) for name, each in sources.items()}
                tag = None if frozen is None else partial(tagged, model=loaded, tagger=frozen)
                comparer = Comparer(corpora, min_group_tokens=min_group_tokens, tag=tag)
            written = Tables(job.spark, state)
            names = None if tagger is None else NameWatch(written, once)
            watch = DriftWatch(
                job, state, comparer, thresholds, profile, history, group_by, once, names
            )
            written.follower = watch
            started = Stream(
                written,
                current,
                checkpoint=checkpoints,
                once=once,
                interval_seconds=interval_seconds,
                max_rejected_share=job.options.max_rejected_share,
                stop=stop or threading.Event(),
            )
            started.run(arriving)
            job.use_model(current.model)
            job.summary |= {"output": os.fspath(output), **started.totals}
            watch.raise_alerts()
            started.require_available()
    return job.summary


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
