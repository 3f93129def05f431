"""What a model stores of the text that it has learned from."""

from dat_spark._util.arrays import hash_strings
from dat_spark.adaptation.storage import taken_apart


def tables_of(model):
    return taken_apart(model)[1]


def has_key(table, word):
    """Whether a table has a row under this word's hash."""
    return int(hash_strings([word])[0]) in table["key"].to_pylist()
