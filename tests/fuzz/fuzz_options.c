/* Options as lines of name=value: whatever is accepted must read back as itself. */
#include "tests/fuzz/fuzz.h"

#include "stemd.h"

#include <stdlib.h>
#include <string.h>

static void check_round_trip(const stemd_options *options)
{
    static stemd_options copy;
    stemd_error error;
    for (int option = 0; option < STEMD_OPTION_COUNT; option++) {
        const stemd_option_value *value = &options->values[option];
        if (!value->set)
            continue;
        const char *name = stemd_option_describe(option)->name;
        stemd_status status = stemd_options_set(&copy, name, value->text, &error);
        assert(status == STEMD_OK && copy.values[option].number == value->number);
        assert(strcmp(copy.values[option].text, value->text) == 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    stemd_options options = {};
    stemd_error error;
    char *text = strndup((const char *)data, size);
    for (char *rest = text, *value; (value = strsep(&rest, "\n"));) {
        const char *name = strsep(&value, "=");
        if (value)
            stemd_options_set(&options, name, value, &error);
    }
    free(text);
    check_round_trip(&options);
    if (stemd_options_check(&options, &(stemd_runtime){}, &error) == STEMD_OK)
        assert(stemd_memory_estimate(&options, STEMD_MAX_RATE, STEMD_MAX_CHANNELS, 0) > 0);
    return 0;
}
