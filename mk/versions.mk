# The oldest tools and libraries that will do. An older one fails here, by name, and not in the
# middle of the build.
MINIMUM_VERSIONS := glib-2.0 >= 2.68, libcurl >= 7.85, libpq >= 14, sqlite3 >= 3.35, \
	jansson >= 2.13, libavformat >= 59.27

.PHONY: check-versions
$(CORE_OBJECTS) $(PROGRAM_OBJECTS) $(CODEC): | check-versions
check-versions:
	@printf '#if __GNUC__ < 16 && __clang_major__ < 22\n#error\n#endif\n' | $(CC) -E - >/dev/null 2>&1 || \
		{ echo "stemd needs GCC 16 or clang 22, or later; name yours with CC=" >&2; false; }
	@pkg-config --print-errors --exists '$(MINIMUM_VERSIONS)'
