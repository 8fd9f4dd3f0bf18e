PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt

# Without cached bytecode, each of the tests' many processes would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-gpu lint bench

demo: $(VENV)/core
	$(BIN)/gristmill build LICENSE data/demo --unit paragraph --tokenizer google-bert/bert-base-uncased --max-length 16
	$(BIN)/gristmill head data/demo -n 2
	$(BIN)/python -c "import gristmill as gm; print(next(iter(gm.open('data/demo').batches(3))))"

test: lint
	$(BIN)/pytest --numprocesses auto --dist loadfile --durations 10

NO_FILES = $(error Name the files: make test-gpu TOKENIZER=tokenizer.json CORPUS=documents.txt)
test-gpu: export GRISTMILL_GPU_TOKENIZER = $(abspath $(or $(TOKENIZER),$(NO_FILES)))
test-gpu: export GRISTMILL_GPU_CORPUS = $(abspath $(or $(CORPUS),$(NO_FILES)))
test-gpu: export HF_HUB_OFFLINE = 1
test-gpu: $(VENV)/test
	GRISTMILL_GPU=hardware $(BIN)/pytest tests/cuda/suite.py --timeout 0
	$(BIN)/python -m benchmarks '^gpu/'

lint: $(VENV)/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

bench: $(VENV)/bench
	$(BIN)/python -m benchmarks '$(JOBS)'

$(VENV)/core: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(INSTALL) --editable .
	touch $@

# pip fetches torch, since it honours a machine's own choice of build. fastai would bring torchvision and spaCy.
$(VENV)/test: $(VENV)/core
	$(BIN)/pip install --quiet --no-compile --no-deps --constraint constraints.txt torch
	$(INSTALL) --editable '.[all,torch,cuda]' --group test
	$(INSTALL) --no-deps fastai fastcore fastdownload fasttransform
	touch $@

$(VENV)/bench: $(VENV)/test
	$(INSTALL) --group bench
	$(INSTALL) --no-deps litdata
	touch $@
