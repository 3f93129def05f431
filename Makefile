PYTHON ?= python3
BIN := .venv/bin
# Without bytecode, every Spark worker that can't write any compiles its imports anew.
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python

.PHONY: install demo test test-slow lint

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(INSTALL) --editable .
	touch $@

# kenlm comes as source, so without a compiler the few tests that check against it are skipped.
.venv/installed-dev: .venv/installed
	$(INSTALL) --editable '.[dev]' $(if $(shell command -v c++),kenlm)
	touch $@

demo: install
	$(BIN)/dat-spark demo

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest

# Fault tests against a Spark cluster, Kafka and S3, and tests that download models.
test-slow: .venv/installed-dev
	$(BIN)/pytest -m slow
