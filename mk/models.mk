# The shipped weights are built into the library, so the program needs no files beside it.
MODELS := $(wildcard models/*.safetensors)
$(BUILD)/generated/models.c: scripts/embed $(MODELS) models
	@mkdir -p $(@D)
	scripts/embed sd_shipped_models \
		$(foreach file,$(MODELS),$(file:models/%.safetensors=%)=$(file)) > $@

$(BUILD)/libstemd.a: $(call objects,$(BUILD)/generated/models.c)
