"""Frozen models behind one protocol, and an adapter for each library.

To add an adapter:

1. Subclass `Adapter`, with a `prefix`, `load` and `__call__`. Declare its `identity`, `labels`,
   `output` and `requirements`, and `save_copy` if it can be logged. Override `answers` if the model
   has probabilities, and `reads_text` and `text_answers` if it has its own tokeniser. Override
   `fingerprint` if more than its weights decide its answers.
2. Add it to `ADAPTERS` in specs.py, and its library as an extra in pyproject.toml.
3. Add it to tests/frozen/test_contract.py, which holds it to its library's own answers.
"""
