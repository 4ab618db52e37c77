/* Sends a file that is pieced together from stored objects and bytes in memory, with Range, HEAD
 * and ETag. */
#ifndef DOWNLOAD_H
#define DOWNLOAD_H

#include "api/request.h"

typedef struct download download;

/* For a request whose job has succeeded. */
download *download_new(request *origin);
/* Takes `bytes`. */
void download_add_bytes(download *self, GString *bytes);
void download_add_file(download *self, const stored_file *file);
/* A handler's last step; takes `self`. `file_name` is UTF-8, or NULL to offer no name. */
bool download_reply(download *self, const char *type, const char *file_name);

#endif
