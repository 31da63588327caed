PYTHON ?= python3
BIN := .venv/bin
FRONTEND := agentlab/widgets/frontend
# Tests on public data skip without it; docs/benchmarks.md says what the folder holds.
export AGENTLAB_DATA ?= $(abspath $(wildcard ../shared))

.PHONY: demo lab test lint widgets install

demo: install
	$(BIN)/agentlab demo -o report.html

lab: install
	$(BIN)/agentlab lab $(LAB_OPTIONS)

# Each worker has one core, on which a library's own threads would only wait for one another.
test: install
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

lint: install $(FRONTEND)/node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm --prefix $(FRONTEND) run --silent check

# Only this and lint need Node, since the bundle is committed.
widgets: $(FRONTEND)/node_modules
	npm --prefix $(FRONTEND) run --silent build

$(FRONTEND)/node_modules: $(FRONTEND)/package-lock.json
	npm --prefix $(FRONTEND) ci --ignore-scripts --no-audit --no-fund
	touch $@

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"agentlab needs Python 3.11 or newer; try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(PIP_OPTIONS) -c constraints.txt -e '.[dev]'
	$(BIN)/python -m compileall -q agentlab -x frontend
	touch $@
