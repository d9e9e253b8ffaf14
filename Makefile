PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint docs

run: .venv/.run
	$(BIN)/python examples/digits/predict.py

test: .venv/.test
	$(BIN)/python -m pytest -q --numprocesses=auto --maxprocesses=4

docs: .venv/.test
	$(BIN)/python -m tests.dialects.op_page

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "pirlite needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/.run: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/.test .venv/.lint: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
