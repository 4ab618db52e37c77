# The web page's formatter, linter and type checker. Deno is only a tool here; see deno.json.
DENO := DENO_DIR=build/deno DENO_NO_UPDATE_CHECK=1 NO_COLOR=1 $(TOOLS)/bin/deno --quiet

.PHONY: lint-web format-web
lint: lint-web
format: format-web

lint-web: $(TOOLS)/installed
	$(DENO) fmt --check
	$(DENO) lint
	$(DENO) check api/web/app.js

format-web: $(TOOLS)/installed
	$(DENO) fmt
