# Builds the web page, the demo recording and the API's description into the program.
WEB_FILES := $(wildcard api/web/* demo/*.flac)

# The folders are listed so that a removed file is noticed.
$(BUILD)/generated/assets.c: scripts/embed openapi.yaml $(WEB_FILES) $(wildcard api/web demo)
	@mkdir -p $(@D)
	scripts/embed assets /openapi.yaml=openapi.yaml \
		$(foreach file,$(WEB_FILES),/web/$(notdir $(file))=$(file)) > $@

$(BUILD)/libprogram.a: $(call objects,$(BUILD)/generated/assets.c)
