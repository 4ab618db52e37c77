/* ffmpeg's messages quote the tags of the user's file. */
#include "tests/fuzz/fuzz.h"

#include "core/audio/ffmpeg_log.h"

#include <math.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    sd_ffmpeg_log whole = {0}, pieces = {0};
    const char *text = (const char *)data;
    sd_ffmpeg_log_append(&whole, text, size);
    sd_ffmpeg_log_append(&pieces, text, size / 3);
    sd_ffmpeg_log_append(&pieces, text + size / 3, size - size / 3);
    assert(isfinite(whole.seconds) && whole.seconds >= 0 && whole.seconds == pieces.seconds);
    assert(strcmp(whole.last_error, pieces.last_error) == 0);
    return 0;
}
