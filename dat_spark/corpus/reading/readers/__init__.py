"""One module for each format.

Each has `layout(head, options)`, the columns that a file gives, and `records(stream, options)`, the
outcome of each of its records. Parquet, which is read by column, has `tables` instead. A format
whose files may be split between lines also has `has_lines` and `line_records`.

A new format also needs its name in `FormatName` of corpus/options.py, its endings in formats.py, a
sample in tests/corpus/samples.py, and its faults in tests/corpus/reading/test_accounting.py.
"""
