#include "api/webhooks.h"

#include <inttypes.h>

#include "api/access.h"
#include "api/job_view.h"
#include "api/urls.h"
#include "server/support/changes.h"
#include "server/support/lists.h"
#include "server/support/log.h"
#include "server/support/metrics.h"
#include "server/support/system.h"

#define SECRET_PREFIX "whsec_"
#define FIRST_RETRY_SECONDS 3.0
#define LONGEST_RETRY_SECONDS 3600.0
#define IDLE_SECONDS 1.0

enum {
    MIN_SECRET_BYTES = 16,
    TIMEOUT_SECONDS = 15,
    MAX_TRIES = 36, /* over about a day */
    MAX_AT_ONCE = 32,
    POLL_MS = 50,
};

struct webhooks {
    const api *server;
    pthread_t thread;
    atomic_bool stopping;
    CURLM *transfers;
    GPtrArray *deliveries;
    shares *places; /* so that one owner's slow receiver delays nobody else's */
};

typedef struct {
    job_record *job;
    CURL *handle;
    struct curl_slist *headers;
} delivery;

static guchar *decode_secret(const char *secret, size_t *size)
{
    return g_base64_decode(
        secret + (g_str_has_prefix(secret, SECRET_PREFIX) ? strlen(SECRET_PREFIX) : 0), size);
}

bool webhooks_check_secrets(const char *secrets, failure *why)
{
    g_auto(GStrv) list = split_list(secrets);
    for (char **secret = list; *secret; secret++) {
        size_t size;
        g_free(decode_secret(*secret, &size));
        if (size < MIN_SECRET_BYTES ||
            !g_regex_match_simple("^(" SECRET_PREFIX ")?(?=(.{4})+$)[A-Za-z0-9+/]+={0,2}$", *secret,
                                  0, 0))
            return fail_as(why, FAIL_INVALID_SETTING,
                           "STEMD_WEBHOOK_SECRET takes " SECRET_PREFIX " and %d bytes or more in "
                           "base64, as from: echo " SECRET_PREFIX "$(openssl rand -base64 32)",
                           MIN_SECRET_BYTES);
    }
    return true;
}

char *webhooks_sign(const char *secrets, const char *id, int64_t timestamp, const char *body)
{
    g_autofree char *content = g_strdup_printf("%s.%" PRId64 ".%s", id, timestamp, body);
    g_auto(GStrv) list = split_list(secrets);
    GString *signatures = g_string_new(nullptr);
    for (char **secret = list; *secret; secret++) {
        size_t key_size;
        g_autofree guchar *key = decode_secret(*secret, &key_size);
        g_autoptr(GHmac) hmac = g_hmac_new(G_CHECKSUM_SHA256, key, key_size);
        g_hmac_update(hmac, (const guchar *)content, -1);
        guint8 digest[32];
        g_hmac_get_digest(hmac, digest, &(size_t){sizeof digest});
        g_autofree char *text = g_base64_encode(digest, sizeof digest);
        g_string_append_printf(signatures, "%sv1,%s", signatures->len ? " " : "", text);
    }
    return g_string_free(signatures, FALSE);
}

static void record_outcome(const webhooks *self, const job_record *job, const char *problem,
                           bool is_gone)
{
    bool retries = problem && !is_gone && job->webhook_failures + 1 < MAX_TRIES;
    const char *outcome = retries ? "retried" : problem ? "dropped" : "delivered";
    double pause =
        backoff_seconds(FIRST_RETRY_SECONDS, job->webhook_failures, LONGEST_RETRY_SECONDS);
    failure why;
    if (!queue_end_webhook(&self->server->jobs->queue, job->id, retries ? pause : -1, &why))
        log_failure("outcome_not_recorded", job->id, &why);
    log_event(problem ? "warning" : "info", "webhook", "{s:s, s:s, s:i, s:s*}", "job_id", job->id,
              "outcome", outcome, "try", job->webhook_failures + 1, "detail", problem);
    metrics_record(METRIC_WEBHOOKS, outcome, 1);
}

static size_t drop_bytes(char *, size_t one, size_t size, void *)
{
    return one * size;
}

static void set_message(const api *server, delivery *sent)
{
    json_auto_t *view = job_to_json(server, sent->job, access_url_expiry(server));
    g_autofree char *body = json_dumps(view, JSON_LINE);
    g_autofree char *id = g_strconcat("msg_", sent->job->id, nullptr);
    int64_t now = g_get_real_time() / G_USEC_PER_SEC;
    g_autofree char *signatures = webhooks_sign(server->config->webhook_secrets, id, now, body);
    char *lines[] = {g_strdup("Content-Type: application/json"), g_strdup("Expect:"),
                     g_strdup_printf("webhook-id: %s", id),
                     g_strdup_printf("webhook-timestamp: %" PRId64, now),
                     g_strdup_printf("webhook-signature: %s", signatures)};
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        sent->headers = curl_slist_append(sent->headers, lines[i]);
        g_free(lines[i]);
    }
    curl_easy_setopt(sent->handle, CURLOPT_HTTPHEADER, sent->headers);
    curl_easy_setopt(sent->handle, CURLOPT_COPYPOSTFIELDS, body);
}

