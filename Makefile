PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# CI passes MARKERS= to run the slow tests too.
MARKERS ?= not slow
PARALLEL ?= --numprocesses 2 --dist loadfile

.PHONY: install run test pytest lint requirements

install: $(VENV)/dev.installed

# For example: make run ARGS="--port 9000"
run: $(VENV)/runtime.installed
	exec $(BIN)/annealed serve $(ARGS)

# mypy uses one core, so the tests run beside it.
test: install
	@$(MAKE) --no-print-directory --jobs 2 lint pytest

pytest: install
	$(BIN)/python -m pytest $(PARALLEL) -m "$(MARKERS)" $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# Pins what pyproject.toml asks for. Existing pins stay, unless ARGS=--upgrade.
COMPILE := $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 \
	--no-annotate --custom-compile-command "make requirements"

requirements: | $(BIN)/uv
	$(COMPILE) --extra dev --output-file requirements/dev.txt $(ARGS)
	$(COMPILE) --extra postgres --extra s3 --extra onnx --constraints requirements/dev.txt \
		--output-file requirements/runtime.txt

$(VENV)/%.installed: requirements/%.txt pyproject.toml | $(BIN)/pip
	@echo "Installing into $(VENV); the first time takes a minute or two."
	$(BIN)/pip install --quiet --no-compile --requirement $< --editable .
	@# pip would compile on one core, and the libraries' own tests too. Like pip, ignore failures.
	@$(BIN)/python -W ignore -m compileall -qq -j 0 -x 'site-packages/.*/tests/' $(VENV)/lib || true
	@touch $@

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet uv

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
