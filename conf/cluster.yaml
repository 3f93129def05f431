# A standalone cluster. Give the master as --master spark://HOST:7077, here, or to spark-submit.
# Inputs and outputs must be on an object store or in folders that every machine mounts.
json: true

translate:
  output_format: delta

spark:
  # The work is in the Python workers, outside this heap.
  spark.executor.memory: 1g
  # The default of 200 is slow on a few cores: use two to four times the cluster's.
  spark.sql.shuffle.partitions: 8
  spark.databricks.delta.snapshotPartitions: 2
