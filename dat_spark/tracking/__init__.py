"""The only package that imports mlflow, and only when a job first needs it."""
