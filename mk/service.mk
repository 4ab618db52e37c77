# Checks of the service that need more time or more programs than `make test` may ask for.
# docs/quality.md says what each needs.
PYTEST = STEMD_BINARY=$(abspath $(BUILD)/stemd) $(PYTHON) -m pytest -q -s

.PHONY: test-soak test-cluster test-contract test-packages bench-service

# The end-to-end tests run these two again, on PostgreSQL and S3.
test-e2e test-cluster: | $(BUILD)/tests/test_queue $(BUILD)/tests/test_store

build/webhook-tools/installed: scripts/packages/webhooks.pip
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	@touch $@

test-e2e test-soak: | build/webhook-tools/installed

test-soak: $(BUILD)/stemd
	$(PYTEST) -m slow $(patsubst %,tests/e2e/test_%.py,soak health memory webhooks)

test-cluster: $(BUILD)/stemd
	$(PYTEST) tests/e2e/test_jobs.py tests/e2e/test_replicas.py tests/e2e/test_chaos.py

build/contract-tools/installed: scripts/packages/contract.pip
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	@touch $@

test-contract: $(BUILD)/stemd build/contract-tools/installed
	PATH="$(abspath build/contract-tools/bin):$$PATH" $(PYTEST) tests/e2e/test_contract.py

bench-service: $(BUILD)/stemd
	PYTHONPATH=tests/e2e $(PYTHON) tests/bench/bench_service.py $(ONLY)

test-packages:
	$(PYTEST) -m slow tests/e2e/test_install.py
