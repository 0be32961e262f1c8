# Every target does its own set-up: it needs only Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
# Tests start many processes, and libraries are compiled to bytecode only as they are first imported.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test slow-test check gpu-test docs

demo: .venv/installed
	$(BIN)/hsx run demo --headless

test: .venv/installed-dev
	$(BIN)/pytest -q --numprocesses=auto --maxprocesses=4 --dist=loadfile -m "not slow"

slow-test: .venv/installed-dev
	$(BIN)/pytest -q -m slow

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu-test: .venv/installed-dev
	$(BIN)/pytest -q -m gpu

docs: .venv/installed
	$(BIN)/python -m engine.spec.reference > docs/spec.md

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	$(BIN)/python -m compileall -q engine hsx hsx_tui
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	$(BIN)/python -m compileall -q engine hsx hsx_tui
	touch $@ .venv/installed
