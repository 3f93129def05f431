"""Scores of a frozen model, their significance, and rankings."""
