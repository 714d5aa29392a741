PYTHON ?= python3
VENV ?= .venv
OUT ?= out
BIN := $(VENV)/bin

# Through the environment, any character in a folder's name stays part of the name.
export ERF_TFD_VIDEOS := $(if $(VIDEOS),$(value VIDEOS),$(OUT)/sample)
export ERF_TFD_OUT := $(value OUT)
unexport VIDEOS OUT

.PHONY: score test lint

score: $(VENV)/installed
ifndef VIDEOS
	@test -f "$$ERF_TFD_VIDEOS/forged.mp4" || $(BIN)/python -m erf_tfd.sample "$$ERF_TFD_VIDEOS"
endif
	@$(BIN)/erf-tfd score "$$ERF_TFD_VIDEOS" --out "$$ERF_TFD_OUT"

test: $(VENV)/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/python
	@echo "Installing, which takes a few minutes."
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	@touch $@ $(VENV)/installed
