"""Check a stream's student against the full system, on a sample of each batch."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from dat_spark._util.arrays import Ints
from dat_spark.adaptation.prediction.chunks import map_chunks, sample_of
from dat_spark.adaptation.prediction.preparing import prepared
from dat_spark.adaptation.rescorers.student.checking import (
    AGREEMENT_COUNTS,
    agreement_counts,
    agreement_of,
    has_student,
    without_student,
)
from dat_spark.corpus.text.documents import needed_columns
from dat_spark.spark.dataset import SparkDataset
from dat_spark.spark.stream.state import Pending
from dat_spark.workflows.runtime.stream_alerts import Alerts
from dat_spark.workflows.runtime.stream_model import StreamModel

# The agreement is that of the latest sampled sentences, so that small batches add up.
_JUDGED_SENTENCES, _MOST_SENTENCES, _SAMPLED_SHARE = 500, 2_000, 0.02
# By chance, about one batch in a hundred falls so many standard errors short.
_STANDARD_ERRORS = 2.33


@dataclass
class BudgetWatch:
    current: StreamModel
    alerts: Alerts
    min_agreement: float | None
    _counts: Ints = field(default_factory=lambda: np.empty((0, 3), np.int64))

    def __call__(self, batch: Pending, sentences: SparkDataset) -> None:
        if self.current.tagger is None or not has_student(self.current.model):
            return
        size = max(_SAMPLED_SHARE * batch.sentences, _JUDGED_SENTENCES - len(self._counts), 1)
        counts = self._sampled(sentences, int(min(size, _MOST_SENTENCES)))
        self._counts = np.vstack([self._counts, counts])[-max(len(counts), _JUDGED_SENTENCES) :]
        agreement, error = agreement_of(self._counts)
        self.alerts.job.summary["agreement"] = round(agreement, 1)
        self.alerts.job.run.log_metrics({"batch_agreement": agreement}, batch.number)
        if self.min_agreement and agreement + _STANDARD_ERRORS * error < self.min_agreement:
            alert = (
                f"the agreement with the full system is {agreement:.1f}, below "
                f"{self.min_agreement:g}; learn the model again on this text"
            )
            self.alerts.add(f"batch-{batch.number:06}-agreement", batch.number, [alert])

    def _sampled(self, sentences: SparkDataset, size: int) -> Ints:
        assert self.current.tagger is not None
        if "untagged" in sentences.schema.names:
            sentences = SparkDataset.of(sentences.frame.where("untagged IS NULL"))
        language = {"language"} & {*sentences.schema.names}
        rows = sentences.select(*needed_columns(sentences.schema), *language)
        tagger, (model,) = prepared(self.current.tagger, [self.current.model])
        models = rows.share((model, without_student(model)))
        step = partial(agreement_counts, models, rows.share(tagger))
        counts = map_chunks(rows, sample_of(rows, size)[0], step, AGREEMENT_COUNTS).collect()
        return np.column_stack([column.to_numpy() for column in counts.columns])
