"""Undo how text was written: its escapes, its clutter, its broken words and its case."""
