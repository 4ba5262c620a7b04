PYTHON ?= python3
BIN := .venv/bin
DEMO := logs/demo
SCORE := $(BIN)/python -m zoo.evaluate --episodes 30

.PHONY: demo test lint install

demo: install
	$(BIN)/python -m zoo.train debit-nano --time 2m -f $(DEMO)
	$(SCORE) "$$(ls -dt $(DEMO)/debit-nano_* | head -n 1)" --name two-minutes -o $(DEMO)/results/two-minutes.json
	for agent in debit-nano debit-nano-map random oracle; do $(SCORE) $$agent -o $(DEMO)/results/$$agent.json || exit; done
	$(BIN)/python -m zoo.leaderboard $(DEMO)/results -o $(DEMO)/leaderboard
	$(BIN)/python -m zoo.enjoy debit-nano -o $(DEMO)/debit-nano.mp4

test: install
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed

.venv/installed: setup.cfg pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
