PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Set CONSTRAINTS=.ci/constraints.txt to get the versions that CI uses.
PINS := $(if $(CONSTRAINTS),--constraint $(CONSTRAINTS))
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode $(PINS)

.PHONY: report test test-slow lint benchmarks

report: $(VENV)/.installed
	$(BIN)/glmmbench run-all

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile -m "not slow"

test-slow: $(VENV)/.installed-dev
	$(BIN)/pytest -q -m slow

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmarks: $(VENV)/.installed-dev
	$(BIN)/pytest -q tests/benchmarks $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check $(PINS) uv

$(VENV)/.installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[dev]'
	touch $@ $(VENV)/.installed
