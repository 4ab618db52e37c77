#include "api/fetch.h"

#include "api/urls.h"

enum { MAX_REDIRECTS = 5, MIN_BYTES_PER_SECOND = 1000, BUFFER_BYTES = 256 << 10 };

typedef struct {
    request *origin;
    fetch_sink sink;
    CURL *handle;
    bool refused; /* by the sink */
} fetch;

static long status_of(const fetch *self)
{
    long status = 0;
    curl_easy_getinfo(self->handle, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

/* The body of any other reply is of no use, and could be endless. */
static size_t receive_bytes(char *bytes, size_t one, size_t size, void *context)
{
    fetch *self = context;
    if (status_of(self) != MHD_HTTP_OK)
        return 0;
    self->refused = !self->sink(self->origin, bytes, one * size);
    return self->refused ? 0 : one * size;
}

/* An Idempotency-Key says that the caller means to come back for the job. */
static int is_pointless(void *context, curl_off_t, curl_off_t, curl_off_t, curl_off_t)
{
    const request *origin = context;
    return origin->api->closing ||
           (request_hung_up(origin) && !request_header(origin, "Idempotency-Key"));
}

static CURLcode perform(fetch *self)
{
    CURL *handle = self->handle;
    curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, (long)BUFFER_BYTES);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, (long)MIN_BYTES_PER_SECOND);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME,
                     (long)self->origin->api->config->client_timeout);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive_bytes);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, self);
    curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, is_pointless);
    curl_easy_setopt(handle, CURLOPT_XFERINFODATA, self->origin);
    curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    return curl_easy_perform(handle);
}

static bool check_outcome(const fetch *self, CURLcode code)
{
    failure *why = &self->origin->problem;
    long status = status_of(self);
    if (self->refused)
        return false;
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return fail_as(why, FAIL_SHUTTING_DOWN, "the download was given up");
    if (status && status != MHD_HTTP_OK)
        return fail_as(why, FAIL_FETCH_FAILED, "the URL answered with status %ld", status);
    return code == CURLE_OK ||
           fail_as(why, FAIL_FETCH_FAILED, "cannot fetch the URL: %s", curl_easy_strerror(code));
}

bool fetch_url(request *self, const char *url, fetch_sink sink)
{
    g_autofree char *next = g_strdup(url);
    bool done = false;
    for (int redirects = 0; next && redirects <= MAX_REDIRECTS; redirects++) {
        fetch state = {.origin = self,
                       .sink = sink,
                       .handle = url_open(self->api->config->allowed_urls, next, &self->problem)};
        if (!state.handle)
            return false;
        done = check_outcome(&state, perform(&state));
        struct curl_header *location = nullptr;
        if (status_of(&state) / 100 == 3)
            curl_easy_header(state.handle, "Location", 0, CURLH_HEADER, -1, &location);
        g_autofree char *last = next;
        next = location ? url_resolve(last, location->value) : nullptr;
        curl_easy_cleanup(state.handle);
    }
    return done;
}
