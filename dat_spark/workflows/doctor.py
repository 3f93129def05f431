"""`doctor`"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from uuid import uuid4

from dat_spark._util.progress import report
from dat_spark.errors import DatSparkError, OutputError, SetupError
from dat_spark.io.atomic import require_free
from dat_spark.io.location import Location, PathLike
from dat_spark.spark.health import check_cluster, check_delta, check_packages
from dat_spark.spark.session import require_java
from dat_spark.tracking.client import cause_of, connect, impatient, store_name
from dat_spark.workflows.runtime.corpora import paths_of
from dat_spark.workflows.runtime.job import running


def doctor(outputs: PathLike | Sequence[PathLike] = (".",), **options: Any) -> dict[str, str]:
    """Check the packages, write access, MLflow, Java, the cluster and the Delta jars.

    Args:
        outputs: Check that this folder, on any store, can be written to.
        **options: The options of every job. MLflow is checked with `tracking=True`.

    Returns:
        What each check found. If any fails, a `SetupError` gives each fault and its remedy.

    Example:
        >>> doctor(["s3://bucket/out"], master="spark://head:7077")  # doctest: +SKIP
    """
    found: dict[str, str] = {}
    failed = []

    def passes(name: str, check: Callable[[], str]) -> bool:
        try:
            found[name] = check()
        except DatSparkError as error:
            found[name] = error.message
            failed.append(name)
        report(f"{'FAILED' if name in failed else 'ok    '} {name}: {found[name]}")
        return name not in failed

    with running("doctor", options, {"outputs": outputs}) as job:
        checks_mlflow, job.is_tracked = job.is_tracked, False
        job.expect(delta=True)
        passes("versions", check_packages)
        for folder in paths_of(outputs):
            passes(f"write access to {folder}", partial(_check_writing, folder))
        if checks_mlflow:
            passes("MLflow", _check_mlflow)
        is_remote = (job.options.master or "").startswith("sc://")
        has_java = is_remote or passes("Java", lambda: f"version {require_java()}")
        if has_java and not job.in_process and passes("master", lambda: check_cluster(job.spark)):
            passes("Delta jars", lambda: check_delta(job.spark))
        if failed:
            raise SetupError("; ".join(f"{name}: {found[name]}" for name in failed))
        job.summary["checks"] = found
    return found


def _check_writing(folder: PathLike) -> str:
    try:
        require_free(Location.of(folder) / uuid4().hex, overwrite=False)
    except OutputError as error:
        cause = getattr(error.__cause__, "strerror", None) or error.__cause__ or error
        raise SetupError(f"{cause}; choose another folder, or mend its permissions") from error
    return "yes"


def _check_mlflow() -> str:
    try:
        with impatient():
            connect().search_experiments(max_results=1)
    except Exception as error:
        raise SetupError(
            f"{store_name()} fails ({cause_of(error)}); start it, or mend MLFLOW_TRACKING_URI"
        ) from error
    return store_name()
