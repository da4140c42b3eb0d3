export OPENVINO_TELEMETRY_OPTOUT := 1
export ORT_DISABLE_TELEMETRY := 1
PYTHON ?= python3
BIN := .venv/bin
PARALLEL := -q -n auto --dist worksteal
# Those that meet files, processes or the native library. The others are the same on any system.
SYSTEM_TESTS := $(addprefix tests/,base cli configs/test_configs.py hooks native project verify \
	ort_transforms/kernels/test_operator.py) --ignore tests/hooks/test_hazards.py
KERNEL_TESTS := tests/native/test_kernel.py tests/ort_transforms/kernels/test_operator.py

WARNINGS := -Wall -Wextra -Wpedantic -Wconversion -Wshadow -Werror
SANITIZERS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -Wno-psabi
# Python is not built with the sanitizer, so its runtime has to be loaded first.
PRELOAD = $(foreach name,libasan.so libstdc++.so.6,$(shell $(CC) -print-file-name=$(name)))

.PHONY: demo test lint bench kernels sanitize fuzz wheels
.PHONY: test-exhaustive test-windows test-arm test-oldest test-installations test-pipelines

demo: .venv/.base
	$(BIN)/normplugin demo

test: .venv/.dev
	$(BIN)/pytest $(PARALLEL) $(TESTS)

# Whole grids where `test` takes pairs, and many more random graphs.
test-exhaustive: .venv/.dev
	NORMPLUGIN_LONG_TESTS=1 $(BIN)/pytest $(PARALLEL) $(or $(TESTS),tests tests/precision)

# WINDOWS_HOME and ARM_HOME name set-ups elsewhere than in build/.
test-windows: kernels-windows-x86_64
	tools/wine -m pytest $(PARALLEL) $(or $(TESTS),$(SYSTEM_TESTS))

test-arm: kernels-linux-aarch64
	tools/qemu -m pytest $(PARALLEL) --dist loadfile $(or $(TESTS),tests/precision $(KERNEL_TESTS))

test-oldest: build/oldest/.ready
	build/oldest/bin/pytest $(PARALLEL) $(TESTS)

# Each of these tests makes an environment of its own.
test-installations: .venv/.dev wheels
	$(BIN)/pytest -q tests/installations

test-pipelines: build/pipelines/.ready
	build/pipelines/bin/pytest -q tests/pipelines

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict

# Its environment is made with the same flags, so that the compiler runs once.
kernels: export CFLAGS += $(WARNINGS)
kernels: .venv/.dev
	$(BIN)/python -m normplugin.native.build

kernels-%: .venv/.cross
	$(BIN)/python -m normplugin.native.build --platform $*

wheels: $(addprefix wheel-,linux-x86_64 linux-aarch64 windows-x86_64 macos-aarch64)

wheel-%: .venv/.cross
	NORMPLUGIN_PLATFORM=$* $(BIN)/hatchling build --target wheel

sanitize: fuzz sanitize-4 sanitize-16

ROUNDS ?= 8000
fuzz:
	mkdir -p build
	$(CC) -std=c11 $(WARNINGS) $(SANITIZERS) tests/native/fuzz.c normplugin/native/src/frames/*.c \
		-pthread -lm -o build/fuzz
	build/fuzz $(ROUNDS) $(SEED)

# The number is the width of the portable vectors. Python's own leaks would drown ours.
sanitize-%: .venv/.dev
	mkdir -p build
	CFLAGS="$(WARNINGS) $(SANITIZERS) -DPORTABLE_WIDTH=$*" \
		$(BIN)/python -m normplugin.native.build build/$@.so
	LD_PRELOAD="$(PRELOAD)" ASAN_OPTIONS=detect_leaks=0 NORMPLUGIN_TEST_LIBRARY=build/$@.so \
		$(BIN)/pytest -q --capture=sys tests/ort_transforms/kernels/test_operator.py

bench: .venv/.bench kernels
	$(BIN)/python -m benchmarks

.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev .venv/.bench .venv/.cross: .venv/.%: .venv/.base
	$(BIN)/pip install -q -e ".[$*]"
	touch $@

LOWER_BOUNDS := import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
	print(*(entry.replace(">=", "==") for entry in project["dependencies"]))

build/oldest/.ready: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install -q -e ".[dev]" $(shell $(PYTHON) -c '$(LOWER_BOUNDS)')
	touch $@

# These tools hold back packages that the benchmarks need, so they live apart.
build/pipelines/.ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -e ".[pipelines]"
	$(@D)/bin/pip install -q --no-deps --target $(@D)/opencv4 "opencv-python-headless==4.*"
	$(@D)/bin/pip install -q --no-deps --target $(@D)/opencv5 "opencv-python-headless==5.*"
	npm install --silent --prefix $(@D) onnxruntime-web
	touch $@
