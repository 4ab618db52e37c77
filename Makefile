# `make` builds build/stemd. VARIANT=asan, tsan or arm64 builds under build/<variant> instead.
VARIANT ?=
BUILD := build$(if $(VARIANT),/$(VARIANT))

# OpenBLAS looks up 16,000 of its own symbols as it loads, which is quickest if it comes first.
CORE_PACKAGES := openblas lapacke fftw3f fftw3 soxr jansson
CODEC_PACKAGES := libavformat libavcodec libswresample libavutil
PROGRAM_PACKAGES := libmicrohttpd sqlite3
-include server/packages.mk

OPTIMISE_ := -O3 -fno-trapping-math
OPTIMISE_arm64 := $(OPTIMISE_)
OPTIMISE_asan := -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
OPTIMISE_tsan := -O1 -fsanitize=thread
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	-Wno-format-truncation $(if $(WERROR),-Werror)

# Libraries' headers count as system headers, so that warnings are about our code only.
LIBRARY_INCLUDES := $(patsubst -I%,-isystem %,\
	$(shell pkg-config --cflags $(CORE_PACKAGES) $(CODEC_PACKAGES) $(PROGRAM_PACKAGES)))
PREPROCESS := -std=c23 -D_GNU_SOURCE -I. -Icore/include --embed-dir=. $(LIBRARY_INCLUDES) \
	$(CPPFLAGS)
COMPILE = $(CC) $(PREPROCESS) -g1 -pthread -fno-math-errno -fPIC -fno-semantic-interposition \
	$(OPTIMISE_$(VARIANT)) $(WARNINGS) $(FILE_FLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) -pthread $(OPTIMISE_$(VARIANT)) -Wl,--as-needed $(LDFLAGS)
LIBRARIES := $(shell pkg-config --libs $(CORE_PACKAGES) $(PROGRAM_PACKAGES)) -lm

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
CORE_OBJECTS := $(call objects,$(wildcard core/*/*.c core/*/*/*.c))
PROGRAM_OBJECTS := $(call objects,$(filter-out server/main.c,\
	$(wildcard server/*.c server/*/*.c api/*.c)))
SUPPORT_OBJECTS := $(call objects,$(wildcard tests/support/*.c))
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))

.PHONY: all clean
.SECONDARY:
all: $(BUILD)/stemd

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/libstemd.a: $(CORE_OBJECTS)
$(BUILD)/libprogram.a: $(PROGRAM_OBJECTS)
$(BUILD)/libsupport.a: $(SUPPORT_OBJECTS)
$(BUILD)/%.a:
	@mkdir -p $(@D); rm -f $@
	$(AR) rcs $@ $(filter %.o,$^)

ARCHIVES := $(BUILD)/libprogram.a $(BUILD)/libstemd.a
$(BUILD)/stemd: $(BUILD)/obj/server/main.o $(ARCHIVES)
	$(LINK) $^ $(LIBRARIES) -o $@

$(BUILD)/tests/%: $(BUILD)/obj/tests/unit/%.o $(BUILD)/libsupport.a $(ARCHIVES)
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) $(filter %.a,$^) $(LIBRARIES) $(TEST_FLAGS) -lcmocka -o $@
$(BUILD)/tests/test_allocation: TEST_FLAGS := -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc

clean:
	rm -rf build

include $(wildcard mk/*.mk)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
