/* The framing of a ZIP file whose entries are stored as they are. An archive is each entry's header
 * followed by its content, and then the directory. ZIP64 is used only where a size needs it.
 *
 * An entry may be begun before its content is known. It is then a deflate stream of stored blocks,
 * any number of which may be empty, and ends with its descriptor. */
#ifndef ZIP_H
#define ZIP_H

#include <glib.h>
#include <stdint.h>

typedef struct {
    const char *name; /* ASCII */
    uint64_t size;
    uint32_t crc;
    time_t modified;
    bool in_blocks;       /* and under 4 GB */
    uint64_t block_count; /* not counting the descriptor's own */
} zip_entry;

enum { ZIP_BLOCK_BYTES = 65535 }; /* at most */

/* The caller frees what these return. */
GString *zip_header(const zip_entry *entry);
GString *zip_block_header(size_t size);
GString *zip_descriptor(const zip_entry *entry);
GString *zip_directory(const zip_entry *entries, size_t count);

#endif
