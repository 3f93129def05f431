"""The only package that imports pyspark: the session, and the distributed form of each step."""
