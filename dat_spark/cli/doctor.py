"""`dat-spark doctor`"""

import os
import re
import tempfile
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from dat_spark.cli.command import Summary, job_command
from dat_spark.errors import DatSparkError, SetupError

if TYPE_CHECKING:
    from dat_spark.cli.job import CommandJob


@job_command
def doctor(
    job: "CommandJob",
    output: Annotated[
        list[str] | None,
        typer.Option(metavar="DIR", help="Must be writable. Repeats.", show_default="."),
    ] = None,
) -> Summary:
    """Check Java, versions, jars, the master, MLflow and write access."""
    from dat_spark.cli.terminal import say
    from dat_spark.spark.health import check_delta, check_executors
    from dat_spark.spark.java import require_java

    found: dict[str, str] = {}
    failed = []

    def passes(name: str, check: Callable[[], str]) -> bool:
        try:
            found[name] = check()
        except DatSparkError as error:
            found[name] = str(error)
            failed.append(name)
        say(f"{'FAILED' if name in failed else 'ok    '} {name}: {found[name]}")
        return name not in failed

    is_tracked, job.is_tracked = job.is_tracked, False
    job.expect(delta=True)
    passes("versions", _check_versions)
    for folder in output or ["."]:
        passes(f"write access to {folder}", partial(_check_writing, folder))
    if is_tracked:
        passes("MLflow", _check_mlflow)
    is_remote = (job.flags.master or "").startswith("sc://")
    has_java = is_remote or passes("Java", lambda: f"version {require_java()}")
    if has_java and not job.in_process and passes("master", lambda: check_executors(job.spark)):
        passes("Delta jars", lambda: check_delta(job.spark))
    if failed:
        raise SetupError("; ".join(f"{name}: {found[name]}" for name in failed))
    return {"checks": found}


def _check_versions() -> str:
    from importlib.metadata import PackageNotFoundError, requires, version

    try:
        lines = [line for line in requires("dat-spark") or [] if "extra" not in line]
        pins = dict(re.findall(r"^([\w-]+)(?:\[\w+\])?==([\w.]+)$", "\n".join(lines), re.MULTILINE))
        wrong = [f"{name}=={pin}" for name, pin in pins.items() if version(name) != pin]
    except PackageNotFoundError as error:
        raise SetupError(f"{error.name} is not installed; run `make install`") from error
    if wrong:
        raise SetupError(f"other versions are installed; run `pip install {' '.join(wrong)}`")
    return ", ".join(f"{name} {pin}" for name, pin in pins.items())


def _check_writing(folder: str) -> str:
    from dat_spark.io.atomic import local_path

    place = local_path(folder)
    nearest = next(path for path in (place, *place.parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        cause = f"{nearest}: {error.strerror}; choose another folder, or mend its permissions"
        raise SetupError(cause) from error
    return "yes"


def _check_mlflow() -> str:
    from dat_spark.tracking.client import LOCAL_STORE, connect

    store = os.environ.get("MLFLOW_TRACKING_URI", LOCAL_STORE)
    try:
        connect().search_experiments(max_results=1)
    except Exception as error:
        cause = str(error).partition("\n")[0][:150]
        raise SetupError(
            f"{store} fails ({cause}); start it, or mend MLFLOW_TRACKING_URI"
        ) from error
    return store
