export OPENVINO_TELEMETRY_OPTOUT := 1
export ORT_DISABLE_TELEMETRY := 1
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/.base
	$(BIN)/normplugin demo

test: .venv/.dev
	$(BIN)/pytest -q

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict

bench: .venv/.bench
	$(BIN)/python -m benchmarks

.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: .venv/.base
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
