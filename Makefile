PYTHON ?= python3
BIN := .venv/bin
CLUSTER := tests/slurm/one-node-slurm.sh
CONTAINER := tests/workflow/test_container.py
export PATH := $(CURDIR)/$(BIN):$(PATH)
# Passed in the environment, so that no character in a folder's name reaches a shell.
export DEMO_DATA := $(value DATA)
export DEMO_STYLES := $(value STYLES)
unexport DATA STYLES
# Modules are compiled on first use, which is quicker than pip compiling all of them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo lint test test-quick test-browser test-slurm test-long test-slow test-container bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --no-compile --editable '.[dev,onnx,transformers]' --constraint constraints.txt
	touch $@

demo: install
	@$(BIN)/shapebias demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

test-quick: LEAVE_OUT = --ignore tests/workflow
test test-quick: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal $(LEAVE_OUT)

# Needs `chromium` on the PATH, or `playwright install chromium`.
test-browser: install
	$(BIN)/pytest -m browser

# These two need root and Debian: they install SLURM, and start and stop a one-node cluster.
# The long tests also need `apptainer` and `debootstrap`.
test-slurm: MARKS = slurm and not long
test-long: MARKS = slurm and long
test-long: test-slow test-container
test-slurm test-long: install
	$(CLUSTER) install
	trap '$(CLUSTER) stop' EXIT; $(CLUSTER) start && $(CLUSTER) exec $(BIN)/pytest -m '$(MARKS)'

test-slow: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 -m 'long and not slurm' --ignore $(CONTAINER)

test-container: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -m long $(CONTAINER)

bench: install
	@test -n "$$DEMO_DATA" || { echo 'Give a folder of labelled photos: make bench DATA=photos'; exit 2; }
	for name in commands stylize loader train; do $(BIN)/python benchmarks/$$name.py "$$DEMO_DATA" || exit; done
	$(BIN)/python benchmarks/large_study.py
	$(BIN)/python benchmarks/large_dataset.py
