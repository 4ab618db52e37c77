# Comparisons with other people's implementations, outside the default test command.
PEERS := build/peers

.PHONY: test-peers bench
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
	STEMD_BINARY=$(abspath $<) PYTHONPATH=tests/e2e $(PEERS)/bin/python -m pytest -q tests/peers

# BENCH="--full", or some of the sections that tests/bench/bench.py lists.
bench: $(BUILD)/stemd $(BUILD)/tests/kernel_shares $(PEERS)/installed
	OPENBLAS_NUM_THREADS=1 STEMD_BINARY=$(abspath $<) PYTHONPATH=tests/e2e \
		$(PEERS)/bin/python -u tests/bench/bench.py $(BENCH)
