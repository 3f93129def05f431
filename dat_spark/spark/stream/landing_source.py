"""A Structured Streaming source of a landing folder's ready files.

Spark's own file source looks at a file once, perhaps half written, and never again.
"""

import json
import pickle
import sys
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.datasource import DataSource, DataSourceStreamReader, InputPartition
from pyspark.sql.streaming.datasource import ReadLimit, SupportsTriggerAvailableNow
from pyspark.sql.types import StructType

from dat_spark.corpus.files import File
from dat_spark.spark.failures import errors_sent
from dat_spark.spark.shipping import ship_package
from dat_spark.spark.stream.landing import Landing

# An offset lists its batch's files, so a batch can be run again without a look at the folder.
Offset = dict[str, Any]


def arriving_files(spark: SparkSession, landing: Landing) -> DataFrame:
    home, reader = str(Path(__file__).parents[3]), pickle.dumps(_Reader(landing))

    class LandingSource(DataSource):
        def schema(self) -> str:
            return "path string, size long, modified_ns long"

        def streamReader(self, schema: StructType) -> DataSourceStreamReader:  # noqa: N802
            # Spark runs this beside the driver, in a Python that gets no artifacts.
            sys.path.append(home)
            unpickled: DataSourceStreamReader = pickle.loads(reader)
            return unpickled

    ship_package(spark)
    spark.dataSource.register(LandingSource)
    return spark.readStream.format(LandingSource.name()).load()


class _Reader(DataSourceStreamReader, SupportsTriggerAvailableNow):
    def __init__(self, landing: Landing) -> None:
        self._landing = landing
        self._run = uuid.uuid4().hex
        self._fixed: list[File] | None = None

    def initialOffset(self) -> Offset:  # noqa: N802
        return {"run": "", "files": "[]"}

    def prepareForTriggerAvailableNow(self) -> None:  # noqa: N802
        with errors_sent():
            self._fixed = self._landing.ready_after_settling()

    def latestOffset(self, start: Offset, limit: ReadLimit) -> Offset:  # noqa: N802
        if start["run"] == self._run:  # Of earlier runs, only the ledger is believed.
            self._landing.mark_taken(File(*entry) for entry in json.loads(start["files"]))
        with errors_sent():
            ready = self._landing.ready() if self._fixed is None else self._fixed
        batch = [
            (file.path, file.size, file.modified_ns) for file in self._landing.next_batch(ready)
        ]
        return {"run": self._run, "files": json.dumps(batch)} if batch else start

    def partitions(self, start: Offset, end: Offset) -> Sequence[InputPartition]:
        return [InputPartition([] if start == end else json.loads(end["files"]))]

    def read(self, partition: InputPartition) -> Iterator[tuple[Any, ...]]:
        return map(tuple, partition.value)
