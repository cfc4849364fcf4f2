# Each target makes the environment it needs in .venv, from Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint generate benchmark

demo: .venv/has-base
	$(BIN)/python examples/demo.py

test: .venv/has-test
	$(BIN)/python -m pytest -n 2 --dist loadfile

# mypy does not follow the mapping of folders to packages, so it is shown a folder of links.
lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed && mkdir -p build/typed/stratalik
	for folder in cli derive generated models runtime; do ln -s ../../../$$folder build/typed/stratalik/; done
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p stratalik

generate: .venv/has-test
	$(BIN)/stratalik generate $(wildcard models/[a-z]*.py) --out generated
	$(BIN)/python tools/catalogue_page.py > docs/catalogue.md
	$(BIN)/python tools/api_page.py > docs/api.md

benchmark: .venv/has-benchmark
	$(BIN)/python benchmarks/speed.py

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "stratalik needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter base,$*),,[$*])"
	touch $@
