PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export MLFLOW_DISABLE_TELEMETRY := true

.PHONY: run test lint benchmark

# `mlflow run` would migrate the store of an older MLflow, so an existing store is checked first.
run: .venv/installed
	@if [ -e mlflow.db ] || [ -n "$$MLFLOW_TRACKING_URI" ]; then "$(BIN)/python" -m study check-store; fi
	MLFLOW_LOGGING_LEVEL=ERROR MLFLOW_TRACKING_URI="$${MLFLOW_TRACKING_URI:-sqlite:///mlflow.db}" \
		"$(BIN)/mlflow" run . --env-manager local --experiment-name regstudy

test: .venv/installed-dev
	"$(BIN)/pytest" -n 2 --dist worksteal

lint: .venv/installed-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

benchmark: .venv/installed-dev
	"$(BIN)/python" -m experiments.benchmarks

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	"$(BIN)/pip" install --quiet -r requirements.txt -e .
	touch $@

.venv/installed-dev: .venv/installed
	"$(BIN)/pip" install --quiet -r requirements.txt -e ".[dev]"
	touch $@
