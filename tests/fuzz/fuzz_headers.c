#include <glib.h>

#include "api/headers.h"
#include "server/store/s3_client.h"
#include "tests/fuzz/fuzz.h"

static void check_range(const char *header, int64_t size)
{
    int64_t start, length;
    if (header_range(header, size, &start, &length) == RANGE_PART)
        assert(start >= 0 && length > 0 && start + length <= size);
}

/* Any name makes a header of printable ASCII, from which a name can be read back. */
static void check_attachment(const char *bytes)
{
    g_autofree char *name = g_utf8_make_valid(bytes, -1);
    g_autofree char *header = header_attachment(name);
    for (const char *at = header; *at; at++)
        assert(g_ascii_isprint(*at));
    g_autofree char *read_back = header_file_name(header);
    assert(read_back && !strchr(read_back, '/'));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strdup_printf("%.*s", (int)size, (const char *)data);
    check_range(text, 0);
    check_range(text, 5000000000);
    check_attachment(text);
    g_free(header_file_name(text));
    header_lists(text, "application/json");
    const char *xml = text;
    for (char *key; (key = s3_next_element(&xml, "Key"));)
        g_free(key);
    return 0;
}
