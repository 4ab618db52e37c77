#include "api/job_text.h"

#include "api/job_view.h"
#include "server/jobs/cost_log.h"

typedef struct {
    request *origin;
    char *text;              /* with an empty log */
    const char *tail;        /* from where the entries belong */
    json_int_t sent, length; /* in entries; the length is negative until it is known */
} log_text;

static bool add_entries(log_text *self, lease of, GString *out)
{
    request *origin = self->origin;
    json_auto_t *costs = cost_log_read(&origin->api->jobs->queue, of, self->sent, &origin->problem);
    if (json_array_size(costs) == 0)
        return costs && fail_as(&origin->problem, FAIL_NOT_FOUND, "the job has been deleted");
    g_autofree char *array = json_dumps(costs, JSON_LINE);
    g_string_append_printf(out, "%s%.*s", self->sent ? "," : "", (int)strlen(array) - 2, array + 1);
    self->sent += (json_int_t)json_array_size(costs);
    return true;
}

static stream_step next_text(void *state, GString *out)
{
    log_text *self = state;
    request *origin = self->origin;
    lease of = {.id = origin->job_id, .attempt = origin->job->attempt};
    if (self->length < 0) {
        self->length = cost_log_length(&origin->api->jobs->queue, of, &origin->problem);
        g_string_append_len(out, self->text, self->tail - self->text);
    }
    if (self->length < 0 || (self->sent < self->length && !add_entries(self, of, out)))
        return STREAM_BROKEN;
    if (self->sent < self->length) {
        request_hold_job(origin);
        return STREAM_MORE;
    }
    g_string_append_printf(out, "%s\n", self->tail);
    return STREAM_ENDED;
}

static void free_text(void *state)
{
    g_free(((log_text *)state)->text);
    g_free(state);
}

/* The log becomes the last member of `holder`, which is the last object in `document`, or nullptr.
 */
static stream_source text_with_log(request *origin, const json_t *document, json_t *holder)
{
    json_object_set_new(holder, "costs", json_array());
    char *text = json_dumps(document, JSON_LINE);
    log_text *self = g_new(log_text, 1);
    *self = (log_text){.origin = origin,
                       .text = text,
                       .tail = holder ? strrchr(text, ']') : text,
                       .length = holder ? -1 : 0};
    return (stream_source){.next = next_text, .free = free_text, .state = self};
}

stream_source job_text(request *self)
{
    json_auto_t *view = job_for_caller(self, self->job);
    return text_with_log(
        self, view, self->job->status == JOB_SUCCEEDED ? json_object_get(view, "result") : nullptr);
}

stream_source cost_log_text(request *self)
{
    json_auto_t *document = json_object();
    return text_with_log(self, document, document);
}

bool reply_job(request *self, unsigned status)
{
    return reply_stream(self, status, "application/json", job_text(self));
}
