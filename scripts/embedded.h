/* Files that are built into the program. scripts/embed writes tables of them. */
#ifndef SD_EMBEDDED_H
#define SD_EMBEDDED_H

#include <stddef.h>

typedef struct {
    const char *name; /* nullptr ends a table */
    const unsigned char *bytes;
    size_t size;
} sd_embedded;

#endif
