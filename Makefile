# Each target sets up what it needs first. docs/development.md has the details.

PYTHON ?= $(shell command -v python3.15 || echo python3)
BIN := .venv/bin
QUICK := --ignore tests/real --ignore tests/k8s
BENCHMARKS := commands routes server inputs checkouts console scale gateway
PYTEST := $(BIN)/pytest -n 4 --dist worksteal

# Last, so that a bubblewrap unpacked there is found and none of the user's programs is hidden.
export PATH := $(PATH):$(CURDIR)/$(BIN)

# The issue reaches the command through the environment, so neither make nor the shell reads it.
override ISSUE := $(value ISSUE)
export ISSUE
unexport ARGS

PROVIDE = "$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 15))' \
	|| { echo "Machinist needs Python 3.15. Install it, or name it with PYTHON=..." >&2; exit 2; }; \
	"$(PYTHON)" scripts/provide.py

.DEFAULT_GOAL := help
.PHONY: help demo run test test-docker test-real test-k8s soak lint fmt bench bench-peers pins
.SILENT:

help: ## List these targets
	awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

demo: ## Take a sample issue to a pull request, with no credentials
	$(PROVIDE) programs
	exec $(BIN)/machinist demo $(value ARGS)

run: ## Do the same for a real issue: make run ISSUE=owner/repo#12 [ARGS='--model M']
	test -n "$$ISSUE" || { echo "Name the issue: make run ISSUE=owner/repo#12" >&2; exit 2; }
	$(PROVIDE) programs
	exec $(BIN)/machinist run "$$ISSUE" $(value ARGS)

test: lint ## Run every check, and every test but those of the next three targets
	$(PROVIDE) dev agents programs
	exec $(PYTEST) $(QUICK) -k 'not docker' $(value ARGS)

test-docker: ## The tests of `make test`'s folders that have Docker in their name
	$(PROVIDE) dev agents programs
	exec $(PYTEST) $(QUICK) -k docker $(value ARGS)

test-real: ## Whole runs with real agent programs, real projects and fresh installs
	$(PROVIDE) dev agents programs
	exec $(PYTEST) tests/real $(value ARGS)

test-k8s: ## Build the image, start a cluster, deploy, and take issues to ready; needs root
	$(PROVIDE) dev agents programs
	exec $(BIN)/pytest tests/k8s $(value ARGS)

soak: ## The deep check of the state machine, mutants, 10,000 simulated and 200 killed runs
	$(PROVIDE) dev programs
	$(BIN)/python -m tests.model --deep
	$(BIN)/python -m tests.model.mutation
	$(BIN)/python -m tests.simulation --runs 10000
	$(BIN)/python -m tests.crashes --runs 200

lint: ## Check format, style, types and layers
	$(PROVIDE) dev
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

fmt: ## Format the code and apply safe fixes
	$(PROVIDE) dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

bench: ## Time Machinist as users meet it; ARGS=NAME runs one part
	$(PROVIDE) dev programs
	for name in $(or $(value ARGS),$(BENCHMARKS)); do \
		echo "== $$name"; $(BIN)/python -m "benchmarks.$$name" || missed=1; \
	done; test -z "$$missed"

bench-peers: ## Time the orchestrator beside Temporal, DBOS and LangGraph
	$(PROVIDE) programs
	exec $(BIN)/python -m benchmarks.peers

pins: ## Write constraints.txt anew from pyproject.toml, at the latest releases
	"$(PYTHON)" -m venv .cache/uv
	.cache/uv/bin/pip install -qq --disable-pip-version-check --upgrade uv
	.cache/uv/bin/uv pip compile pyproject.toml --all-extras --group dev --group agents \
		--python .cache/uv --universal --upgrade --no-annotate --quiet \
		--custom-compile-command "make pins" --output-file constraints.txt
