"""A Python function, as `module:function` or `file.py:function`."""

import hashlib
import sys
from dataclasses import dataclass, field
from functools import reduce
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from dat_spark.errors import ModelError
from dat_spark.frozen.adapter import Adapter
from dat_spark.frozen.calling import answering
from dat_spark.frozen.protocol import Answer


@dataclass(frozen=True)
class Function(Adapter):
    # The working folder of the command, which neither a script nor a worker searches by itself.
    folder: Path = field(default_factory=Path.cwd)

    def load(self) -> Any:
        where, _, name = self.name.rpartition(":")
        if where.endswith(".py"):
            module = _module_in((self.folder / Path(where).expanduser()).resolve())
        else:
            _search(self.folder)
            module = import_module(where)
        function = reduce(getattr, name.split("."), module)
        if not callable(function):
            raise ModelError(
                f"the tagger {self.name} is a {type(function).__name__}, not a function"
            )
        return function

    def __call__(self, sentences: list[list[str]]) -> list[list[str]]:
        labels: list[list[str]] = self.model(sentences)
        return labels

    def answers(self, sentences: list[list[str]]) -> list[Answer]:
        return answering(self.model)(sentences)


def _module_in(file: Path) -> ModuleType:
    """Under a name made from its path, since its own may be that of any other module."""
    name = f"_dat_spark_tagger_{hashlib.sha256(bytes(file)).hexdigest()[:16]}"
    spec = spec_from_file_location(name, file)
    assert spec is not None
    assert spec.loader is not None
    sys.modules[name] = module = module_from_spec(spec)
    # It may import the files beside it.
    _search(file.parent)
    spec.loader.exec_module(module)
    return module


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
