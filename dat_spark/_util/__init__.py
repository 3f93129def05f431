"""Helpers that every layer uses. None of them is public."""
