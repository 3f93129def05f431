"""Frozen models behind one protocol, and an adapter for each library."""
