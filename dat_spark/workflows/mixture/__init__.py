"""The jobs of `dat-spark mixture`."""