/* Takes `job`. */
static void begin_delivery(webhooks *self, job_record *job)
{
    failure why;
    CURL *handle = url_open(self->server->config->allowed_urls, job->request.webhook, &why);
    if (!handle) {
        record_outcome(self, job, why.message, false);
        job_free(job);
        return;
    }
    delivery *sent = g_new(delivery, 1);
    *sent = (delivery){.job = job, .handle = handle};
    set_message(self->server, sent);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT, (long)TIMEOUT_SECONDS);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, drop_bytes);
    curl_easy_setopt(handle, CURLOPT_PRIVATE, sent);
    curl_multi_add_handle(self->transfers, handle);
    shares_take(self->places, job->owner);
    g_ptr_array_add(self->deliveries, sent);
}

static void close_delivery(webhooks *self, delivery *sent)
{
    g_ptr_array_remove_fast(self->deliveries, sent);
    shares_give_back(self->places, sent->job->owner);
    curl_multi_remove_handle(self->transfers, sent->handle);
    curl_easy_cleanup(sent->handle);
    curl_slist_free_all(sent->headers);
    job_free(sent->job);
    g_free(sent);
}

static void end_delivery(webhooks *self, const CURLMsg *done)
{
    char *sent;
    long status = 0;
    curl_easy_getinfo(done->easy_handle, CURLINFO_PRIVATE, &sent);
    curl_easy_getinfo(done->easy_handle, CURLINFO_RESPONSE_CODE, &status);
    g_autofree char *problem = status / 100 == 2 ? nullptr
                               : status ? g_strdup_printf("the receiver answered %ld", status)
                                        : g_strdup(curl_easy_strerror(done->data.result));
    record_outcome(self, ((delivery *)sent)->job, problem, status == MHD_HTTP_GONE);
    close_delivery(self, (delivery *)sent);
}

static void begin_those_due(webhooks *self)
{
    while (self->deliveries->len < MAX_AT_ONCE && !self->stopping) {
        g_autofree char *busy_owners = shares_list_full(self->places);
        failure why; /* the health checks report a database that is down */
        job_record *job =
            queue_claim_webhook(&self->server->jobs->queue, busy_owners, 2 * TIMEOUT_SECONDS, &why);
        if (!job)
            return;
        begin_delivery(self, job);
    }
}

/* Until a job or a delivery ends, or for a while. */
static void advance(webhooks *self, unsigned version)
{
    double until = monotonic_seconds() + IDLE_SECONDS;
    if (self->deliveries->len == 0)
        changes_wait(TOPIC_ENDED, version, IDLE_SECONDS);
    for (bool news = self->deliveries->len == 0; !news;) {
        int count;
        curl_multi_poll(self->transfers, nullptr, 0, POLL_MS, nullptr);
        curl_multi_perform(self->transfers, &count);
        news = changes_version(TOPIC_ENDED) != version || monotonic_seconds() > until;
        for (CURLMsg *done; (done = curl_multi_info_read(self->transfers, &count)); news = true)
            end_delivery(self, done);
    }
}

static void *deliver(void *context)
{
    webhooks *self = context;
    for (;;) {
        unsigned version = changes_version(TOPIC_ENDED);
        if (self->stopping)
            return nullptr;
        begin_those_due(self);
        advance(self, version);
    }
}

webhooks *webhooks_start(const api *server)
{
    g_auto(GStrv) secrets = split_list(server->config->webhook_secrets);
    if (!secrets[0])
        return nullptr;
    webhooks *self = g_new(webhooks, 1);
    *self = (webhooks){.server = server,
                       .transfers = curl_multi_init(),
                       .deliveries = g_ptr_array_new(),
                       .places = shares_new(MAX_AT_ONCE, server->jobs->queue.owner_count)};
    curl_multi_setopt(self->transfers, CURLMOPT_MAXCONNECTS, (long)MAX_AT_ONCE);
    start_thread(&self->thread, deliver, self);
    return self;
}

void webhooks_stop(webhooks *self)
{
    self->stopping = true;
    changes_announce(TOPIC_ENDED);
    pthread_join(self->thread, nullptr);
    while (self->deliveries->len > 0) /* they are still owed */
        close_delivery(self, self->deliveries->pdata[0]);
    g_ptr_array_unref(self->deliveries);
    curl_multi_cleanup(self->transfers);
    shares_free(self->places);
    g_free(self);
}
