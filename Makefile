PYTHON ?= python3
BIN := .venv/bin
DATA ?= ../shared/data

.PHONY: test demo lint accuracy examples benchmark thesis

$(BIN)/.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[test,lint,cluster]"
	touch $@

test: $(BIN)/.installed
	$(BIN)/python -m pytest --quiet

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
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet SimpleITK antspyx itk-elastix picsl-greedy
	touch $@

benchmark: $(BIN)/.installed .venv-peers/.installed
	$(BIN)/python benchmarks/speed.py $(DATA) --threads --peer-python .venv-peers/bin/python

thesis: $(BIN)/.installed
	$(BIN)/python benchmarks/thesis.py $(DATA)
