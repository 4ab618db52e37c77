#include "server/store/s3_client.h"

#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "server/store/s3_credentials.h"
#include "server/support/files.h"
#include "server/support/system.h"

#define STALL_SECONDS 15.0
#define SLOW_STALL_SECONDS 600.0
#define RETRY_SECONDS 3.0

enum { IDLE_SESSIONS = 16, CONNECT_SECONDS = 5, POLL_MS = 100, BUFFER_BYTES = 64 << 10 };

/* A session is a multi handle, which keeps its connection open. Unlike curl_easy_perform, it lets a
 * download advance at its reader's pace. */
struct s3_client {
    char *bucket_url, *signing;
    pthread_mutex_t mutex;
    CURLM *idle[IDLE_SESSIONS];
    int idle_count;
};

/* One try at a request. */
typedef struct {
    s3_client *client;
    s3_request *request;
    CURLM *session;
    CURL *handle; /* nullptr before it begins and after it is closed */
    struct curl_slist *headers;
    GString *error_text;
    int64_t sent;
    double last_active;
    bool ended;
    CURLcode code;
    int write_error;
} transfer;

s3_client *s3_client_open(const s3_settings *settings, const char *bucket)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    s3_client *client = g_new0(s3_client, 1);
    client->bucket_url = settings->endpoint ? g_build_path("/", settings->endpoint, bucket, nullptr)
                                            : g_strdup_printf("https://s3.%s.amazonaws.com/%s",
                                                              settings->region, bucket);
    client->signing = g_strdup_printf("aws:amz:%s:s3", settings->region);
    pthread_mutex_init(&client->mutex, nullptr);
    return client;
}

void s3_client_close(s3_client *client)
{
    for (int i = 0; i < client->idle_count; i++)
        curl_multi_cleanup(client->idle[i]);
    g_free(client->bucket_url);
    g_free(client->signing);
    g_free(client);
    curl_global_cleanup();
}

static CURLM *acquire_session(s3_client *client)
{
    pthread_mutex_lock(&client->mutex);
    CURLM *session = client->idle_count ? client->idle[--client->idle_count] : curl_multi_init();
    pthread_mutex_unlock(&client->mutex);
    return session;
}

static void release_session(s3_client *client, CURLM *session)
{
    pthread_mutex_lock(&client->mutex);
    if (session && client->idle_count < IDLE_SESSIONS)
        client->idle[client->idle_count++] = session;
    else
        curl_multi_cleanup(session);
    pthread_mutex_unlock(&client->mutex);
}

