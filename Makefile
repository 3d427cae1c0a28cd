PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-oldest test-live fuzz lint dist bench

# Compiled ahead, as a wheel is, for machines that set PYTHONDONTWRITEBYTECODE.
install: $(INSTALLED)
	@$(BIN)/python -m compileall -q refeval

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "refeval needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@

demo: install
	@rm -rf build/voc && mkdir -p build && cp -R examples/voc build/voc
	$(BIN)/refeval fix-labels build/voc --preview build/voc/preview.png
	@echo
	$(BIN)/refeval score examples/boxes.jsonl

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# Each dependency at the lowest version that pyproject.toml admits.
test-oldest:
	$(PYTHON) -m venv build/oldest
	grep -oE '"[a-z0-9-]+(\[[a-z]+\])?>=[0-9.]+"' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/' > build/oldest/pins.txt
	build/oldest/bin/python -m pip install --quiet --constraint build/oldest/pins.txt --editable '.[cluster,test]'
	build/oldest/bin/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# Downloads a small vision model and its server. ITEMS=FILE also judges images that have a `human` rating.
test-live: install
	$(PYTHON) -m venv build/live
	build/live/bin/python -m pip install --quiet torch==2.13.0 'transformers[serving]' pillow num2words
	$(BIN)/python -m tests.live build/live/bin/transformers $(ITEMS)

# For example: make fuzz FUZZ='tables --seconds 60'
fuzz: install
	$(BIN)/python -m pip install --quiet atheris
	$(BIN)/python -m tests.fuzz $(FUZZ)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

dist: install
	rm -rf dist
	$(BIN)/python -m build

# For example: make bench BENCH='boxes --boxes my-predictions.jsonl'
bench: install
	$(BIN)/python -m benchmarks $(BENCH)
