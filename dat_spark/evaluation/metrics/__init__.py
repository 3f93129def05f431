"""Scores on labelled text, and their significance."""
