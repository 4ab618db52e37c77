#include "api/access.h"

#include <inttypes.h>

#include "api/headers.h"
#include "api/reply.h"
#include "api/urls.h"
#include "server/support/lists.h"

#define NO_KEY_OWNER "anyone"

static bool list_has(const char *list, const char *wanted)
{
    g_auto(GStrv) items = split_list(list);
    for (char **item = items; *item; item++) {
        if (g_str_has_suffix(*item, "/")) /* as copied from an address bar */
            (*item)[strlen(*item) - 1] = '\0';
        if (g_ascii_strcasecmp(*item, wanted) == 0 || strcmp(*item, "*") == 0)
            return true;
    }
    return false;
}

static bool configure_urls(api *self, failure *why)
{
    const settings *config = self->config;
    g_auto(GStrv) bases = split_list(config->allowed_urls);
    for (char **base = bases; *base; base++)
        if (!url_is_base(*base))
            return fail_as(why, FAIL_INVALID_SETTING,
                           "--allowed-urls takes prefixes such as https://example.com/hooks/, "
                           "with no user, query or wildcard");
    if (config->public_url && !url_is_base(config->public_url))
        return fail_as(why, FAIL_INVALID_SETTING,
                       "--public-url takes a URL such as https://example.com/stemd");
    char *url = self->public_url = g_strdup(config->public_url ? config->public_url : "");
    while (g_str_has_suffix(url, "/"))
        url[strlen(url) - 1] = '\0';
    self->public_path = *url ? strchrnul(strstr(url, "://") + 3, '/') : url;
    return true;
}

bool access_configure(api *self, failure *why)
{
    const settings *config = self->config;
    self->keys = split_list(config->api_keys);
    if (!self->keys[0] && !self->loopback && !config->open)
        return fail_as(why, FAIL_INVALID_SETTING,
                       "%s can be reached from other machines, and there are no API keys; set "
                       "STEMD_API_KEYS, or pass --open to let anyone in",
                       config->listen);
    g_auto(GStrv) origins = split_list(config->cors_origins);
    for (char **origin = origins; *origin; origin++)
        if (!g_regex_match_simple("^([*]|[a-z][a-z0-9+.-]*://[^/*]+/?)$", *origin, G_REGEX_CASELESS,
                                  0))
            return fail_as(why, FAIL_INVALID_SETTING,
                           "--cors-origins takes origins such as https://app.example.com, not '%s'",
                           *origin);
    return configure_urls(self, why);
}

/* Whether the public URL lies at the origin that the two make together. */
static bool is_public(const api *self, const char *scheme, const char *origin)
{
    g_autofree char *base = g_strconcat(scheme, origin, nullptr);
    failure ignored;
    return url_check(base, self->public_url, &ignored);
}

/* DNS rebinding: a page that points its own name at this machine counts as the same origin. It
 * cannot do that with an address, with localhost, or with a name that has no dot. */
static bool host_is_trusted(const api *self, const char *host)
{
    bool bracketed = host[0] == '[';
    g_autofree char *name =
        g_ascii_strdown(host + bracketed, (gssize)strcspn(host + bracketed, bracketed ? "]" : ":"));
    return g_hostname_is_ip_address(name) || strcmp(name, "localhost") == 0 ||
           g_str_has_suffix(name, ".localhost") || (!self->loopback && !strchr(name, '.')) ||
           is_public(self, "http://", host) || is_public(self, "https://", host) ||
           list_has(self->config->allowed_hosts, name) ||
           list_has(self->config->allowed_hosts, host);
}

/* nginx adds no header unless told to, but its requests are HTTP/1.0 with a Connection: close that
 * no client of that version needs. */
static bool was_forwarded(const request *self)
{
    static const char *const marks[] = {"Forwarded",        "Via",       "X-Forwarded-For",
                                        "X-Forwarded-Host", "X-Real-IP", "X-Forwarded-Proto"};
    for (size_t i = 0; i < G_N_ELEMENTS(marks); i++)
        if (request_header(self, marks[i]))
            return true;
    return strcmp(self->version, MHD_HTTP_VERSION_1_0) == 0 &&
           header_lists(request_header(self, "Connection"), "close");
}

static bool check_host(request *self, const char *host)
{
    if (!self->api->config->open && was_forwarded(self))
        return fail_as(&self->problem, FAIL_FORBIDDEN_HOST,
                       "this request came through a proxy, and the server has no API keys; set "
                       "STEMD_API_KEYS, or pass --open to let anyone in");
    return !host || host_is_trusted(self->api, host) ||
           fail_as(&self->problem, FAIL_FORBIDDEN_HOST,
                   "this server has no API keys, so it answers to the name %.100s only if "
                   "--allowed-hosts lists it",
                   host);
}

static bool is_own_page(const request *self, const char *origin, const char *host)
{
    const char *scheme_end = strstr(origin, "://");
    return header_is(request_header(self, "Sec-Fetch-Site"), "same-origin") ||
           (scheme_end && host && g_ascii_strcasecmp(scheme_end + 3, host) == 0) ||
           is_public(self->api, "", origin);
}

