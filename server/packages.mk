PROGRAM_PACKAGES += glib-2.0 libdeflate libpq libcurl
