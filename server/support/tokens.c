#include "server/support/tokens.h"

#include <glib.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

static token make_token(bool ordered)
{
    uint64_t bits[2];
    if (getentropy(bits, sizeof bits) != 0)
        g_error("the system gives no random numbers");
    if (ordered)
        bits[0] = (uint64_t)g_get_real_time() << 12 | (bits[0] & 0xfff);
    token made;
    snprintf(made.text, sizeof made.text, "%016" PRIx64 "%016" PRIx64, bits[0], bits[1]);
    return made;
}

token token_random()
{
    return make_token(false);
}

token token_ordered()
{
    return make_token(true);
}

token token_sign(const char *secret, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_autofree char *text = g_strdup_vprintf(format, values);
    va_end(values);
    g_autofree char *digest = g_compute_hmac_for_string(G_CHECKSUM_SHA256, (const guchar *)secret,
                                                        strlen(secret), text, -1);
    token made;
    g_strlcpy(made.text, digest, sizeof made.text);
    return made;
}

bool token_matches(const token *expected, const char *given)
{
    if (strlen(given) != sizeof expected->text - 1)
        return false;
    int difference = 0;
    for (size_t i = 0; i < sizeof expected->text; i++)
        difference |= expected->text[i] ^ given[i];
    return difference == 0;
}
