/* A file that is pieced together from a job's stored objects and bytes in memory. */
#ifndef CONTENT_H
#define CONTENT_H

#include "api/request.h"

#define RESULT_LOST_MESSAGE "this job's files are no longer in the store; submit it again"

typedef struct content content;

/* For a request whose job has succeeded. */
content *content_new(request *origin);
/* Safe on nullptr, and after the request has ended. */
void content_free(content *self);

/* Takes `bytes`. */
void content_add_bytes(content *self, GString *bytes);
void content_add_part(content *self, const stored_file *file, int64_t offset, int64_t size);
void content_add_file(content *self, const stored_file *file);

int64_t content_size(const content *self);
/* The caller frees it. */
char *content_etag(const content *self);

/* Before the first read, limits it to a range. */
void content_select(content *self, int64_t start, int64_t length);
/* The next bytes: how many, 0 at the end, or -1 with the request's problem filled. */
ssize_t content_read(content *self, char *buffer, size_t size);

#endif
