/* File-system helpers. Those that return false leave the cause in errno. */
#ifndef FILES_H
#define FILES_H

#include <stddef.h>
#include <stdint.h>

#define MEGABYTE ((int64_t)1000 * 1000)

bool write_all(int fd, const void *data, size_t size);
/* Flushes a file or a folder to the disk. */
bool sync_path(const char *path);
/* Starts that for an open file, without waiting. */
void start_sync(int fd);
/* Succeeds if `path` does not exist. Never follows a symbolic link. */
bool remove_tree(const char *path);
/* On the file system that holds `path`; INT64_MAX if it cannot tell. */
int64_t free_disk_bytes(const char *path);

#endif
