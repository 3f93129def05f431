"""A small, fast CRF whose weights are a table."""
