# The program in codec/ is built into the library, which runs it for every format but plain WAV.
CODEC := $(BUILD)/stemd-codec
CODEC_FLAGS := $(if $(filter asan,$(VARIANT)),$(OPTIMISE_asan),-O2 -s)

$(CODEC): $(wildcard codec/*) core/audio/codec_protocol.h core/audio/tags.h core/include/stemd.h
	@mkdir -p $(@D)
	$(CC) $(PREPROCESS) $(CODEC_FLAGS) $(WARNINGS) $(CFLAGS) $(LDFLAGS) $(filter %.c,$^) \
		$(shell pkg-config --libs $(CODEC_PACKAGES)) -lm -o $@

$(BUILD)/obj/core/audio/codec_process.o: $(CODEC)
$(BUILD)/obj/core/audio/codec_process.o: private FILE_FLAGS := '-DCODEC_PROGRAM=<$(CODEC)>'
