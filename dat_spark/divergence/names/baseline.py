"""Choose the baseline of a target's names, and compare them with it."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from dat_spark.corpus.dataset import Dataset
from dat_spark.divergence import store
from dat_spark.divergence.names.comparison import (
    BASELINE_BATCHES,
    TREND_BATCHES,
    Names,
    compare_names,
)
from dat_spark.divergence.names.counting import count_names, in_period
from dat_spark.divergence.names.mentions import tagged_rows
from dat_spark.divergence.privacy import with_readable_names
from dat_spark.io.location import PathLike

# The period of the sources' names, which comes before those of a target's batches.
_SOURCES = -1


class ComparedNames(NamedTuple):
    # What a reader calls the baseline.
    baseline: str
    names: Names
    # The target's tagged text, unless only its profile is at hand.
    tagged: Dataset | None
    # The periods that a trend shows.
    trend: Sequence[int]


def compare_with_baseline(
    target: str,
    texts: Mapping[str, Dataset],
    sources: Mapping[str, Dataset],
    profile: PathLike | None,
    batch_ids: Mapping[str, str],
) -> ComparedNames | None:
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
    return ComparedNames(against, names, text, periods[-TREND_BATCHES:])
