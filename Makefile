PYTHON ?= python3
BIN := .venv/bin
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header

.DEFAULT_GOAL := help
.PHONY: help run test test-python lint lint-python format lock clean

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

run: .venv/.runtime ## Serve on 127.0.0.1:8000; flags go in ARGS
	$(BIN)/stepwire serve $(ARGS)

test: lint test-python ## Run the linters, the type checkers and every test

test-python: .venv/.dev ## Run pytest; its arguments go in ARGS
	$(BIN)/pytest -n 3 --dist loadfile $(ARGS)

lint: lint-python ## Check format, lint, types and the direction of imports

lint-python: .venv/.dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

format: .venv/.dev ## Format the code and apply safe lint fixes
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .

lock: $(BIN)/uv ## Bring the Python locks in line with pyproject.toml
	$(COMPILE) --all-extras --group dev pyproject.toml -o tests/requirements.txt
	$(COMPILE) --no-annotate -c tests/requirements.txt pyproject.toml -o deploy/requirements.txt

clean: ## Remove what make installed and built
	rm -rf .venv client_js/node_modules client_js/dist

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/.runtime: deploy/requirements.txt pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python .venv -r deploy/requirements.txt
	$(BIN)/uv pip install --quiet --python .venv --no-deps --editable .
	@touch $@

.venv/.dev: tests/requirements.txt .venv/.runtime
	$(BIN)/uv pip install --quiet --python .venv -r tests/requirements.txt
	@touch $@
