PYTHON ?= python3
BIN := .venv/bin
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile
PYTEST := $(BIN)/pytest $(PARALLEL)

.PHONY: demo test test-slow test-install test-lowest lint install

demo: install
	$(BIN)/subwordlab run --out runs/demo

# The tests start hundreds of processes, and each would compile our modules if it may not store them.
test: .venv/installed-test
	$(BIN)/python -m compileall -q subwordlab pipelines tokenizer_training model_configs
	$(PYTEST) -m "not slow"

test-slow: .venv/installed-test
	$(PYTEST) -m slow

test-install:
	PYTHON=$(PYTHON) .ci/installed

test-lowest: $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --seed --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest --resolution lowest-direct --editable '.[test]'
	.venv/lowest/bin/pytest $(PARALLEL) -m "not slow"

lint: .venv/installed-lint .venv/installed-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

# One extra of pyproject.toml, as in: make .venv/installed-benchmarks
.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@ .venv/installed
