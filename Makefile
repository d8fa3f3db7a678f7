PYTHON ?= python3
ENVIRONMENT := $(shell $(PYTHON) scripts/environment.py path)
BIN := $(ENVIRONMENT)/bin

# Without cached bytecode, every worker would compile torch anew.
unexport PYTHONDONTWRITEBYTECODE
unexport PYTHONPATH

# What can differ between versions of torch.
TORCH_TESTS := tests/backends/test_quirks.py tests/backends/test_devices.py \
	$(addprefix tests/backends/torch/test_,torch_versions.py torch.py torch_shortcuts.py \
		from_torch.py from_torch_refusals.py aten_elementwise.py)

.PHONY: check test test-main test-torch torch-ends torch-oldest torch-newest lint docs bench zoo setup clean

check: setup  ## Check every op on all four backends. ARGS="sin --seed 1" passes arguments.
	"$(BIN)/tensorcompat" check $(ARGS)

# The other versions of torch are downloaded while the main tests run.
test: setup  ## Run the tests, and then test-torch. ARGS="-k clamp" runs only those tests.
	@$(PYTHON) scripts/environment.py browser
	$(MAKE) -j 2 test-main $(if $(ARGS),,torch-ends)
	$(if $(ARGS),,$(MAKE) test-torch)

# Three processes keep two cores busy, since many tests wait for an installer or a worker.
test-main:
	"$(BIN)/pytest" -q -n 3 --dist loadfile $(ARGS)

test-torch: setup torch-ends  ## Run torch's tests on the oldest and the newest supported version.
	$(MAKE) -j 2 --output-sync torch-oldest torch-newest

torch-ends:
	@$(PYTHON) scripts/environment.py torch-ends

torch-oldest torch-newest:
	"$(ENVIRONMENT)/$@/bin/pytest" -q $(TORCH_TESTS) $(ARGS)

lint: setup  ## Run ruff, mypy and import-linter.
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

docs: setup  ## Rewrite the generated pages. REPORT=file.json also rewrites those that come from a check.
	"$(BIN)/python" scripts/generate_docs.py $(REPORT)

bench: setup  ## Measure speed and memory into docs/performance.md. ARGS="peers" runs only that part.
	@$(PYTHON) scripts/environment.py bench
	"$(BIN)/python" benchmarks/run.py $(ARGS)

zoo: setup  ## Port real models into docs/zoo.md. ARGS="gpt2 oneflow" picks some.
	@$(PYTHON) scripts/environment.py zoo
	PYTHONPATH="$(ENVIRONMENT)/zoo" "$(BIN)/python" benchmarks/zoo.py $(ARGS)

setup:  ## Build this checkout's Python 3.10 environment, in the user's cache folder.
	@$(PYTHON) scripts/environment.py install

clean:  ## Remove that environment.
	@$(PYTHON) scripts/environment.py remove
