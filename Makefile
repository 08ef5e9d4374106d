VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
# The first that is recent is used, since the one that comes with macOS is too old. tomllib came with Python 3.11.
PYTHON ?= python3 python3.13 python3.12 python3.11 python3.14 python
recent = $(firstword $(foreach python,$(1),$(shell $(python) -c "import tomllib" 2> /dev/null && echo $(python))))
NO_PYTHON := Python 3.11 or later is needed. Install it from python.org, or name it: make PYTHON=/path/to/python
# Only a folder that is an environment already is ever cleared.
NEW_VENV = $(or $(call recent,$(PYTHON)),$(error $(NO_PYTHON))) -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV)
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

$(VENV)/.has-uv:
	$(if $(call recent,$(BIN)/python),,$(NEW_VENV))
	$(BIN)/python -m pip install --quiet --disable-pip-version-check $(PINS) uv
	touch $@

$(VENV)/.installed: pyproject.toml | $(VENV)/.has-uv
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(VENV)/.has-uv
	$(INSTALL) --editable '.[dev]'
	touch $@ $(VENV)/.installed
