PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PEERS = .venv-peers
OLDEST = .venv-oldest
PEER_LISTS = $(wildcard benchmarks/peers/*.txt)

.PHONY: demo test lint docs images oldest peers

demo: $(VENV)/.installed
	$(BIN)/python examples/demo.py

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -n auto --dist loadfile

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Any warning, such as a broken link, fails the build. The site is site/index.html.
docs: $(VENV)/.installed-docs
	rm -rf site docs/api
	$(BIN)/python -m sphinx --quiet --fail-on-warning --conf-dir docs/site . site

# Redraws docs/images, by running the examples and the manual's code.
images: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q tests/test_manual.py --basetemp $(VENV)/manual
	$(BIN)/python docs/site/refresh_images.py $(VENV)/manual

# Tests the oldest Python and libraries that pyproject.toml allows.
oldest:
	python3.11 -m venv $(OLDEST)
	$(OLDEST)/bin/python -m pip install -q uv build hatchling hypothesis pytest
	$(OLDEST)/bin/uv pip install -q --python $(OLDEST) --resolution lowest-direct -e ".[dask,examples]"
	$(OLDEST)/bin/python -m pytest -q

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

$(VENV)/.installed-docs: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[docs]"
	touch $@ $(VENV)/.installed
