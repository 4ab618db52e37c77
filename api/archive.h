/* The ZIP of what `stemd separate` would write for a request's job. */
#ifndef ARCHIVE_H
#define ARCHIVE_H

#include "api/content.h"

content *archive_whole(request *self);

/* An archive can also be begun while the job runs, with result.json as its first entry: the
 * opening, any number of fillers, and the rest once the job has succeeded. */
void archive_add_opening(const request *self, GString *out);
void archive_add_filler(GString *out);
content *archive_rest(request *self, uint64_t fillers);

#endif
