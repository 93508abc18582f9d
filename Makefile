PYTHON ?= python3
BIN := .venv/bin
RUNNABLE := .venv/.runnable
INSTALLED := .venv/.installed

# Where Python may not cache bytecode, every command pays for compiling, so an install compiles everything.
# The demo imports a fraction of that, and caches it as it goes.
COMPILE := --compile-bytecode
demo ui: COMPILE :=
unexport PYTHONDONTWRITEBYTECODE

# uv does not read pip's settings, so it is told of a private index.
define add
	@echo "Installing $(1) into .venv"
	@index="$${UV_DEFAULT_INDEX:-$${PIP_INDEX_URL:-$$($(BIN)/python -m pip config get global.index-url 2>/dev/null)}}"; \
		env $${index:+UV_DEFAULT_INDEX="$$index"} \
		$(BIN)/uv pip install --python $(BIN)/python $(COMPILE) --constraint constraints.txt --editable '$(1)'
	@$(BIN)/python -m compileall -q -j 0 custodian_dagster
endef

.PHONY: help runnable install demo ui test test-services test-engines test-live soak lint bench pins schema

help: ## List the targets
	@grep -E '^[a-z-]+:.*##' Makefile | sed -E 's/:.*## /\t/' | expand -t 16

runnable: $(RUNNABLE) ## Create .venv, with the product alone

install: $(INSTALLED) ## Add the test tools

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 14) else \
		"Custodian needs Python 3.11 to 3.13. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

$(RUNNABLE): pyproject.toml constraints.txt | $(BIN)/uv
	$(call add,.)
	@touch $@

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/uv
	$(call add,.[dev])
	@touch $(RUNNABLE) $@

demo: runnable ## Build the demo shop and run everything on it
	$(BIN)/custodian demo

ui: runnable ## Open Dagster on the demo
	@test -f "$${CUSTODIAN_HOME:-.custodian}/demo/custodian.yaml" || $(BIN)/custodian demo
	$(BIN)/custodian --demo ui

test: install ## The tests that start no daemon, browser or worker
	$(BIN)/pytest -n auto --maxprocesses 4 -m "not services"

test-services: install ## The slower tests: the Dagster daemon, Chromium, Celery, MariaDB, ZetaSQL, the wheel
	$(BIN)/pytest -m services

test-engines: install .engines/servers .engines/fakesnow ## The warehouse contract on MySQL, Trino, Spark and a Snowflake emulator
	$(call add,.[test-engines])
	CUSTODIAN_TEST_ENGINES="$(CURDIR)/.engines" PATH="$(CURDIR)/.engines/servers/bin:$$PATH" \
		$(BIN)/pytest tests/contract -m "engines or services"

.engines/servers:
	@command -v micromamba >/dev/null || { echo "Install micromamba, which fetches Trino, Java and MySQL."; exit 2; }
	micromamba create --quiet --yes --prefix "$(CURDIR)/$@" --channel conda-forge trino-server=434 mysql-server

# Apart, since it needs another sqlglot.
.engines/fakesnow:
	$(PYTHON) -m venv $@ && $@/bin/pip install --quiet 'fakesnow[server]==0.12.1' 'snowflake-connector-python<5' || { rm -rf $@; exit 1; }

test-live: install ## The catalogue contract against DATAHUB_GMS_URL
	@test -n "$$DATAHUB_GMS_URL" || { echo "Export DATAHUB_GMS_URL first. This test writes, so it does not read .env."; exit 2; }
	CUSTODIAN_TEST_LIVE=1 $(BIN)/pytest tests/catalog/test_contract.py

soak: install ## 1,000 faults at random writes, and proof that it finds three planted bugs
	$(BIN)/python -m tests.soak

lint: install ## ruff, mypy and the import contracts
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install ## Every benchmark, as the table of docs/performance.md
	$(BIN)/python -m benchmarks

pins: install ## Rewrite constraints.txt from .venv
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt

schema: install ## Rewrite the settings' JSON Schema
	$(BIN)/python -m custodian_dagster.settings.json_schema > docs/custodian.schema.json
