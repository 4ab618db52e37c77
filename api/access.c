#include "api/access.h"

#include <inttypes.h>

#include "api/headers.h"
#include "api/reply.h"

#define SEPARATORS ", \t\r\n"
#define NO_KEY_OWNER "anyone"

/* The caller frees it. */
static char **split_list(const char *list)
{
    char **items = g_strsplit_set(list ? list : "", SEPARATORS, -1);
    size_t kept = 0;
    for (char **item = items; *item; item++)
        if (**item)
            items[kept++] = *item;
        else
            g_free(*item);
    items[kept] = NULL;
    return items;
}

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
    return true;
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
           list_has(self->config->allowed_hosts, name) ||
           list_has(self->config->allowed_hosts, host);
}

static bool is_own_page(const request *self, const char *origin, const char *host)
{
    const char *scheme_end = strstr(origin, "://");
    return header_is(request_header(self, "Sec-Fetch-Site"), "same-origin") ||
           (scheme_end && host && g_ascii_strcasecmp(scheme_end + 3, host) == 0);
}

bool access_check_site(request *self)
{
    const char *host = request_header(self, "Host"), *origin = request_header(self, "Origin");
    if (!self->api->keys[0] && host && !host_is_trusted(self->api, host))
        return fail_as(&self->problem, FAIL_FORBIDDEN_HOST,
                       "this server has no API keys, so it answers to the name %.100s only if "
                       "--allowed-hosts lists it",
                       host);
    if (origin && !is_own_page(self, origin, host) &&
        !list_has(self->api->config->cors_origins, origin))
        return fail_as(&self->problem, FAIL_FORBIDDEN_ORIGIN,
                       "pages from %.100s may use this server only if --cors-origins lists them",
                       origin);
    return true;
}

static token sign_url(const api *self, const char *path, int64_t expires)
{
    return token_sign(self->jobs->secret.text, "url %" PRId64 " %s", expires, path);
}

json_t *access_job_url(const api *self, const char *job_id, const char *part)
{
    g_autofree char *path = g_strdup_printf("/v1/jobs/%s/%s", job_id, part);
    if (!self->keys[0])
        return json_string(path);
    int64_t expires = g_get_real_time() / G_USEC_PER_SEC + (int64_t)self->config->url_seconds;
    token signature = sign_url(self, path, expires);
    return json_sprintf("%s?expires=%" PRId64 "&signature=%s", path, expires, signature.text);
}

static bool check_signature(request *self, const char *signature)
{
    const char *text = request_query(self, "expires");
    int64_t expires = text ? strtoll(text, NULL, 10) : 0;
    token expected = sign_url(self->api, self->path, expires);
    if (!token_matches(&expected, signature))
        return fail_as(&self->problem, FAIL_INVALID_SIGNATURE, "this URL's signature is wrong");
    if (expires < g_get_real_time() / G_USEC_PER_SEC)
        return fail_as(&self->problem, FAIL_INVALID_SIGNATURE,
                       "this URL has expired; get the job again for a fresh one");
    self->signed_url = true;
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
    reply_header(
        self, "Access-Control-Allow-Headers",
        "Authorization, Content-Disposition, Content-Type, Idempotency-Key, If-None-Match, "
        "If-Range, Last-Event-ID, Range, X-Request-Id");
    reply_header(self, "Access-Control-Max-Age", "600");
    return true;
}
