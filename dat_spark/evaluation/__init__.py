"""Run frozen models, and score them before and after translation."""
