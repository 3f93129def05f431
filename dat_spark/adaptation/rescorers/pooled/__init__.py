"""Answers pooled over the target."""
