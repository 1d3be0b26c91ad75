# CMake does the building and scripts/ does the rest; this file names the jobs. See docs/development.md.
BUILD ?= $(or $(GPUCARVE_BUILD),build)
PREFIX ?= /usr/local
export GPUCARVE_BUILD := $(abspath $(BUILD))

.PHONY: all lint format test fuzz soak bench hardware-check demo image package install clean
.NOTPARALLEL:

all:
	@scripts/setup build
	@scripts/build

lint:
	@scripts/setup lint
	@scripts/build
	@scripts/lint

format:
	@scripts/setup lint
	@scripts/lint --format

test:
	@scripts/setup test
	@scripts/build
	@scripts/test
	@scripts/test --sanitized
	@tests/fuzz/run --quick

fuzz:
	@scripts/setup fuzz
	@tests/fuzz/run

soak: export GPUCARVE_CRASHES ?= all
soak: export GPUCARVE_SOAK_PODS ?= 2000
soak:
	@scripts/setup test
	@scripts/build
	@scripts/test -s tests/e2e/test_crashes.py tests/e2e/test_soak.py tests/e2e/test_planner_faults.py \
		tests/e2e/test_eviction_faults.py

bench:
	@scripts/setup test
	@scripts/build
	@bench/run $(ARGS)

hardware-check:
	@scripts/setup build python
	@scripts/build gpucarve gpucarve-sim cuda-probe
	@scripts/hardware_check.py $(ARGS)

demo:
	@scripts/setup build cluster
	@scripts/build gpucarve gpucarve-sim cuda-probe
	@scripts/demo $(ARGS)

image package:
	@scripts/setup build
	@scripts/build gpucarve
	@scripts/$@

install:
	@test -x "$(BUILD)/gpucarve" || $(MAKE) all
	@scripts/install "$(DESTDIR)$(PREFIX)" "$(PREFIX)"

clean:
	rm -rf "$(BUILD)"
