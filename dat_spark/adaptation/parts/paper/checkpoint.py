"""The expected counts of the last finished EM iteration, from which a killed run resumes."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from dat_spark._util.arrays import Floats
from dat_spark.errors import ModelError
from dat_spark.io.stored import Format

FORMAT = Format("EM checkpoint", 1)


class Iteration(NamedTuple):
    counts: Floats
    # Of this iteration and of each before it.
    log_likelihoods: list[float]


@dataclass(frozen=True)
class Checkpoint:
    """Only a run with the same `fingerprint` of its snippets takes up the counts."""

    folder: Path
    fingerprint: str

    def save(self, iteration: Iteration) -> None:
        number = len(iteration.log_likelihoods)
        details = {"fingerprint": self.fingerprint, "log_likelihoods": iteration.log_likelihoods}
        tables = {"expected_counts": pa.table({"count": iteration.counts})}
        FORMAT.save(self._path(number), details, tables, overwrite=True)
        shutil.rmtree(self._path(number - 1), ignore_errors=True)

    def latest(self, at_most: int) -> Iteration | None:
        for number in range(at_most, 0, -1):
            with suppress(ModelError):  # What is missing or damaged is computed again.
                stored = FORMAT.load(self._path(number))
                if stored.details["fingerprint"] == self.fingerprint:
                    counts = stored.tables["expected_counts"]["count"].to_numpy()
                    return Iteration(counts, stored.details["log_likelihoods"])
        return None

    def _path(self, number: int) -> Path:
        return self.folder / f"iteration-{number}"
