"""Trimming."""
