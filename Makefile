PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv --quiet
# Nothing is compiled at install, so Python must be free to keep what it compiles on import.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(UV) pip install --python $(BIN)/python

# For test-versions. `TESTS=` runs the whole suite on each.
SPARKS ?= 3.5 4.0 4.1 4.2
TESTS ?= -m versions
VENVS ?= .venv/spark

.PHONY: install install-dev demo lint test test-slow test-versions test-oldest lock
.PRECIOUS: $(VENVS)/%/installed

install: .venv/installed
install-dev: .venv/installed-dev

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

# Without a compiler for kenlm, or micromamba for spaCy's pipeline, their tests are skipped.
.venv/installed-dev: pyproject.toml requirements/lock.txt | $(BIN)/uv
	$(INSTALL) --constraint requirements/lock.txt --editable '.[dev]' $(if $(shell command -v c++),kenlm)
ifneq ($(shell command -v micromamba),)
	micromamba create --quiet --yes --no-deps --prefix $(CURDIR)/.venv/spacy \
		--override-channels --channel conda-forge spacy-model-en_core_web_sm
	find .venv/spacy -maxdepth 4 -name 'en_core_web_sm*' -prune \
		-exec cp -R {} .venv/lib/python*/site-packages \;
endif
	touch $@ .venv/installed

$(VENVS)/%/installed: pyproject.toml requirements/spark-%.txt | $(BIN)/uv
	$(UV) venv --allow-existing --python $(BIN)/python $(@D)
	$(UV) pip install --python $(@D)/bin/python --constraint requirements/spark-$*.txt --editable '.[test]'
	touch $@

# The demo downloads a pretrained model. If this extra can't be installed, it runs without one.
demo: install
	-$(INSTALL) --editable '.[transformers]'
	$(BIN)/dat-spark demo --keep demo --overwrite

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest -n 2 --dist loadgroup

# Fault tests against a Spark cluster, Kafka and S3, and tests that download models.
test-slow: install-dev
	$(BIN)/pytest -m slow

test-versions: $(SPARKS:%=$(VENVS)/%/installed)
	set -e; for spark in $(SPARKS); do \
		echo "Spark $$spark"; PATH="$(abspath $(VENVS))/$$spark/bin:$$PATH" pytest $(TESTS); \
	done

# The demo and a stream, on the oldest supported set.
test-oldest: $(VENVS)/3.5/installed
	cd "$$(mktemp -d)" && $(abspath $(<D))/bin/dat-spark demo --master 'local[2]'
	$(<D)/bin/pytest -m versions tests/spark/stream

lock: | $(BIN)/uv
	$(UV) pip compile pyproject.toml --extra dev --universal --python-version 3.11 --upgrade \
		--no-annotate --custom-compile-command 'make lock' --output-file requirements/lock.txt
