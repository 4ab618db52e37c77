/* Sends a file, with Range, HEAD and the conditions on its ETag. */
#ifndef DOWNLOAD_H
#define DOWNLOAD_H

#include "api/content.h"

/* A handler's last step; takes `file`. `file_name` is UTF-8, or nullptr to offer no name. */
bool reply_download(request *self, content *file, const char *type, const char *file_name);

#endif
