PYTHON ?= python3
# Slicer embeds Python 3.12, and antspyx has no build for 3.15.
PYTHON312 ?= python3.12
SLICER_ENV ?= .venv-slicer
BIN := .venv/bin
DATA ?= ../shared/data

.PHONY: test test-slow test-slicer demo lint accuracy examples benchmark benchmark-review thesis

$(BIN)/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[test,lint,cluster]"
	touch $@

test: $(BIN)/.installed
	$(BIN)/python -m compileall -q itk_pgreg
	$(BIN)/python -m pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal

test-slow: $(BIN)/.installed
	$(BIN)/python -m pytest --quiet --numprocesses auto --maxprocesses 4 --dist worksteal -m slow

$(SLICER_ENV)/.installed: wrapping/PGReg/Testing/requirements.txt
	$(PYTHON312) -m venv --clear $(SLICER_ENV)
	$(SLICER_ENV)/bin/python -m pip install --quiet --no-compile --requirement $<
	touch $@

test-slicer: $(BIN)/.installed $(SLICER_ENV)/.installed
	PGREG_PYTHON="$(CURDIR)/$(BIN)/python" $(SLICER_ENV)/bin/pytest --quiet wrapping/PGReg/Testing

demo: $(BIN)/.installed
	$(BIN)/pgreg demo -o demo --overwrite

lint: $(BIN)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

accuracy: $(BIN)/.installed
	$(BIN)/python -m pytest --quiet -m real_data

examples: $(BIN)/.installed
	for example in examples/*.py; do $(BIN)/python $$example || exit; done

.venv-peers/.installed:
	$(PYTHON312) -m venv --clear .venv-peers
	.venv-peers/bin/python -m pip install --quiet SimpleITK antspyx itk-elastix picsl-greedy
	touch $@

benchmark: $(BIN)/.installed .venv-peers/.installed
	$(BIN)/python benchmarks/speed.py $(DATA) --threads --peer-python .venv-peers/bin/python

benchmark-review: $(BIN)/.installed
	$(BIN)/python benchmarks/review.py

thesis: $(BIN)/.installed
	$(BIN)/python benchmarks/thesis.py $(DATA)
