#include "api/urls.h"

#include <glib.h>

#include "server/support/lists.h"

enum { CONNECT_SECONDS = 10 };

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURLU, curl_url_cleanup)

/* nullptr if there is no such part. The caller frees it. */
static char *part_of(CURLU *url, CURLUPart which, unsigned flags)
{
    char *text = nullptr;
    curl_url_get(url, which, &text, flags);
    char *copy = g_strdup(text);
    curl_free(text);
    return copy;
}

/* The parser resolves a plain "..". The server may also resolve one that is escaped, even twice,
 * or that ends at a backslash or a semicolon. */
static bool may_climb(const char *path)
{
    return g_regex_match_simple("(/|\\\\|%(25)*(2f|5c))(\\.|%(25)*2e){2}($|[/\\\\;%])", path,
                                G_REGEX_CASELESS, 0);
}

/* nullptr unless it is a plain http or https URL. */
static CURLU *parse(const char *text)
{
    g_autoptr(CURLU) url = curl_url();
    if (curl_url_set(url, CURLUPART_URL, text, CURLU_DISALLOW_USER) != CURLUE_OK)
        return nullptr;
    g_autofree char *scheme = part_of(url, CURLUPART_SCHEME, 0);
    g_autofree char *path = part_of(url, CURLUPART_PATH, 0);
    bool is_web = g_strcmp0(scheme, "http") == 0 || g_strcmp0(scheme, "https") == 0;
    return is_web && path && !may_climb(path) ? g_steal_pointer(&url) : nullptr;
}

bool url_is_base(const char *url)
{
    g_autoptr(CURLU) parsed = parse(url);
    return parsed && !strpbrk(url, "?#*") && strstr(url, "://");
}

static bool have_same(CURLU *first, CURLU *second, CURLUPart which)
{
    g_autofree char *a = part_of(first, which, CURLU_DEFAULT_PORT);
    g_autofree char *b = part_of(second, which, CURLU_DEFAULT_PORT);
    return g_ascii_strcasecmp(a ? a : "", b ? b : "") == 0;
}

static bool is_under(CURLU *url, const char *base_text)
{
    g_autoptr(CURLU) base = parse(base_text);
    if (!base || !have_same(url, base, CURLUPART_SCHEME) || !have_same(url, base, CURLUPART_HOST) ||
        !have_same(url, base, CURLUPART_ZONEID) || !have_same(url, base, CURLUPART_PORT))
        return false;
    g_autofree char *path = part_of(url, CURLUPART_PATH, 0);
    g_autofree char *top = part_of(base, CURLUPART_PATH, 0);
    size_t length = strlen(top);
    return g_str_has_prefix(path, top) &&
           (top[length - 1] == '/' || path[length] == '/' || path[length] == '\0');
}

bool url_check(const char *allowed, const char *url, failure *why)
{
    g_autoptr(CURLU) parsed = parse(url);
    if (!parsed)
        return fail_as(why, FAIL_FORBIDDEN_URL,
                       "a URL must be http or https, with no user name, spaces or hidden '..'");
    g_auto(GStrv) bases = split_list(allowed);
    for (char **base = bases; *base; base++)
        if (is_under(parsed, *base))
            return true;
    return fail_as(why, FAIL_FORBIDDEN_URL,
                   "this server calls only the URLs that its --allowed-urls lists");
}

CURL *url_open(const char *allowed, const char *url, failure *why)
{
    if (!url_check(allowed, url, why))
        return nullptr;
    CURL *handle = curl_easy_init();
    if (!handle) {
        failure_set(why, FAIL_OUT_OF_MEMORY, "out of memory");
        return nullptr;
    }
    curl_easy_setopt(handle, CURLOPT_URL, url);
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "stemd/" STEMD_VERSION);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    return handle;
}

char *url_resolve(const char *url, const char *location)
{
    g_autoptr(CURLU) parsed = parse(url);
    return parsed && curl_url_set(parsed, CURLUPART_URL, location, 0) == CURLUE_OK
               ? part_of(parsed, CURLUPART_URL, 0)
               : nullptr;
}

char *url_file_name(const char *url)
{
    g_autoptr(CURLU) parsed = parse(url);
    g_autofree char *path = parsed ? part_of(parsed, CURLUPART_PATH, CURLU_URLDECODE) : nullptr;
    return g_strdup(path ? strrchr(path, '/') + 1 : "");
}