static long status_of(const transfer *state)
{
    long status = 0;
    curl_easy_getinfo(state->handle, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

/* A service that ignores Range answers 200, with bytes from the object's start. */
static bool is_accepted(const transfer *state)
{
    bool skips = strcmp(state->request->method, "GET") == 0 && state->request->offset > 0;
    return skips ? status_of(state) == 206 : status_of(state) / 100 == 2;
}

static size_t send_bytes(char *buffer, size_t one, size_t size, void *context)
{
    transfer *state = context;
    const s3_request *request = state->request;
    size_t wanted = MIN(one * size, (size_t)(request->size - state->sent));
    ssize_t got = pread(request->fd, buffer, wanted, request->offset + state->sent);
    state->sent += got;
    state->last_active = monotonic_seconds();
    return got < 0 ? CURL_READFUNC_ABORT : (size_t)got;
}

static size_t receive_bytes(char *data, size_t one, size_t size, void *context)
{
    enum { MAX_ERROR_BYTES = 16 << 10 };
    transfer *state = context;
    const s3_request *request = state->request;
    bool accepted = is_accepted(state);
    state->last_active = monotonic_seconds();
    if (accepted && request->reply)
        g_string_append_len(request->reply, data, (gssize)(one * size));
    else if (accepted && request->fd > 0 && strcmp(request->method, "GET") == 0)
        state->write_error = write_all(request->fd, data, one * size) ? 0 : errno;
    else if (state->error_text->len < MAX_ERROR_BYTES)
        g_string_append_len(state->error_text, data, (gssize)(one * size));
    return state->write_error ? 0 : one * size;
}

static void set_method(transfer *state)
{
    const s3_request *request = state->request;
    CURL *handle = state->handle;
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request->method);
    if (strcmp(request->method, "PUT") == 0) {
        curl_easy_setopt(handle, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(handle, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->size);
        curl_easy_setopt(handle, CURLOPT_READFUNCTION, send_bytes);
        curl_easy_setopt(handle, CURLOPT_READDATA, state);
    } else if (request->body) {
        curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request->body);
    } else if (request->size) {
        g_autofree char *range = g_strdup_printf("%" PRId64 "-%" PRId64, request->offset,
                                                 request->offset + request->size - 1);
        curl_easy_setopt(handle, CURLOPT_RANGE, range);
    }
}

static void set_signing(transfer *state, const s3_credentials *keys)
{
    state->headers = curl_slist_append(nullptr, "x-amz-content-sha256: UNSIGNED-PAYLOAD");
    state->headers = curl_slist_append(state->headers, "Content-Type: application/octet-stream");
    if (keys->session_token) {
        g_autofree char *line = g_strconcat("x-amz-security-token: ", keys->session_token, nullptr);
        state->headers = curl_slist_append(state->headers, line);
    }
    curl_easy_setopt(state->handle, CURLOPT_HTTPHEADER, state->headers);
    curl_easy_setopt(state->handle, CURLOPT_AWS_SIGV4, state->client->signing);
    curl_easy_setopt(state->handle, CURLOPT_USERNAME, keys->access_key);
    curl_easy_setopt(state->handle, CURLOPT_PASSWORD, keys->secret_key);
}

static bool begin_transfer(transfer *state, s3_client *client, s3_request *request, failure *why)
{
    g_auto(s3_credentials) keys = {};
    if (!s3_credentials_read(&keys, why))
        return false;
    CURL *handle = curl_easy_init();
    if (!handle)
        return fail_as(why, FAIL_OUT_OF_MEMORY, "out of memory");
    *state = (transfer){.client = client,
                        .request = request,
                        .session = acquire_session(client),
                        .handle = handle,
                        .error_text = g_string_new(nullptr),
                        .last_active = monotonic_seconds()};
    g_autofree char *url = g_strconcat(client->bucket_url, "/", request->key ? request->key : "",
                                       request->query ? "?" : nullptr, request->query, nullptr);
    curl_easy_setopt(handle, CURLOPT_URL, url);
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, (long)BUFFER_BYTES);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive_bytes);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, state);
    set_signing(state, &keys);
    set_method(state);
    if (request->reply)
        g_string_truncate(request->reply, 0);
    state->ended = curl_multi_add_handle(state->session, handle) != CURLM_OK;
    state->code = CURLE_FAILED_INIT;
    return true;
}

static void advance(transfer *state)
{
    const s3_request *request = state->request;
    int count;
    curl_multi_poll(state->session, nullptr, 0, POLL_MS, nullptr);
    curl_multi_perform(state->session, &count);
    const CURLMsg *done = curl_multi_info_read(state->session, &count);
    bool stopped = request->stop && *request->stop;
    state->ended = done || stopped ||
                   monotonic_seconds() - state->last_active >
                       (request->is_slow ? SLOW_STALL_SECONDS : STALL_SECONDS);
    state->code = done      ? done->data.result
                  : stopped ? CURLE_ABORTED_BY_CALLBACK
                            : CURLE_OPERATION_TIMEDOUT;
}

static void close_transfer(transfer *state)
{
    if (!state->handle)
        return;
    curl_multi_remove_handle(state->session, state->handle);
    g_clear_pointer(&state->handle, curl_easy_cleanup);
    release_session(state->client, state->session);
    curl_slist_free_all(state->headers);
    g_string_free(state->error_text, TRUE);
}

char *s3_next_element(const char **xml, const char *tag)
{
    g_autofree char *opening = g_strdup_printf("<%s>", tag);
    const char *start = strstr(*xml, opening);
    if (!start)
        return nullptr;
    start += strlen(opening);
    *xml = start + strcspn(start, "<");
    return g_strdup_printf("%.*s", (int)(*xml - start), start);
}

static failure_code failure_for(long status, const char *name)
{
    if (g_strcmp0(name, "NoSuchKey") == 0 || status == 416)
        return FAIL_NOT_FOUND;
    /* NoSuchUpload is what a repeat gets if the reply to a completed upload was lost. */
    static const char *const passing[] = {"RequestTimeout", "OperationAborted", "NoSuchUpload",
                                          "IncompleteBody", nullptr};
    bool may_pass = status / 100 == 5 || status / 100 == 2 || status == 408 || status == 429 ||
                    (name && g_strv_contains(passing, name));
    return may_pass ? FAIL_STORAGE_UNAVAILABLE : FAIL_STORAGE_REFUSED;
}

