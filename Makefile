# Each target sets up what it needs in .venv, from Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
PLANE := 'u8[1080,1920]'

.PHONY: demo test test-arm fuzz gpu lint bench bench-arm bench-hexagon bench-gcn

demo: .venv/has-lanefold
	$(BIN)/lanefold bench examples/blend.py:blend --arg $(PLANE) --arg $(PLANE) --arg $(PLANE)

test: .venv/has-dev
	@.ci/qemu-tools .venv || echo 'QEMU or lld is missing: the tests that run under QEMU will skip, or fail under CI.'
	@.ci/clang .venv || echo 'clang-22 is missing: the pages of the manual that use it will skip, or fail under CI.'
	@.ci/chromium .venv || echo 'Chromium is missing: the test of the explain page will skip, or fail under CI.'
	$(BIN)/pytest -q -n auto $(TESTS)

# Random cases of every kind, for ten minutes. FUZZ=--help lists the options.
fuzz: .venv/has-dev .venv/has-fuzz
	.ci/qemu-tools .venv
	$(BIN)/python -m tests.soak $(FUZZ)

# The runtime's tests in an emulated AArch64 Python. It takes minutes, and needs micromamba.
test-arm: .venv/arm/python
	QEMU_CPU=$(or $(QEMU_CPU),neoverse-n1) $< -m pytest -q $(or $(TESTS),tests/runtime tests/test_kernels.py)

.venv/arm/python: .venv/has-lanefold
	.ci/qemu-tools .venv
	PATH="$$PATH:$(CURDIR)/$(BIN)" .ci/arm-python $(BIN)/python $(@D)

# On an NVIDIA GPU: its tests, its benchmark, and the tests under compute-sanitizer. It installs some
# gigabytes. PyPI's PyTorch is for CUDA 13, so a driver for CUDA 12 goes without it.
CUDA ?= $(shell nvidia-smi | sed -n 's/.*CUDA.* Version: *\([0-9]*\).*/\1/p')
GPU_PACKAGES_12 := 'cuda-bindings<13'
GPU_PACKAGES_13 := nvidia-cuda-sanitizer-api torch
GPU_TESTS = LANEFOLD_NEEDS_GPU=1 $(1) .venv/gpu/bin/python -m pytest -q -m gpu \
	$(if $(filter 12,$(CUDA)),-k 'not torch') $(or $(TESTS),tests/nvidia)
# PyPI's sanitizer for CUDA 12 lacks the program that starts its target, so that takes the toolkit's.
SANITIZER_12 := compute-sanitizer
SANITIZER_13 := .venv/gpu/lib/*/site-packages/nvidia/cu13/bin/compute-sanitizer
# Without its cache, each of PyTorch's arrays has bounds of its own. Libraries probe the driver with
# calls that may fail, so those are not findings.
SANITIZER = PYTORCH_NO_CUDA_MEMORY_CACHING=1 $(SANITIZER_$(CUDA)) \
	--error-exitcode 1 --report-api-errors no --target-processes application-only

gpu: .venv/gpu/is-ready
	$(call GPU_TESTS,LANEFOLD_EXAMPLES=400)
	.venv/gpu/bin/python benchmarks/gpu.py $(BENCH)
	$(call GPU_TESTS,$(SANITIZER))

.venv/gpu/is-ready: pyproject.toml constraints.txt
	$(if $(GPU_PACKAGES_$(CUDA)),,$(error nvidia-smi names no driver for CUDA 12 or 13; set CUDA=13 for a later one))
	$(PYTHON) -m venv $(@D)
	grep -v '^cuda-bindings=' constraints.txt >$(@D)/constraints.txt
	$(@D)/bin/python -m pip install --quiet -c $(@D)/constraints.txt -e '.[dev]' \
		'cupy-cuda$(CUDA)x[ctk]' 'jax[cuda$(CUDA)]' $(GPU_PACKAGES_$(CUDA))
	find $(@D) -path '*/nvidia/*sanitizer*' -type f -exec chmod +x {} +
	@touch $@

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

.venv/has-dev .venv/has-fuzz .venv/has-bench: .venv/has-%: .venv/has-lanefold
	$(INSTALL) -e '.[$*]'
	@touch $@
