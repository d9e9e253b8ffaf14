PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-quick test-lowest lint docs site

run: .venv/.run
	$(BIN)/python examples/digits/predict.py

test: .venv/.test .venv/.ocr-tools
	$(BIN)/python -m pytest -q --numprocesses=auto --maxprocesses=4

# The IR, the builder, the passes and the public API, in under a minute.
test-quick: .venv/.test
	$(BIN)/python -m pytest -q --numprocesses=auto --maxprocesses=4 \
		tests/ir tests/builder tests/passes tests/test_package.py

# Most of the tests, on the lowest version that pyproject.toml allows of each dependency.
test-lowest: .venv-lowest/.test
	.venv-lowest/bin/python -m pytest -q --numprocesses=auto --maxprocesses=4 -k "not paddle" \
		--ignore=tests/oracle --ignore=tests/testing --ignore=tests/debug --ignore=tests/test_tutorial.py \
		--ignore=tests/integrations

# Writes the generated pages, and then the site.
docs: .venv/.test
	$(BIN)/python -m tests.dialects.op_page
	$(BIN)/python -m tests.public_surface
	$(MAKE) site

# The manual as a searchable site, in site/. A broken link fails it.
site: .venv/.docs
	$(BIN)/zensical build --strict --clean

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

.venv/.test .venv/.lint .venv/.docs: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@

# They have a folder of their own, since PaddleX would hold all the other tests to an older NumPy.
.venv/.ocr-tools: tests/integrations/requirements.txt | $(BIN)/python
	rm -rf .venv/ocr-tools
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-warn-conflicts \
		--target .venv/ocr-tools --requirement $<
	touch $@

.venv-lowest/.test: pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	$(PYTHON) tests/lowest_versions.py > .venv-lowest/constraints.txt
	.venv-lowest/bin/python -m pip install --quiet --disable-pip-version-check \
		--constraint .venv-lowest/constraints.txt --editable '.[test]'
	touch $@
