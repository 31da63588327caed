PYTHON ?= python3
BIN := .venv/bin
# Tests on public data skip without it; docs/benchmarks.md says what the folder holds.
export AGENTLAB_DATA ?= $(abspath $(wildcard ../shared))

.PHONY: demo lab test lint install

demo: install
	$(BIN)/agentlab demo -o report.html

lab: install
	$(BIN)/agentlab lab $(LAB_OPTIONS)

test: install
	$(BIN)/pytest -q -n 2

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"agentlab needs Python 3.11 or newer; try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@
