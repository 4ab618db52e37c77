/* Files that are built into the program. api/embed_assets writes the table. */
#ifndef ASSETS_H
#define ASSETS_H

typedef struct {
    const char *path; /* as in a URL; NULL ends the table */
    const char *start, *end;
} asset;

extern const asset assets[];

#endif
