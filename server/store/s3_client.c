#include "server/store/s3_client.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <unistd.h>

#include "server/support/files.h"
#include "server/support/system.h"

enum { TRIES = 3, IDLE_HANDLES = 16, CONNECT_SECONDS = 5, STALL_SECONDS = 30 };

struct s3_client {
    char *bucket_url, *signing, *credentials;
    struct curl_slist *headers;
    pthread_mutex_t mutex;
    CURL *idle[IDLE_HANDLES];
    int idle_count;
};

typedef struct {
    s3_request *request;
    CURL *handle;
    int64_t sent;
    GString *text; /* the reply, unless it goes to a file */
    failure *why;
    bool write_failed;
} transfer;

s3_client *s3_client_open(const s3_settings *settings, const char *bucket)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    s3_client *client = g_new0(s3_client, 1);
    client->bucket_url = settings->endpoint ? g_build_path("/", settings->endpoint, bucket, NULL)
                                            : g_strdup_printf("https://s3.%s.amazonaws.com/%s",
                                                              settings->region, bucket);
    client->signing = g_strdup_printf("aws:amz:%s:s3", settings->region);
    client->credentials = g_strdup_printf("%s:%s", settings->access_key, settings->secret_key);
    client->headers = curl_slist_append(NULL, "x-amz-content-sha256: UNSIGNED-PAYLOAD");
    client->headers = curl_slist_append(client->headers, "Content-Type: application/octet-stream");
    if (settings->session_token) {
        g_autofree char *line =
            g_strconcat("x-amz-security-token: ", settings->session_token, NULL);
        client->headers = curl_slist_append(client->headers, line);
    }
    pthread_mutex_init(&client->mutex, NULL);
    return client;
}

void s3_client_close(s3_client *client)
{
    for (int i = 0; i < client->idle_count; i++)
        curl_easy_cleanup(client->idle[i]);
    curl_slist_free_all(client->headers);
    g_free(client->bucket_url);
    g_free(client->signing);
    g_free(client->credentials);
    g_free(client);
    curl_global_cleanup();
}

static CURL *acquire_handle(s3_client *client)
{
    pthread_mutex_lock(&client->mutex);
    CURL *handle = client->idle_count ? client->idle[--client->idle_count] : curl_easy_init();
    pthread_mutex_unlock(&client->mutex);
    return handle;
}

static void release_handle(s3_client *client, CURL *handle)
{
    curl_easy_reset(handle);
    pthread_mutex_lock(&client->mutex);
    if (client->idle_count < IDLE_HANDLES)
        client->idle[client->idle_count++] = handle;
    else
        curl_easy_cleanup(handle);
    pthread_mutex_unlock(&client->mutex);
}

static long status_of(const transfer *state)
{
    long status = 0;
    curl_easy_getinfo(state->handle, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t send_bytes(char *buffer, size_t one, size_t size, void *context)
{
    transfer *state = context;
    const s3_request *request = state->request;
    size_t wanted = MIN(one * size, (size_t)(request->size - state->sent));
    ssize_t got = pread(request->fd, buffer, wanted, request->offset + state->sent);
    state->sent += got;
    return got < 0 ? CURL_READFUNC_ABORT : (size_t)got;
}

static size_t receive_bytes(char *data, size_t one, size_t size, void *context)
{
    transfer *state = context;
    bool to_file = state->request->fd > 0 && strcmp(state->request->method, "GET") == 0;
    if (!to_file || status_of(state) != 200)
        g_string_append_len(state->text, data, (gssize)(one * size));
    else if (!write_all(state->request->fd, data, one * size))
        state->write_failed = !fail_errno(state->why, "copy a file from the store");
    return state->write_failed ? 0 : one * size;
}

static int check_stop(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    (void)a, (void)b, (void)c, (void)d;
    const s3_request *request = context;
    return request->stop && *request->stop;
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

static CURLcode perform(const s3_client *client, transfer *state)
{
    const s3_request *request = state->request;
    CURL *handle = state->handle;
    g_autofree char *url = g_strconcat(client->bucket_url, "/", request->key ? request->key : "",
                                       request->query ? "?" : NULL, request->query, NULL);
    curl_easy_setopt(handle, CURLOPT_URL, url);
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle, CURLOPT_AWS_SIGV4, client->signing);
    curl_easy_setopt(handle, CURLOPT_USERPWD, client->credentials);
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, client->headers);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive_bytes);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, state);
    curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, check_stop);
    curl_easy_setopt(handle, CURLOPT_XFERINFODATA, request);
    curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    set_method(state);
    return curl_easy_perform(handle);
}

char *s3_next_element(const char **xml, const char *tag)
{
    g_autofree char *opening = g_strdup_printf("<%s>", tag);
    const char *start = strstr(*xml, opening);
    if (!start)
        return NULL;
    start += strlen(opening);
    *xml = start + strcspn(start, "<");
    return g_strdup_printf("%.*s", (int)(*xml - start), start);
}

static bool check_reply(const transfer *state, CURLcode code)
{
    if (state->write_failed)
        return false;
    if (code != CURLE_OK)
        return fail_as(state->why, FAIL_STORAGE_UNAVAILABLE, "S3: %s", curl_easy_strerror(code));
    /* Completing a multipart upload can fail after its 200 has gone out. */
    long status = status_of(state);
    if (status / 100 == 2 && !(state->request->body && strstr(state->text->str, "<Error>")))
        return true;
    const char *xml = state->text->str;
    g_autofree char *name = s3_next_element(&xml, "Code");
    return fail_as(state->why,
                   g_strcmp0(name, "NoSuchKey") == 0 ? FAIL_NOT_FOUND : FAIL_STORAGE_UNAVAILABLE,
                   "S3 answered %ld %s", status, name ? name : "");
}

static bool send_once(s3_client *client, s3_request *request, bool *transient, failure *why)
{
    g_autoptr(GString) own_text = g_string_new(NULL);
    transfer state = {.request = request,
                      .handle = acquire_handle(client),
                      .why = why,
                      .text = request->reply ? g_string_truncate(request->reply, 0) : own_text};
    if (!state.handle)
        return fail_as(why, FAIL_OUT_OF_MEMORY, "out of memory");
    CURLcode code = perform(client, &state);
    bool done = check_reply(&state, code);
    *transient = !state.write_failed && status_of(&state) / 100 != 4 &&
                 code != CURLE_ABORTED_BY_CALLBACK && code != CURLE_OPERATION_TIMEDOUT;
    struct curl_header *etag;
    if (curl_easy_header(state.handle, "ETag", 0, CURLH_HEADER, -1, &etag) == CURLHE_OK)
        g_strlcpy(request->etag, etag->value, sizeof request->etag);
    release_handle(client, state.handle);
    return done;
}

bool s3_send(s3_client *client, s3_request *request, failure *why)
{
    bool transient = true;
    for (int tried = 0; tried < TRIES && transient; tried++) {
        sleep_seconds(0.1 * tried);
        if (request->fd > 0)
            lseek(request->fd, 0, SEEK_SET); /* a download starts over */
        if (send_once(client, request, &transient, why))
            return true;
    }
    return false;
}
