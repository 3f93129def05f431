"""One module for each format.

Each has `fields(head, options)`, the columns that a file gives, and `records(stream, options)`,
the outcome of each of its records. Parquet, which is read by column, has `tables` instead.
"""
