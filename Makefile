PYTHON ?= python3
BIN := .venv/bin
# The tests start many processes, so they keep bytecode. Two at once leave no core for BLAS threads.
PYTEST := PYTHONDONTWRITEBYTECODE= OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile
NODE_PACKAGES := $(patsubst %/package.json,%/node_modules,$(wildcard tests/*/node/package.json))

.PHONY: run demo test test-slow check

run: .venv/run  ## Serve on http://127.0.0.1:8000. Pass options as ARGS="--port 8080".
	$(BIN)/gravida serve $(ARGS)

demo: .venv/run  ## Serve a simulated hospital there, and keep nothing.
	$(BIN)/gravida demo $(ARGS)

test: .venv/dev $(NODE_PACKAGES)
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: .venv/dev $(NODE_PACKAGES)  ## Faults on real processes, and fuzzing.
	$(PYTEST) -m slow $(ARGS)

check: .venv/dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Gravida needs Python 3.11 or later: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/run: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Gravida into .venv. This takes a minute or two."
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/run

# Without Node.js, the tests that need these packages say so and are skipped.
%/node_modules: %/package.json
	-cd $* && npm install --silent --no-package-lock --no-audit --no-fund && touch node_modules
