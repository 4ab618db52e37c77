/* Model files. Each input is tried as a whole file, and as a header followed by zero weights, so
 * that short inputs reach the tensors too. */
#include "tests/fuzz/fuzz.h"

#include "core/nn/model.h"

#include <stdlib.h>
#include <string.h>

enum { WEIGHT_BYTES = 1 << 18 };

static void parse(const uint8_t *data, size_t size)
{
    sd_model *model;
    sd_checkpoint checkpoint;
    stemd_error error;
    stemd_status status =
        sd_model_parse(data, size, &model, size % 2 ? &checkpoint : nullptr, &error);
    assert((status == STEMD_OK) == (model != nullptr));
    sd_model_destroy(model);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    parse(data, size);
    uint64_t length = size;
    uint8_t *file = calloc(1, sizeof length + size + WEIGHT_BYTES);
    assert(file);
    memcpy(mempcpy(file, &length, sizeof length), data, size);
    parse(file, sizeof length + size + WEIGHT_BYTES);
    free(file);
    return 0;
}
