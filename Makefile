PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install

demo: install
	$(BIN)/python -m zoo.train debit-nano --time 2m -f logs/demo
	$(BIN)/python -m zoo.evaluate "$$(ls -dt logs/demo/debit-nano_* | head -n 1)" --episodes 30
	$(BIN)/python -m zoo.evaluate random --episodes 30
	$(BIN)/python -m zoo.evaluate oracle --episodes 30

test: install
	$(BIN)/python -m pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed

.venv/installed: setup.cfg pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
