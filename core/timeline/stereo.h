/* Gives a stereo track its two sides back. Its microphone was a mix of them, and only that was
 * cleaned. Each side loses its share of what the mix lost. What a side holds apart from the mix,
 * which is nothing if the file is panned mono, is turned down wherever the mix was. */
#ifndef SD_STEREO_H
#define SD_STEREO_H

#include "core/dsp/delay_line.h"
#include "core/dsp/stft.h"

/* Zero-initialise. All is at the file's own rate and timing. */
typedef struct {
    const float *weights;
    sd_stft *stft;
    sd_delay_line sides[2], stem; /* the caller appends to these */
    int64_t written;
    sd_signal work;
    sd_arena arena;
} sd_stereo_track;

/* Reads the microphone of one of a reader's `files` into runs[0]. If it is stereo, its sides go to
 * runs[1] and runs[2]. */
stemd_status sd_read_microphone(const stemd_reader *file, float *const runs[3], size_t frames,
                                size_t *got, stemd_warnings *warnings, stemd_error *error);

/* False when out of memory. */
bool sd_stereo_track_init(sd_stereo_track *track, const stemd_reader *file);
void sd_stereo_track_free(sd_stereo_track *track);

/* The next samples of the stereo stem, valid until the next call; none if more of `stem` is needed
 * first. With `last`, no more of it will come. */
sd_signal sd_stereo_track_next(sd_stereo_track *track, bool last);

#endif
