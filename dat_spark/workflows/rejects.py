"""`--rejected` for batch jobs: list the bad records of each input, and count the rest."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pyarrow as pa

from dat_spark.corpus import audit
from dat_spark.corpus.dataset import Dataset, LocalDataset, Shared
from dat_spark.corpus.reading import Plan
from dat_spark.errors import ConfigError
from dat_spark.workflows.output import Output


@dataclass
class Rejects:
    output: Output
    max_share: float
    _audit: pa.Table = field(default_factory=audit.AUDIT.empty_table)

    def __post_init__(self) -> None:
        if self.output.format not in ("jsonl", "parquet"):
            raise ConfigError(f"--rejected {self.output.path}: name a .jsonl file or a folder")

    def add(self, plan: Plan, engine: Dataset) -> None:
        """A pass of its own, since a job may read its input twice, or only in part."""
        numbers = pa.table({"piece": range(len(plan.pieces))})
        tasks = engine.distribute(numbers, 4 * engine.parallelism)
        found = tasks.map(partial(_audit_pieces, tasks.share(plan)), audit.AUDIT).collect()
        self._audit = pa.concat_tables([self._audit, found])
        self.output.write(LocalDataset.of(audit.rejected_rows(self._audit)))
        self.output = replace(self.output, overwrite=True)  # A later input extends the list.
        counts = audit.record_counts(self._audit)
        audit.require_few_rejects(counts, self.max_share, str(self.output.path))

    def summary(self) -> dict[str, Any]:
        files = self._audit.drop_columns("rejects").to_pylist()
        return audit.record_counts(self._audit) | {"files": files}


def _audit_pieces(shared: Shared[Plan], batch: pa.Table) -> pa.Table:
    plan = shared()
    pieces = (plan.pieces[number] for number in batch["piece"].to_pylist())
    return pa.concat_tables(audit.audit_row(p.file.path, plan.tally(p)) for p in pieces)
