"""The readers of the formats.

A reader is a generator of the outcome of each of a stream's records. It only parses: `checking.py`
judges the records of all formats alike. Unless all files of a format have the same columns, its
reader first yields the file's `FileLayout`.

A new format needs its name in `FormatName` of corpus/options.py, its reader and its
endings in formats.py, a sample in tests/corpus/samples.py, and its faults in
tests/corpus/reading/test_accounting.py.
"""
