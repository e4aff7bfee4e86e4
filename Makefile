# Choose another interpreter with `make PYTHON=...`.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint docs notebooks

demo: .venv/.core
	$(BIN)/ordmix demo

test: .venv/.test
	$(BIN)/python -m pytest --numprocesses 2

lint: .venv/.test .venv/.lint .venv/.notebooks
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

# Runs every notebook and keeps its outputs. `make notebooks KEEP=` only checks that they run.
KEEP ?= --inplace
notebooks: .venv/.notebooks
	ORDMIX_QUIET=1 PATH="$(CURDIR)/$(BIN):$$PATH" \
		jupyter-execute $(KEEP) notebooks/*.ipynb

$(BIN)/python:
	@command -v $(PYTHON) >/dev/null || { echo "ordmix needs $(PYTHON) on the PATH."; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) . && touch $@

.venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]" && touch $@
