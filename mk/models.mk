# The shipped weights are built into the library, so the program needs no files beside it.
MODELS := $(wildcard models/*.safetensors)
$(BUILD)/obj/core/nn/catalogue.o: $(MODELS)
$(BUILD)/obj/core/nn/catalogue.o: FILE_FLAGS := \
	'-DSHIPPED_MODELS=$(foreach name,$(MODELS:models/%.safetensors=%),MODEL($(subst -,_,$(name)),"$(name)"))'
