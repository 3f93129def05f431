"""Count the names in the tagged corpora of `divergence`, and choose each target's baseline."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import takewhile

from dat_spark.corpus.dataset import Dataset
from dat_spark.divergence import store
from dat_spark.divergence.names.comparison import BASELINE_BATCHES, TREND_BATCHES, compare_names
from dat_spark.divergence.names.counting import count_names, in_period
from dat_spark.divergence.names.mentions import tagged_rows
from dat_spark.reports.names import NameSection

# The period of the sources, which comes before those of a target's batches.
_SOURCES = -1


class TargetNames:
    """The baseline is the tagged sources, or failing those the latest batches of a profile."""

    def __init__(
        self, sources: Mapping[str, Dataset], targets: Mapping[str, Dataset], caches: ExitStack
    ) -> None:
        self._engine, self._caches = next(iter(sources.values())), caches
        self._targets = _tagged(targets)
        self._sources = {name: count_names(rows) for name, rows in _tagged(sources).items()}
        self._counts = {name: count_names(rows) for name, rows in self._targets.items()}
        self._cached = dict[int, Dataset]()

    def counts_of(self, target: str) -> Dataset | None:
        return self._kept(self._counts[target]) if target in self._counts else None

    def section(self, target: str, profile: str | None, batch_id: str | None) -> NameSection | None:
        """With a profile and no `batch_id`, the target is all that the profile holds."""
        counts = None if profile and not batch_id else self.counts_of(target)
        batches = store.batches(profile) if profile else []
        earlier = takewhile(lambda batch: batch_id not in (batch.id, *batch.members), batches)
        stored = [batch for batch in earlier if batch.has_names]
        if counts is None and (batch_id or not stored):
            return None
        if counts is None:
            now = periods = range(len(stored))
        else:  # The target is the last period, after the stored batches that its trend shows.
            stored = stored[1 - TREND_BATCHES :]
            periods = range(len(stored) + 1)
            now = periods[-1:]
        parts = [store.load_names(stored, self._engine)] if stored else []
        parts += [] if counts is None else [in_period(counts, now[0])]
        parts += [in_period(self._kept(rows), _SOURCES) for rows in self._sources.values()]
        before: Sequence[int] = [_SOURCES] if self._sources else periods[: now[0]]
        names = compare_names(parts[0].union(parts[1:]), now, before[-BASELINE_BATCHES:])
        baseline = ", ".join(self._sources) or "its profile's latest batches"
        text = self._targets.get(target)
        return NameSection.of(target, baseline, names, text, periods[-TREND_BATCHES:])

    def _kept(self, counts: Dataset) -> Dataset:
        """A corpus is counted once, and only if its counts are wanted."""
        if id(counts) not in self._cached:
            self._cached[id(counts)] = self._caches.enter_context(counts.cached())
        return self._cached[id(counts)]


def _tagged(corpora: Mapping[str, Dataset]) -> dict[str, Dataset]:
    return {name: rows for name, corpus in corpora.items() if (rows := tagged_rows(corpus))}
