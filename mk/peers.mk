# Comparisons with other people's implementations, outside the default test command.
PEERS := build/peers
BENCHMARK = OPENBLAS_NUM_THREADS=1 STEMD_BINARY=$(abspath $<) STEMD_MODELS_DIR=/nonexistent \
	PYTHONPATH=tests/e2e $(PEERS)/bin/python -u tests/bench/bench.py

.PHONY: test-peers test-demucs bench bench-demucs
$(PEERS)/installed: scripts/packages/peers.pip
	python3 -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet -r $<
	@touch $@

$(BUILD)/tests/from_start: $(BUILD)/obj/tests/peers/from_start.o $(BUILD)/libstemd.a
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBRARIES) -o $@

$(BUILD)/tests/kernel_shares: $(call objects,$(wildcard tests/bench/*.c)) \
		$(LEVELS:%=$(BUILD)/obj/tests/bench/limit_kernels.%.o) $(BUILD)/libstemd.a
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBRARIES) -o $@

test-peers: $(BUILD)/stemd $(BUILD)/tests/from_start $(PEERS)/installed
	STEMD_BINARY=$(abspath $<) PYTHONPATH=tests/e2e $(PEERS)/bin/python -m pytest -q tests/peers \
		--ignore tests/peers/test_demucs.py

# PyTorch is large, so Demucs gets a Python of its own. TORCH_PYTHON may name one that has it.
TORCH_PYTHON ?= build/torch/bin/python
build/torch/bin/python:
	python3 -m venv build/torch
	build/torch/bin/pip install --quiet -r scripts/packages/demucs.pip
	build/torch/bin/pip install --quiet --no-deps demucs==4.1.0

test-demucs: $(BUILD)/stemd $(TORCH_PYTHON)
	STEMD_BINARY=$(abspath $<) PYTHONPATH=tests/e2e $(TORCH_PYTHON) -m pytest -q -rP tests/peers/test_demucs.py

bench-demucs: $(BUILD)/stemd $(PEERS)/installed $(TORCH_PYTHON)
	$(BENCHMARK) demucs --torch-python $(TORCH_PYTHON)

# BENCH="--full", or some of the sections that tests/bench/bench.py lists.
bench: $(BUILD)/stemd $(BUILD)/tests/kernel_shares $(PEERS)/installed
	$(BENCHMARK) $(BENCH)
