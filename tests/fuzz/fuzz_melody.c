/* A melody either is refused with a message, or is fit to steer a separation. */
#include "tests/fuzz/fuzz.h"

#include "core/imm/melody.h"

#include <math.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    stemd_melody melody;
    stemd_error error = {};
    if (stemd_melody_read(fuzz_as_file(data, size)->path, &melody, &error) != STEMD_OK) {
        assert(error.message[0] && !melody.points);
        return 0;
    }
    assert(melody.count > 0);
    for (size_t i = 0; i < melody.count; i++) {
        assert(isfinite(melody.points[i].seconds) && isfinite(melody.points[i].hz));
        assert(i == 0 || melody.points[i].seconds >= melody.points[i - 1].seconds);
    }
    float hz[64];
    sd_imm_track_from_melody(&melody, 8000, &(sd_imm_track){0, 400, SD_COUNT(hz), hz});
    for (size_t n = 0; n < SD_COUNT(hz); n++)
        assert(isfinite(hz[n]));
    free(melody.points);
    return 0;
}
