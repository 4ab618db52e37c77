/* Building a request's reply. The functions that return bool are a handler's last step. */
#ifndef REPLY_H
#define REPLY_H

#include "api/request.h"

/* `response` may be nullptr, for one that could not be made. */
bool reply_with(request *self, unsigned status, const char *type, struct MHD_Response *response);
/* These two take `text`, which is from malloc, and `body`. */
bool reply_text(request *self, unsigned status, const char *type, char *text);
bool reply_json(request *self, unsigned status, json_t *body);
bool reply_empty(request *self, unsigned status);
/* Replies with self->problem. */
bool reply_problem(request *self);

/* After one of the above. */
[[gnu::format(printf, 3, 4)]] void reply_header(request *self, const char *name, const char *format,
                                                ...);

/* Names a download; `file_name` is UTF-8. */
void reply_offer_as(request *self, const char *file_name);

/* An RFC 9457 problem document. */
json_t *problem_to_json(failure_code code, const char *detail);

#endif
