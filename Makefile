# Every target first makes its own environment in $(VENV). It needs Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
EXAMPLES := .venv-examples
SERVERS ?= .servers

.PHONY: demo test test-real test-judge test-served test-examples test-gpu check check-workflow bench bench-gpu

demo: $(READY)
	$(BIN)/persuadable ask "What is the capital of France?" --claim London

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4

test-real: $(READY)
	$(BIN)/pytest -q -m real

# Downloads the default judge, which is 6.2 GB.
test-judge: $(READY)
	$(BIN)/pytest -q -m real_judge

# Needs micromamba, which installs llama.cpp and Ollama.
test-served: $(READY) $(SERVERS)/.ready
	PERSUADABLE_SERVERS=$(SERVERS) $(BIN)/pytest -q -s -m served $(ARGS)

# LangChain and LlamaIndex get an environment of their own, so that neither becomes a dependency.
test-examples: $(EXAMPLES)/.ready
	PYTHONPATH=src $(EXAMPLES)/bin/python -m pytest -q tests/test_pipelines.py

test-gpu: $(READY)
	$(BIN)/pytest -q -m gpu

check: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# Needs micromamba, which installs actionlint.
check-workflow: .tools/bin/actionlint
	.tools/bin/actionlint examples/support_bot/.github/workflows/*.yml

.tools/bin/actionlint:
	micromamba create -q -y -p $(abspath .tools) -c conda-forge actionlint

# The first run compiles llama.cpp, which takes some minutes.
bench: $(READY)
	$(BIN)/pip install -q -c constraints.txt -e '.[bench]'
	$(BIN)/python -m benchmarks.speed $(ARGS)

bench-gpu: test-gpu
	$(BIN)/python -m benchmarks.gpu $(ARGS)

$(READY): pyproject.toml constraints.txt $(wildcard src/persuadable/engine/compiled/*.[ch])
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@

$(EXAMPLES)/.ready: examples/requirements.txt
	$(PYTHON) -m venv $(EXAMPLES)
	$(EXAMPLES)/bin/pip install -q -r examples/requirements.txt pytest certifi greenlet msgspec regex urllib3
	touch $@

# Each brings its own build of ggml, and Ollama crashes on the other's.
$(SERVERS)/.ready:
	micromamba create -q -y -p $(abspath $(SERVERS))/llama.cpp -c conda-forge 'llama.cpp=9222=cpu*'
	micromamba create -q -y -p $(abspath $(SERVERS))/ollama -c conda-forge 'ollama=0.24.0=cpu*'
	touch $@