/* A proxy that rewrites Host hides whether a page is our own. These requests are safe from any: the
 * page's files are public, and a browser sends a key elsewhere only once its preflight passed. */
static bool is_safe_from_any_page(const request *self)
{
    return strcmp(self->method, "OPTIONS") != 0 &&
           (self->route->access == ACCESS_PUBLIC ||
            (self->api->keys[0] && header_is(request_header(self, "Authorization"), "Bearer")));
}

bool access_check_site(request *self)
{
    const char *host = request_header(self, "Host"), *origin = request_header(self, "Origin");
    if (!self->api->keys[0] && !check_host(self, host))
        return false;
    if (origin && !is_own_page(self, origin, host) && !is_safe_from_any_page(self) &&
        !list_has(self->api->config->cors_origins, origin))
        return fail_as(&self->problem, FAIL_FORBIDDEN_ORIGIN,
                       "pages from %.100s may use this server only if --cors-origins lists them, "
                       "or --public-url is there",
                       origin);
    return true;
}

static token sign_url(const api *self, const char *path, int64_t expires)
{
    return token_sign(self->jobs->secret.text, "url %" PRId64 " %s", expires, path);
}

int64_t access_url_expiry(const api *self)
{
    return g_get_real_time() / G_USEC_PER_SEC + (int64_t)self->config->url_seconds;
}

json_t *access_job_url(const api *self, const char *job_id, const char *part, int64_t expires)
{
    g_autofree char *path = g_strdup_printf("/v1/jobs/%s/%s", job_id, part);
    if (!self->keys[0])
        return json_sprintf("%s%s", self->public_url, path);
    token signature = sign_url(self, path, expires);
    return json_sprintf("%s%s?expires=%" PRId64 "&signature=%s", self->public_url, path, expires,
                        signature.text);
}

static bool check_signature(request *self, const char *signature)
{
    const char *text = request_query(self, "expires");
    int64_t expires = text ? strtoll(text, nullptr, 10) : 0;
    token expected = sign_url(self->api, self->path, expires);
    if (!token_matches(&expected, signature))
        return fail_as(&self->problem, FAIL_INVALID_SIGNATURE, "this URL's signature is wrong");
    if (expires < g_get_real_time() / G_USEC_PER_SEC)
        return fail_as(&self->problem, FAIL_INVALID_SIGNATURE,
                       "this URL has expired; get the job again for a fresh one");
    self->signed_until = expires;
    return true;
}

static bool check_key(request *self, const char *authorization)
{
    const char *secret = self->api->jobs->secret.text;
    if (!header_is(authorization, "Bearer"))
        return fail_as(&self->problem, FAIL_UNAUTHORIZED,
                       "send an API key as Authorization: Bearer KEY");
    g_autofree char *given = g_strdup_printf("%s", strcasestr(authorization, "Bearer") + 6);
    self->owner = token_sign(secret, "key %s", g_strstrip(given));
    bool known = false;
    for (char **key = self->api->keys; *key; key++) {
        token expected = token_sign(secret, "key %s", *key);
        known |= token_matches(&expected, self->owner.text);
    }
    return known || fail_as(&self->problem, FAIL_UNAUTHORIZED, "this API key is not known here");
}

bool access_check_caller(request *self)
{
    if (self->route->access == ACCESS_PUBLIC || self->route->access == ACCESS_PROBE)
        return true;
    if (!self->api->keys[0]) {
        self->owner = (token){.text = NO_KEY_OWNER};
        return true;
    }
    const char *authorization = request_header(self, "Authorization");
    const char *signature = request_query(self, "signature");
    if (self->route->access == ACCESS_SIGNED && signature && !header_is(authorization, "Bearer"))
        return check_signature(self, signature);
    return check_key(self, authorization);
}

void access_add_cors(request *self)
{
    const char *origin = request_header(self, "Origin");
    reply_header(self, "Vary", "Origin");
    if (!origin || !list_has(self->api->config->cors_origins, origin))
        return;
    reply_header(self, "Access-Control-Allow-Origin", "%s", origin);
    reply_header(self, "Access-Control-Expose-Headers",
                 "Accept-Ranges, Content-Disposition, Content-Range, ETag, Idempotent-Replayed, "
                 "Location, Retry-After, X-Request-Id");
}

bool access_preflight(request *self)
{
    if (!reply_empty(self, MHD_HTTP_NO_CONTENT))
        return false;
    reply_header(self, "Access-Control-Allow-Methods", "GET, HEAD, POST, DELETE");
    reply_header(self, "Access-Control-Allow-Headers",
                 "Authorization, Content-Disposition, Content-Type, Idempotency-Key, If-Match, "
                 "If-None-Match, If-Range, Last-Event-ID, Range, X-Request-Id");
    reply_header(self, "Access-Control-Max-Age", "600");
    return true;
}
