# Needs Python 3.11 or later and make. Each target sets up .venv for itself.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
READY := $(VENV)/.installed
DEV_READY := $(VENV)/.installed-dev

.PHONY: demo test lint format types imports check install layout

demo: $(READY)
	$(BIN)/biomem demo

test: $(DEV_READY)
	$(BIN)/pytest -n 2 $(ARGS)

lint: $(DEV_READY)
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .

format: $(DEV_READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

types: $(DEV_READY) layout
	cd build/layout && $(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p biomem

imports: $(DEV_READY) layout
	cd build/layout && $(BIN)/lint-imports --no-cache

check: lint types imports test

install: $(DEV_READY)

# Three folders install under one name, which mypy and import-linter can't follow. They read this copy instead.
layout:
	@rm -rf build/layout && mkdir -p build/layout
	@cp -Rp biomimetic build/layout/biomem && cp -Rp prompt adapters build/layout/biomem/
	@cp .importlinter build/layout/

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "biomem needs Python 3.11 or later. Name one: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --editable '.[all]'
	@touch $@

# The project is named again so that the tools' versions are chosen to agree with its own.
$(DEV_READY): $(READY)
	$(BIN)/python -m pip install --quiet --editable '.[all]' --group dev
	@touch $@
