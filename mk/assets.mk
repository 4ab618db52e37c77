# Builds the web page, the demo recording and the API's description into the program.
ASSETS := openapi.yaml $(wildcard api/web/* demo/*.flac)

# The folders are listed so that a removed file is noticed.
$(BUILD)/generated/assets.c: api/embed_assets $(ASSETS) $(wildcard api/web demo)
	@mkdir -p $(@D)
	api/embed_assets $(ASSETS) > $@

$(BUILD)/libprogram.a: $(call objects,$(BUILD)/generated/assets.c)
