#include "api/assets.h"

#include "api/headers.h"
#include "api/reply.h"
#include "api/routes.h"

#define PAGE_POLICY                                                                                \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "              \
    "media-src 'self' blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "            \
    "frame-ancestors 'none'"

bool get_asset(request *self)
{
    const char *path = strcmp(self->path, "/") == 0 ? "/web/index.html" : self->path;
    const asset *file = assets;
    while (file->path && strcmp(file->path, path) != 0)
        file++;
    if (!file->path)
        return fail_as(&self->problem, FAIL_NOT_FOUND, "no such file");
    if (!reply_with(self, MHD_HTTP_OK, header_type_of(path),
                    MHD_create_response_from_buffer(file->end - file->start, (void *)file->start,
                                                    MHD_RESPMEM_PERSISTENT)))
        return false;
    reply_header(self, "Content-Security-Policy", PAGE_POLICY);
    reply_header(self, "Referrer-Policy", "no-referrer");
    return true;
}
