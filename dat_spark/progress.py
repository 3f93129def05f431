"""How the library reports on long work: through `logging`, with figures attached for trackers."""

import logging

log = logging.getLogger("dat_spark")


def report(message: str, step: int = 0, **metrics: float) -> None:
    """Say what has just been done. A job's MLflow run records the metrics."""
    log.info(message, extra={"metrics": metrics, "step": step})
