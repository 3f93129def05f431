"""`upkeep`"""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import pyarrow as pa
from pydantic import NonNegativeInt

from dat_spark._util.progress import report
from dat_spark.corpus.dataset import Dataset, LocalDataset
from dat_spark.divergence import store
from dat_spark.errors import ConfigError, InputError
from dat_spark.io.lease import leased
from dat_spark.io.location import Location, PathLike
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.stream.tables import State
from dat_spark.spark.writing import compact_table, is_table, vacuum_table
from dat_spark.workflows.runtime.job import Summary, running


def upkeep(
    paths: PathLike | Sequence[PathLike], *, keep_batches: NonNegativeInt = 30, **options: Any
) -> Summary:
    """Compact and vacuum the Delta tables, and compact the profiles, that scheduled jobs add to.

    Args:
        paths: A Delta table, a profile, or a folder of them, such as a stream's output.
        keep_batches: Keep this many of a profile's newest batches apart, so that trends can still
            be drawn.
        **options: The options of every job, which docs/library.md lists.

    Returns:
        The numbers of tables and profiles, and by how many files and batches they are smaller.

    Example:
        >>> upkeep(["out/crawl", "out/history"])["files_saved"]  # doctest: +SKIP
    """
    with running("upkeep", options, locals()) as job, ExitStack() as locks:
        named = [paths] if isinstance(paths, str | os.PathLike) else paths
        folders = list(dict.fromkeys(map(Location.of, named)))
        places = list(dict.fromkeys(place for folder in folders for place in _kept_in(folder)))
        tables = list(filter(is_table, places))
        if keep_batches < 0:
            raise ConfigError("--keep-batches can't be negative")
        if tables and job.options.in_process:
            raise ConfigError("Delta tables are kept by Spark, so they can't go with --in-process")
        for state in map(State, {place.parent.resolved() for place in tables}):
            if state.folder.exists():
                locks.enter_context(state.locked())
        job.expect(delta=[table.uri for table in tables])

        engine: Dataset = LocalDataset.of(pa.table({}))
        if not job.in_process:
            engine = SparkDataset.of(job.spark.range(0))
        job.summary |= {"tables": len(tables), "profiles": len(places) - len(tables)}
        job.summary |= {"files_saved": 0, "batches_merged": 0}
        for place in places:
            report(f"Compacting {place}")
            if place in tables:
                with leased(place):
                    job.summary["files_saved"] += compact_table(job.spark, place)
                    vacuum_table(job.spark, place)
            else:
                job.summary["batches_merged"] += store.compact(place, engine, keep_batches)
    return job.summary


def _kept_in(folder: Location) -> list[Location]:
    for places in ([folder], (entry.location for entry in folder.children() if entry.is_folder)):
        if found := [place for place in places if is_table(place) or store.is_profile(place)]:
            return found
    raise InputError.at(folder, None, "no Delta table or profile is here")
