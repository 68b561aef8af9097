PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-model test-cluster test-platforms test-dagster

demo: .venv/has-package
	$(BIN)/extraction-pipeline demo

test: .venv/has-dev
	scripts/get-chromium
	$(BIN)/pytest -n 2

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Downloads a 3.4 GB model the first time, and takes some minutes.
test-model: .venv/has-dev
	scripts/with-local-model $(BIN)/pytest -m model

test-cluster: .venv/has-dev
	scripts/get-cluster-servers
	$(BIN)/pytest -m cluster

test-platforms: .venv/has-dev
	PYTHON=$(BIN)/python scripts/get-platforms
	$(BIN)/pytest -m platforms -n 2 --dist loadfile extraction_pipeline_tests/platforms

test-dagster:
	PYTHON=$(PYTHON) scripts/test-dagster

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/has-package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/has-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/has-package
