PYTHON ?= python3
FAULTS ?= 200
SEED ?= 1
CASES ?= 1000
# Most tests wait for servers, so more of them run at once than there are cores. JOBS=0 runs them in one process.
JOBS ?= 4
PARALLEL = --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder
NAMES_CLUSTERS := $(findstring --kubeconfig,$(ARGS))$(findstring --context,$(ARGS))
BIN := .venv/bin
UV := $(BIN)/uv

.PHONY: install run demo test faults differential drains quick lint generate bench lock

install: .venv/installed

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/installed: pyproject.toml requirements.lock | $(UV)
	$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode --constraint requirements.lock \
		--editable '.[demo]' --group dev
	$(BIN)/python -m compileall -q dashboard scheduling
	touch $@

run: install
	@if [ -n "$(NAMES_CLUSTERS)$$KUBECONFIG" ] || [ -e "$$HOME/.kube/config" ]; then \
		exec $(BIN)/schedwatch up $(ARGS); \
	else \
		echo "No kubeconfig found (KUBECONFIG is unset and ~/.kube/config is missing): starting the demo fleet."; \
		exec $(BIN)/schedwatch up --demo $(ARGS); \
	fi

demo: install
	@exec $(BIN)/schedwatch up --demo $(ARGS)

test: export PATH := $(PATH):$(CURDIR)/$(BIN)
test: install
	tests/install-tools
	$(BIN)/pytest $(PARALLEL) $(ARGS)
	$(BIN)/python -m tests.support.on_postgres $(PARALLEL) $(ARGS)

faults: install
	tests/install-tools
	SCHEDWATCH_TEST_FAULTS=$(FAULTS) SCHEDWATCH_TEST_SEED=$(SEED) $(BIN)/pytest -s tests/faults $(ARGS)

differential: install
	$(BIN)/python -m tests.differential run --cases $(CASES) --seed $(SEED) $(ARGS)

drains: install
	$(BIN)/python -m tests.differential.what_if run --seed $(SEED) $(ARGS)

quick: JOBS = auto
quick: install
	$(BIN)/pytest $(PARALLEL) -m "not real and not slow" $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/django-admin makemigrations --check --dry-run --settings tests.settings --pythonpath .

generate: install
	$(BIN)/python -m tests.support.generate

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

lock: | $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --extra demo --group dev \
		pyproject.toml --output-file requirements.lock
