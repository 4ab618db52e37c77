# `make fuzz` runs every tests/fuzz/fuzz_<name>.c under libFuzzer, and `make fuzz-<name>` just one.
# Beside a target may lie fuzz_<name>.dict, and fuzz_<name>.sh, which writes seeds to the current
# folder. The corpus and any findings stay under build/fuzz. Needs clang-22 and its runtime.
FUZZ_SECONDS ?= 600
FUZZ_FLAGS ?=
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
OPTIMISE_fuzz := $(OPTIMISE_asan) -fsanitize=fuzzer-no-link

# No parser reaches the kernels, which take clang minutes to instrument.
$(addprefix build/fuzz/%,_kernels.o .avx2.o .avx512.o): OPTIMISE_fuzz := -O0

.PHONY: fuzz
fuzz: $(addprefix fuzz-,$(FUZZ_NAMES))

fuzz-%: tests/fuzz/fuzz_%.c
	$(MAKE) VARIANT=fuzz CC=clang-22 WARNINGS= build/fuzz/fuzz_$*
	@mkdir -p build/fuzz/corpus/$*
	$(if $(wildcard $(<:.c=.sh)),cd build/fuzz/corpus/$* && sh $(abspath $(<:.c=.sh)))
	build/fuzz/fuzz_$* build/fuzz/corpus/$* -max_total_time=$(FUZZ_SECONDS) -timeout=20 \
		-artifact_prefix=build/fuzz/$*- -print_final_stats=1 \
		$(addprefix -dict=,$(wildcard $(<:.c=.dict))) $(FUZZ_FLAGS)

$(BUILD)/fuzz_%: $(BUILD)/obj/tests/fuzz/fuzz_%.o $(ARCHIVES)
	$(LINK) -fsanitize=fuzzer $^ $(LIBRARIES) -o $@
