"""The sentence table, its readers and writers, and the tokeniser."""
