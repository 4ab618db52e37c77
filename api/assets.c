/* Serves the files that are built into the program. */
#include "api/headers.h"
#include "api/reply.h"
#include "api/routes.h"
#include "scripts/embedded.h"

extern const sd_embedded assets[]; /* named as in a URL; see mk/assets.mk */

#define PAGE_POLICY                                                                                \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "              \
    "media-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "            \
    "frame-ancestors 'none'"

bool get_asset(request *self)
{
    const char *path = strcmp(self->path, "/") == 0 ? "/web/index.html" : self->path;
    const sd_embedded *file = assets;
    while (file->name && strcmp(file->name, path) != 0)
        file++;
    if (!file->name)
        return fail_as(&self->problem, FAIL_NOT_FOUND, "no such file");
    if (!reply_with(self, MHD_HTTP_OK, header_type_of(path),
                    MHD_create_response_from_buffer(file->size, (void *)file->bytes,
                                                    MHD_RESPMEM_PERSISTENT)))
        return false;
    reply_header(self, "Content-Security-Policy", PAGE_POLICY);
    reply_header(self, "Referrer-Policy", "no-referrer");
    return true;
}
