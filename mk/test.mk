# Tests and linters. scripts/test installs what they need and runs them all.
PYTHON ?= /usr/bin/python3
TOOLS := build/tools
TRACKED = $(shell git ls-files --cached --others --exclude-standard $(1) 2>/dev/null)

.PHONY: test test-unit test-e2e test-quality lint lint-c lint-python format
test: test-unit test-e2e

# Fresh memory is full of NaNs, so that reading a buffer before setting it fails a test.
test-unit test-e2e: export ASAN_OPTIONS := malloc_fill_byte=255:max_malloc_fill_size=2000000000

# ThreadSanitizer learns nothing from a test that starts no thread.
THREADED_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,\
	$(shell grep -lE 'pthread_create|\.threads = |sd_pool_create' $(wildcard tests/unit/test_*.c) /dev/null))
test-unit: $(addsuffix .run,$(if $(filter tsan,$(VARIANT)),$(THREADED_TESTS),$(UNIT_TESTS)))
# GLib's own allocator hands memory between threads under a lock that ThreadSanitizer cannot see.
$(BUILD)/tests/%.run: $(BUILD)/tests/%
	G_SLICE=always-malloc OPENBLAS_NUM_THREADS=1 $(EMULATOR) $<

E2E_SELECT_ := not slow
E2E_SELECT_asan := not slow and not release_only
E2E_SELECT_tsan := threaded and not slow and not release_only
PYTEST_IN_PARALLEL = $(PYTHON) -m pytest --numprocesses=auto --maxprocesses=4
test-e2e: $(BUILD)/stemd
	STEMD_BINARY=$(abspath $<) $(PYTEST_IN_PARALLEL) -q tests/e2e -m "$(E2E_SELECT_$(VARIANT))"

test-quality: $(BUILD)/stemd
	OPENBLAS_NUM_THREADS=1 STEMD_BINARY=$(abspath $<) PYTHONPATH=tests/e2e \
		$(PYTEST_IN_PARALLEL) -q -rP tests/quality

lint: lint-c lint-python

lint-c: $(patsubst %.c,build/tidy/%.ok,$(call TRACKED,'*.c'))
	clang-format-22 --dry-run --Werror $(call TRACKED,'*.c' '*.h')

# The analyser gets a quarter of its usual budget for each function, which halves the time.
ANALYSER := -Xclang -analyzer-config -Xclang max-nodes=56000
build/tidy/%.ok: %.c .clang-tidy $(call TRACKED,'*.h')
	@mkdir -p $(@D)
	@clang-tidy-22 --quiet $< -- $(PREPROCESS) $(ANALYSER) 2>$@.log || { cat $@.log; false; }
	@touch $@

$(TOOLS)/installed: scripts/packages/tools.pip
	$(PYTHON) -m venv --system-site-packages $(TOOLS)
	$(TOOLS)/bin/pip install --quiet -r $<
	@touch $@

lint-python: $(TOOLS)/installed
	$(TOOLS)/bin/ruff check $(call TRACKED,'*.py')
	$(TOOLS)/bin/ruff format --check $(call TRACKED,'*.py')
	$(TOOLS)/bin/mypy $(filter-out tests/e2e/% tests/peers/% tests/quality/% tests/arm64/%,$(call TRACKED,'*.py'))

format: $(TOOLS)/installed
	clang-format-22 -i $(call TRACKED,'*.c' '*.h')
	$(TOOLS)/bin/ruff format $(call TRACKED,'*.py')
