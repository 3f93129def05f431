"""`--rejected` for batch jobs: list the bad records of each input, and count the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pyarrow as pa

from dat_spark.corpus.dataset import Dataset, LocalDataset, Shared, summed
from dat_spark.corpus.reading import records
from dat_spark.corpus.reading.plan import Plan
from dat_spark.errors import ConfigError
from dat_spark.workflows.output.destination import Output


@dataclass
class Rejects:
    output: Output
    max_share: float
    _audit: pa.Table = field(default_factory=records.AUDIT.empty_table)
    _awaited: list[tuple[Plan, Dataset]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.output.format not in ("jsonl", "csv", "parquet") or self.output.needs_spark:
            raise ConfigError(
                f"--rejected {self.output.path}: name a .jsonl or .csv file, or a folder"
            )
        self.output.require_kind(records.REJECTED)

    def expect(self, plan: Plan, engine: Dataset) -> None:
        """An input to account for at the next `settle`."""
        self._awaited.append((plan, engine))

    def settle(self, counted: pa.Table | None = None) -> None:
        """List the rejects, and fail if they are too many.

        `counted` is the audit of the pass that wrote the job's rows. An input that was not read in
        such a pass gets one of its own, since a job may read it twice, or only in part.
        """
        if not self._awaited:
            return
        found = [] if counted is None else [counted]
        for plan, engine in self._awaited:
            # A file may be in several inputs, as the source and as the target, and counts once.
            covered = {
                file for table in (self._audit, *found) for file in table["file"].to_pylist()
            }
            if pieces := [n for n, p in enumerate(plan.pieces) if p.file.path not in covered]:
                tasks = engine.distribute(pa.table({"piece": pieces}), 4 * engine.parallelism)
                step = partial(_audit_pieces, tasks.share(plan))
                found.append(tasks.map(step, records.AUDIT).collect())
        self._audit, self._awaited = pa.concat_tables([self._audit, *found]), []
        self.output.write(LocalDataset.of(records.rejected_rows(self._audit)))
        self.output = replace(self.output, overwrite=True)  # A later input extends the list.
        counts = records.record_counts(self._audit)
        records.require_few_rejects(counts, self.max_share, str(self.output.path))

    def list_documents(self, causes: Mapping[str, str]) -> None:
        """Add the documents that the frozen model always failed on, each with its id as `file`."""
        rows = [
            {"file": document, "reason": f"the tagger failed with {cause}"}
            for document, cause in sorted(causes.items())
        ]
        if rows:
            tables = (
                records.rejected_rows(self._audit),
                pa.Table.from_pylist(rows, records.REJECTED),
            )
            self.output.write(LocalDataset.of(pa.concat_tables(tables)))

    def summary(self) -> dict[str, Any]:
        # Several tasks may each read a part of one file.
        files = summed(self._audit.drop_columns("rejects"), "file").sort_by("file")
        return records.record_counts(self._audit) | {"files": files.to_pylist()}


def _audit_pieces(shared: Shared[Plan], batch: pa.Table) -> pa.Table:
    plan = shared()
    pieces = (plan.pieces[number] for number in batch["piece"].to_pylist())
    return pa.concat_tables(records.audit_row(p.file.path, plan.tally(p)) for p in pieces)
