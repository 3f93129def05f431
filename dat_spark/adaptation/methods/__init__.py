"""The registry of methods. Each is a folder here that declares a `METHOD`.

To add one:

1. Make a folder whose `__init__.py` declares a settings class and a `Method`, and imports nothing
   heavy. The settings become flags, keywords and Spark ML params.
2. Write the learner, from a `LearningInputs` to a `Learned`. It returns a table named `table` and
   a language model's tables. Store every constant that affects an answer in a table too, as
   `StoredConstants` does, so that tuning it later changes no saved model.
3. Write a `Rewriter`. Override `views` for more than one view, or to split and join tokens.
4. Add the folder's name to `_FOLDERS`. tests/adaptation/methods/test_contract.py then tests it.

tests/adaptation/toys/hyphens/ is a whole example.
"""

from importlib import import_module

from dat_spark.adaptation.method import Method

_FOLDERS = ["pooled", "paper", "repair", "repair_pooled", "none"]

_DECLARED: list[Method] = [import_module(f"{__name__}.{name}").METHOD for name in _FOLDERS]
METHODS = {method.name: method for method in _DECLARED}
METHOD_OF_REWRITER = {key: method for method in _DECLARED for key in method.rewriters}