static bool check_reply(const transfer *state, failure *why)
{
    errno = state->write_error;
    if (errno)
        return fail_errno(why, "copy a file from the store");
    if (state->code != CURLE_OK)
        return fail_as(why, FAIL_STORAGE_UNAVAILABLE, "S3: %s", curl_easy_strerror(state->code));
    /* Completing a multipart upload can fail after its 200 has gone out. */
    const char *xml = state->error_text->str;
    if (is_accepted(state) && !strstr(xml, "<Error>"))
        return true;
    long status = status_of(state);
    g_autofree char *name = s3_next_element(&xml, "Code");
    return fail_as(why, failure_for(status, name), "S3 answered %ld %s", status, name ? name : "");
}

/* Start as zero. */
typedef struct {
    int failures;
    double deadline;
} retries;

/* Pauses, and says whether to try again. */
static bool may_retry(retries *self, const s3_request *request, const failure *why)
{
    if (self->failures == 0)
        self->deadline = monotonic_seconds() + RETRY_SECONDS;
    if (why->code != FAIL_STORAGE_UNAVAILABLE || (request->stop && *request->stop) ||
        monotonic_seconds() > self->deadline)
        return false;
    sleep_seconds(backoff_seconds(0.05, self->failures++, 1));
    return true;
}

static bool send_once(s3_client *client, s3_request *request, failure *why)
{
    if (request->fd > 0)
        lseek(request->fd, 0, SEEK_SET); /* a download starts over */
    transfer state;
    if (!begin_transfer(&state, client, request, why))
        return false;
    while (!state.ended)
        advance(&state);
    bool done = check_reply(&state, why);
    struct curl_header *etag;
    if (curl_easy_header(state.handle, "ETag", 0, CURLH_HEADER, -1, &etag) == CURLHE_OK)
        g_strlcpy(request->etag, etag->value, sizeof request->etag);
    close_transfer(&state);
    return done;
}

bool s3_send(s3_client *client, s3_request *request, failure *why)
{
    retries tries = {};
    while (!send_once(client, request, why))
        if (!may_retry(&tries, request, why))
            return false;
    return true;
}

typedef struct {
    store_reader base;
    s3_client *client;
    char *key;
    int64_t offset, end; /* of what is still to be read */
    s3_request request;
    transfer state;
    size_t taken; /* of request.reply */
} range_reader;

static bool refill(range_reader *self, failure *why)
{
    g_string_truncate(self->request.reply, 0);
    self->taken = 0;
    if (!self->state.handle) {
        self->request.offset = self->offset;
        self->request.size = self->end - self->offset;
        if (!begin_transfer(&self->state, self->client, &self->request, why))
            return false;
    }
    self->state.last_active = monotonic_seconds(); /* the pause until now was the reader's */
    while (!self->state.ended && self->request.reply->len == 0)
        advance(&self->state);
    if (self->request.reply->len > 0)
        return true;
    if (check_reply(&self->state, why))
        failure_set(why, FAIL_NOT_FOUND, "a stored file is cut short");
    close_transfer(&self->state);
    return false;
}

static size_t read_range(store_reader *base, void *buffer, size_t size, failure *why)
{
    range_reader *self = (range_reader *)base;
    const GString *arrived = self->request.reply;
    for (retries tries = {}; self->taken == arrived->len && !refill(self, why);)
        if (!may_retry(&tries, &self->request, why))
            return 0;
    size = MIN(MIN(size, arrived->len - self->taken), (size_t)(self->end - self->offset));
    memcpy(buffer, arrived->str + self->taken, size);
    self->taken += size;
    self->offset += (int64_t)size;
    return size;
}

static void close_reader(store_reader *base)
{
    range_reader *self = (range_reader *)base;
    close_transfer(&self->state);
    g_string_free(self->request.reply, TRUE);
    g_free(self->key);
    g_free(self);
}

store_reader *s3_open_range(s3_client *client, const char *key, int64_t offset, int64_t size)
{
    range_reader *self = g_new(range_reader, 1);
    char *own_key = g_strdup(key);
    *self = (range_reader){
        .base = {.read = read_range, .close = close_reader},
        .client = client,
        .key = own_key,
        .offset = offset,
        .end = offset + size,
        .request = {.method = "GET", .key = own_key, .reply = g_string_new(nullptr)}};
    return &self->base;
}
