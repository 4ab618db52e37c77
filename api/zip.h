/* The framing of a ZIP file whose entries are stored as they are. An archive is each entry's header
 * followed by its content, and then the directory. ZIP64 is used only where a size needs it. */
#ifndef ZIP_H
#define ZIP_H

#include <glib.h>
#include <stdint.h>

typedef struct {
    const char *name; /* ASCII */
    uint64_t size;
    uint32_t crc;
    time_t modified;
} zip_entry;

/* The caller frees what these return. */
GString *zip_header(const zip_entry *entry);
GString *zip_directory(const zip_entry *entries, size_t count);

#endif
