"""The floor for any Python job on Spark: rows go through `mapInArrow` unchanged, and are written.

python benchmarks/pass_through.py parquet|text INPUT OUTPUT
"""

import sys

from dat_spark.spark.session import start_session

format, source, output = sys.argv[1:]
rows = start_session("pass-through").read.format(format).load(source)
rows.mapInArrow(lambda batches: batches, rows.schema).write.mode("overwrite").parquet(output)
