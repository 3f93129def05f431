"""The only package that imports pyspark: the session, and the distributed form of each step.

Workers read files with the same readers as one process does, so a file gives the same rows and the
same errors either way. They write Parquet themselves, since turning lists of words into JVM rows
and back would cost more than translating them. A large shared value is an artifact named by its
hash, which each worker loads once.
"""
