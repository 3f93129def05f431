"""A Python function, as `module:function` or `file.py:function`."""

import sys
from dataclasses import dataclass, field
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from dat_spark.errors import ModelError
from dat_spark.frozen.adapter import Adapter


@dataclass(frozen=True)
class Function(Adapter):
    # The working folder of the command, which neither a script nor a worker searches by itself.
    folder: Path = field(default_factory=Path.cwd)

    def load(self) -> Any:
        module, _, name = self.name.rpartition(":")
        folder = self.folder
        if module.endswith(".py"):
            file = folder / Path(module).expanduser()
            folder, module = file.parent, file.stem
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
        function = reduce(getattr, name.split("."), import_module(module))
        if not callable(function):
            raise ModelError(
                f"the tagger {self.name} is a {type(function).__name__}, not a function"
            )
        return function

    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        labels: list[list[str]] = self.model(sentences)
        return labels
