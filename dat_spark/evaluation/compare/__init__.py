"""Rank models, with gold labels or without."""
