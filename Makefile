# Each target sets up what it needs in .venv, from Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
PLANE := 'u8[1080,1920]'

.PHONY: demo test test-arm lint bench bench-arm bench-hexagon bench-gcn

demo: .venv/has-lanefold
	$(BIN)/lanefold bench examples/blend.py:blend --arg $(PLANE) --arg $(PLANE) --arg $(PLANE)

test: .venv/has-dev
	@.ci/qemu-tools .venv || echo 'QEMU or lld is missing: the tests that run under QEMU will skip, or fail under CI.'
	$(BIN)/pytest -q -n auto $(TESTS)

# The runtime's tests in an emulated AArch64 Python. It takes minutes, and needs micromamba.
test-arm: .venv/arm/python
	QEMU_CPU=$(or $(QEMU_CPU),neoverse-n1) $< -m pytest -q $(or $(TESTS),tests/runtime tests/test_kernels.py)

.venv/arm/python: .venv/has-lanefold
	.ci/qemu-tools .venv
	PATH="$$PATH:$(CURDIR)/$(BIN)" .ci/arm-python $(BIN)/python $(@D)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/has-bench
	$(BIN)/python benchmarks/run.py $(BENCH)
ifndef BENCH
	$(BIN)/python benchmarks/run.py --quick --size 1080x1920 --rounds 24
	$(BIN)/python benchmarks/run.py --quick --target x86-64-v3
	$(BIN)/python benchmarks/run.py --quick benchmarks/held_out_kernels.py
	$(BIN)/python benchmarks/cliffs.py
	$(BIN)/python benchmarks/interfaces.py
	$(BIN)/python benchmarks/gcn.py
endif

bench-gcn: .venv/has-bench
	$(BIN)/python benchmarks/gcn.py $(GCN)

bench-arm: .venv/has-bench
	$(BIN)/python benchmarks/emulated.py --target neoverse-n1 $(BENCH)

bench-hexagon: .venv/has-bench
	$(BIN)/python benchmarks/emulated.py $(BENCH)

.venv/has-lanefold: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) -e .
	$(BIN)/python -m compileall -q src  # An editable install does not, and Python may be told not to.
	@touch $@

.venv/has-dev .venv/has-bench: .venv/has-%: .venv/has-lanefold
	$(INSTALL) -e '.[$*]'
	@touch $@
