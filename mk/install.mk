PREFIX ?= /usr/local
INTO = $(DESTDIR)$(PREFIX)
VERSION := $(shell sed -n 's/^.define STEMD_VERSION "\(.*\)"/\1/p' core/include/stemd.h)
MODEL_FILES = $(wildcard models/*.safetensors models/*.md models/*/*.md models/*/*.json)

.PHONY: install install-program deb
# The program holds its models and its web page, and needs no other file of ours.
install-program: $(BUILD)/stemd
	install -D -s $< "$(INTO)/bin/stemd"
	install -D -m644 demo/CREDITS.md "$(INTO)/share/doc/stemd/demo-credits.md"
	install -m644 -t "$(INTO)/share/doc/stemd" $(wildcard README.md docs/*.md)
	install -D -m644 -t "$(INTO)/share/doc/stemd/guides" docs/guides/*.md

# Raise the number whenever a released struct changes its size.
SHARED := libstemd.so.0
$(BUILD)/$(SHARED): $(BUILD)/libstemd.a
	echo '{ global: stemd_*; local: *; };' > $(BUILD)/exports
	$(LINK) -shared -Wl,-soname,$(SHARED),--version-script=$(BUILD)/exports,--no-undefined \
		-Wl,--whole-archive $< -Wl,--no-whole-archive $(LIBRARIES) -o $@

install: install-program $(BUILD)/libstemd.a $(BUILD)/$(SHARED)
	install -D -s -m644 $(BUILD)/$(SHARED) "$(INTO)/lib/$(SHARED)"
	ln -sf $(SHARED) "$(INTO)/lib/libstemd.so"
	install -D -m644 -t "$(INTO)/share/doc/stemd/examples" examples/*.c examples/*.py
	install -D -m644 $(BUILD)/libstemd.a "$(INTO)/lib/libstemd.a"
	install -D -m644 core/include/stemd.h "$(INTO)/include/stemd.h"
	for file in $(MODEL_FILES); do install -D -m644 $$file "$(INTO)/share/stemd/$$file"; done
	packaging/make-man $(BUILD)/stemd > $(BUILD)/stemd.1
	install -D -m644 $(BUILD)/stemd.1 "$(INTO)/share/man/man1/stemd.1"
	sed 's|@PREFIX@|$(PREFIX)|; s|@VERSION@|$(VERSION)|; s|@REQUIRES@|$(CORE_PACKAGES)|' \
		packaging/stemd.pc.in > $(BUILD)/stemd.pc
	install -D -m644 $(BUILD)/stemd.pc "$(INTO)/lib/pkgconfig/stemd.pc"

deb: $(BUILD)/stemd
	rm -rf $(BUILD)/deb
	$(MAKE) install PREFIX=/usr DESTDIR=$(BUILD)/deb
	packaging/make-deb $(BUILD)/deb $(VERSION) $(CODEC)
