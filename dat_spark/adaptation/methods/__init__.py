"""The registry of methods. Each is a folder here that declares a `METHOD`."""

from importlib import import_module

from dat_spark.adaptation.method import Method

_FOLDERS = ["pooled", "paper", "repair", "repair_pooled", "none"]

_DECLARED: list[Method] = [import_module(f"{__name__}.{name}").METHOD for name in _FOLDERS]
METHODS = {method.name: method for method in _DECLARED}
METHOD_OF_REWRITER = {key: method for method in _DECLARED for key in method.rewriters}
