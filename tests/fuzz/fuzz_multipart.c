/* The first byte picks a chunk size, which must not change what the parser reports. */
#include "tests/fuzz/fuzz.h"
#include "tests/support/form_transcript.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    const char *body = (const char *)data + 1;
    g_autoptr(GString) whole = form_transcript(body, size - 1, size);
    g_autoptr(GString) chunked = form_transcript(body, size - 1, 1 + data[0]);
    assert(g_string_equal(whole, chunked));
    return 0;
}
