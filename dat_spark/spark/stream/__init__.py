"""A landing folder or a Kafka topic into Delta, exactly once.

The output itself records what has been taken in, and each batch is checked against that record.
Spark's checkpoint only saves work, so neither its loss nor a retried batch can repeat a row.
"""
