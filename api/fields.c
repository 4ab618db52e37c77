#include "api/fields.h"

#include "api/urls.h"

enum { MAX_TEXT_BYTES = 16 << 10 }; /* of a URL or the metadata */

void fields_init(fields *self, const api *server)
{
    *self = (fields){
        .server = server, .given = json_object(), .urls = g_ptr_array_new_with_free_func(g_free)};
}

void fields_clear(fields *self)
{
    json_decref(self->given);
    g_ptr_array_unref(self->urls);
    g_free(self->webhook);
    g_free(self->metadata);
}

static bool is_option(const char *name)
{
    static const char *const others[] = {"url", "webhook", "metadata", nullptr};
    return !g_strv_contains(others, name);
}

bool fields_check_length(const char *name, size_t length, failure *why)
{
    size_t most = is_option(name) ? sizeof(stemd_option_value){}.text - 1 : MAX_TEXT_BYTES;
    return length <= most ||
           fail_as(why, FAIL_INVALID_OPTION, "the value of %.64s is too long; at most %zu bytes",
                   name, most);
}

/* Generated clients send every default, even those of options that the method does not take. */
static bool is_method_specific_default(stemd_option option, const char *text)
{
    const stemd_option_info *info = stemd_option_describe(option);
    return info->methods && g_strcmp0(info->default_text, text) == 0;
}

static bool set_option(fields *self, const char *name, const char *value, failure *why)
{
    stemd_options alone = {};
    stemd_error error;
    if (stemd_options_set(&alone, name, value, &error) != STEMD_OK)
        return fail_from_core(why, &error);
    for (int option = 0; option < STEMD_OPTION_COUNT; option++) {
        const stemd_option_value *given = &alone.values[option],
                                 *known = &self->options.values[option];
        if (!given->set)
            continue;
        if (known->set && strcmp(known->text, given->text) != 0)
            return fail_as(why, FAIL_INVALID_OPTION, "%s is given twice, as '%.64s' and '%.64s'",
                           name, known->text, given->text);
        self->options.values[option] = *given;
        if (!is_method_specific_default(option, given->text))
            json_object_set_new(self->given, stemd_option_describe(option)->name,
                                json_string(given->text));
    }
    return true;
}

static bool set_once(char **field, const char *name, const char *value, failure *why)
{
    if (!*field)
        *field = g_strdup(value);
    return strcmp(*field, value) == 0 ||
           fail_as(why, FAIL_INVALID_OPTION, "%s is given twice", name);
}

static bool add_url(fields *self, const char *url, failure *why)
{
    g_ptr_array_add(self->urls, g_strdup(url));
    return self->urls->len <= STEMD_MAX_CHANNELS ||
           fail_as(why, FAIL_INVALID_OPTION, "at most %d URLs, one for each microphone",
                   STEMD_MAX_CHANNELS);
}

bool fields_set(fields *self, const char *name, const char *value, size_t length, failure *why)
{
    if (strlen(value) != length || !g_utf8_validate(value, -1, nullptr))
        return fail_as(why, FAIL_INVALID_OPTION, "the value of %.64s is not text", name);
    if (!fields_check_length(name, length, why))
        return false;
    if (is_option(name))
        return set_option(self, name, value, why);
    if (length == 0)
        return true;
    if (strcmp(name, "metadata") == 0)
        return set_once(&self->metadata, name, value, why);
    if (!url_check(self->server->config->allowed_urls, value, why))
        return false;
    if (strcmp(name, "url") == 0)
        return add_url(self, value, why);
    if (!self->server->webhooks)
        return fail_as(why, FAIL_INVALID_OPTION,
                       "this server sends no webhooks, because it has no STEMD_WEBHOOK_SECRET");
    return set_once(&self->webhook, name, value, why);
}
