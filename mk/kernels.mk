# Each *_kernels.c is compiled once more for each CPU level; core/kernels/cpu.h picks at run time.
KERNELS := $(basename $(wildcard core/*/*_kernels.c))
# Unrolled loops with a variable count make gcc see uninitialised reads that cannot happen.
KERNEL_FLAGS := -ffp-contract=fast \
	$(if $(findstring clang,$(CC)),,-Wno-maybe-uninitialized)
LEVEL_FLAGS_avx2 := -mavx2 -mfma
LEVEL_FLAGS_avx512 := $(LEVEL_FLAGS_avx2) -mavx512f -mavx512dq -mavx512vl -mavx512bw -mavx512vnni \
	-mprefer-vector-width=512
LEVELS := $(if $(filter x86_64%,$(shell $(CC) -dumpmachine)),avx2 avx512)

$(BUILD)/obj/%_kernels.o: FILE_FLAGS := $(KERNEL_FLAGS)

# Sanitizers slow the vector levels up to fortyfold, mostly by keeping their sums out of registers.
# So ASan checks only their buffers, and TSan leaves out the networks' arithmetic. The plain level,
# which is the same source, gets every check.
$(addprefix $(BUILD)/obj/%.,$(LEVELS:=.o)): OPTIMISE_asan := -O3 -fno-trapping-math -fsanitize=address \
	-fno-sanitize-address-use-after-scope
$(foreach file,kernels/array kernels/product nn/nn demucs/demucs,$(LEVELS:%=$(BUILD)/obj/core/$(file)_kernels.%.o)): \
	OPTIMISE_tsan := $(OPTIMISE_)

define level_rules
$(BUILD)/obj/%.$(1).o: %.c
	@mkdir -p $$(@D)
	$$(COMPILE) $(KERNEL_FLAGS) $(LEVEL_FLAGS_$(1)) -DSD_LEVEL=$(1) -c $$< -o $$@
$(BUILD)/libstemd.a: $(KERNELS:%=$(BUILD)/obj/%.$(1).o)
endef
$(foreach level,$(LEVELS),$(eval $(call level_rules,$(level))))
