# Each target builds the virtual environment that it needs. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-faults test-postgres sweep bench lint format docs pins

install: .venv/installed

demo: .venv/installed
	$(BIN)/autodev demo

# A worker more than there are cores, since each often waits for git or the sandbox.
test: .venv/installed-dev
	$(BIN)/pytest -n $$(($$(getconf _NPROCESSORS_ONLN) + 1)) --dist worksteal

# The dialogues in which something goes wrong: outages, lost writes, restarts and races.
test-faults: .venv/installed-dev
	$(BIN)/pytest -n auto --dist worksteal -m 'faults and not needs_tools and not slow'

# Those of both that bear on the database, on a PostgreSQL that they start themselves.
test-postgres: .venv/installed-dev
	$(BIN)/pytest -n auto --dist worksteal -m 'not needs_tools and not slow' --database postgres

# The rest: real toolchains, containers, browsers and servers; every crash point, and the storm.
# Then, on PostgreSQL, the crashes that come after a write.
sweep: .venv/installed-dev
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable '.[claude-code]' # Claude Code itself, 150 MB.
	$(BIN)/pytest -n auto --dist worksteal -m 'needs_tools or slow'
	$(BIN)/pytest -n auto --dist worksteal -m slow --database postgres -k 'test_crashes and after'

# Needs a quiet machine, wrk, npm and PostgreSQL. See docs/speed.md.
bench: .venv/installed-dev
	$(BIN)/pip install --quiet pypi-simple
	PYTHONPATH=tests $(BIN)/python -m benchmarks.speed $(ONLY)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy examples/*/*.py
	PYTHONPATH=tests/typing $(BIN)/lint-imports
	$(BIN)/python docs/reference/generate.py --check

format: .venv/installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: .venv/installed-dev
	$(BIN)/python docs/reference/generate.py

# Needs uv.
pins:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml -o requirements.txt
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --extra dev \
		--constraint requirements.txt pyproject.toml -o requirements-dev.txt

.venv/installed: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "AutoDev needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt --editable .
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	touch $@
