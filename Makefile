PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PEERS = .venv-peers
PEER_LISTS = $(wildcard benchmarks/peers/*.txt)

.PHONY: demo test lint peers

demo: $(VENV)/.installed
	$(BIN)/python examples/demo.py

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -n auto --dist loadfile

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Peers pin old versions of numpy and numba, so they live apart and some skip their dependencies.
peers:
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install -q -e . $(addprefix -r ,$(filter-out %.no-deps.txt,$(PEER_LISTS)))
	$(PEERS)/bin/python -m pip install -q --no-deps $(addprefix -r ,$(filter %.no-deps.txt,$(PEER_LISTS)))

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev,dask,examples]"
	touch $@ $(VENV)/.installed
