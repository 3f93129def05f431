"""The entry through which MLflow opens a logged model, whichever release logged it.

Logged models name this module and its `_load_pyfunc`, so neither may ever be renamed. A model
holds a copy of the package, for where it is not installed. But once `dat_spark` is imported, Python
goes on using that, and so this release must be able to serve the files of every other.
"""

from pathlib import Path
from typing import Any

# Releases 1 to 3 logged a script for MLflow to run, which opens with this.
_OLD_SCRIPT = b'"""The code of a logged model, which MLflow runs in place of unpickling one."""'


def _load_pyfunc(path: str) -> Any:
    # This module is imported whenever MLflow is, so it must stay quick to import.
    from dat_spark.tracking.served import ServedModel

    return ServedModel(Path(path))


def open_old_models_too(script_loader: Any) -> None:
    """Make MLflow's loader of scripts pass the models of releases 1 to 3 to our own.

    Their script imports modules of its own release, which this one lacks, so it is not run.
    `dat_spark/__init__.py` has this called as soon as MLflow is imported.
    """
    run_script = script_loader._load_pyfunc

    def load(path: str, *configuration: Any) -> Any:
        script = Path(path, "served.py")
        is_ours = script.is_file() and script.read_bytes().startswith(_OLD_SCRIPT)
        return _load_pyfunc(path) if is_ours else run_script(path, *configuration)

    script_loader._load_pyfunc = load
