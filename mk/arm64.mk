# `make arm64` cross-builds build/arm64/stemd, and `make test-arm64` runs it under qemu-user.
# It uses clang, because Debian 12's cross GCC is too old for C23.
SYSROOT := $(abspath build/sysroot)
ARM64_LIBRARIES := $(SYSROOT)/usr/lib/aarch64-linux-gnu
ARM64_MAKE = PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) \
	PKG_CONFIG_LIBDIR=$(ARM64_LIBRARIES)/pkgconfig:$(SYSROOT)/usr/share/pkgconfig \
	$(MAKE) VARIANT=arm64 AR=aarch64-linux-gnu-ar \
		CC='clang-22 --target=aarch64-linux-gnu --sysroot=$(SYSROOT)'

.PHONY: arm64 test-arm64 test-emulated
$(SYSROOT)/unpacked: scripts/packages/build.apt
	scripts/install-packages scripts/packages/arm64/cross.apt
	scripts/arm64-sysroot $(SYSROOT)
	@touch $@

arm64: $(SYSROOT)/unpacked
	+$(ARM64_MAKE)

test-arm64: $(SYSROOT)/unpacked build/stemd
	+$(ARM64_MAKE) test-unit test-emulated

ifeq ($(VARIANT),arm64)
# It is a hundred times slower, so the property tests try fewer cases.
export TRIALS ?= 2
EMULATOR := qemu-aarch64 -cpu cortex-a72 -L $(SYSROOT)

# qemu-user cannot start another arm64 program, so the tests hold this machine's codec process.
$(UNIT_TESTS): $(BUILD)/native_codec.o
$(BUILD)/native_codec.o: core/audio/codec_process.c build/stemd-codec
	$(COMPILE) '-DCODEC_PROGRAM=<build/stemd-codec>' -c $< -o $@

test-emulated: $(BUILD)/stemd
	STEMD_EMULATED='$(EMULATOR) $(abspath $<)' PYTHONPATH=tests/e2e $(PYTHON) -m pytest -q tests/arm64
endif
