PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
# --inexact keeps uv itself, and whatever another target installed.
SYNC := UV_PROJECT_ENVIRONMENT=$(VENV) $(BIN)/uv sync --quiet --frozen --inexact --python $(BIN)/python
INSTALL_INPUTS := uv.lock tools/build_coastline.py src/sarship/maritime/polygon_index.py
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# Without cached bytecode, every subprocess of a test would recompile PyTorch.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-fast lint coverage docs

demo: $(VENV)/base.stamp
	$(BIN)/sarship demo --overwrite

test: lint
	$(PYTEST)

test-fast: $(VENV)/dev.stamp
	$(PYTEST) -m "not slow"

lint: $(VENV)/dev.stamp node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	npm run --silent lint
	$(BIN)/mypy --num-workers 2

coverage: $(VENV)/dev.stamp
	$(PYTEST) --cov --cov-report term --cov-report html

docs: $(VENV)/dev.stamp
	$(BIN)/mkdocs build

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv

$(VENV)/base.stamp: $(INSTALL_INPUTS) | $(BIN)/uv
	$(SYNC) --no-dev --compile-bytecode
	$(BIN)/python -m compileall -q src
	touch $@

$(VENV)/dev.stamp: $(INSTALL_INPUTS) | $(BIN)/uv
	$(SYNC) --all-extras
	touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --silent
