#include "core/timeline/stereo.h"

#include <math.h>
#include <stdlib.h>

enum { WINDOW_MS = 32, HOPS_PER_RUN = 128 };
/* The rows of `work`. */
enum { LEFT, RIGHT, REMOVED, LEFT_CHANGE, RIGHT_CHANGE, ROWS };

static float mixed(const float *weights, float left, float right)
{
    return weights[0] * left + weights[1] * right;
}

stemd_status sd_read_microphone(const stemd_reader *file, float *const runs[3], size_t frames,
                                size_t *got, stemd_warnings *warnings, stemd_error *error)
{
    bool stereo = file->channels == 2;
    SD_TRY(file->read(file->state, runs + stereo, frames, got, warnings, error));
    for (size_t t = 0; stereo && t < *got; t++)
        runs[0][t] = mixed(file->weights, runs[1][t], runs[2][t]);
    return STEMD_OK;
}

bool sd_stereo_track_init(sd_stereo_track *track, const stemd_reader *file)
{
    size_t hop = sd_fft_fast_size((size_t)file->rate * WINDOW_MS / 2000);
    track->weights = file->weights;
    track->stft = sd_stft_create(SD_WINDOW_SINE, 2 * hop, hop, nullptr);
    track->work = sd_signal_buffer(&track->arena, ROWS, (HOPS_PER_RUN + 4) * hop);
    return track->stft && !track->arena.failed;
}

void sd_stereo_track_free(sd_stereo_track *track)
{
    sd_stft_destroy(track->stft);
    free(track->sides[0].samples);
    free(track->sides[1].samples);
    free(track->stem.samples);
    sd_arena_free(&track->arena);
}

/* What is to be added to each side. It is exactly zero where the mix lost nothing. */
static void change_frame(void *context, size_t frame, float complex *spectra, int thread)
{
    const sd_stereo_track *track = context;
    const sd_signal *work = &track->work;
    size_t bins = track->stft->bins;
    float complex *sides[] = {spectra, spectra + sd_padded(bins)};
    for (int c = 0; c < 2; c++)
        sd_stft_analyse(track->stft, work->channel[c], work->length, frame, sides[c], thread);
    const float complex *removed =
        sd_stft_frame(track->stft, work->channel[REMOVED], work->length, frame, thread);
    double shares[2] = {}, power = SD_SILENT_POWER;
    for (size_t bin = 0; bin < bins; bin++) {
        float complex mix = track->weights[0] * sides[0][bin] + track->weights[1] * sides[1][bin];
        power += sd_power(mix);
        for (int c = 0; c < 2; c++)
            shares[c] += crealf(sd_times(sides[c][bin], conjf(mix)));
    }
    for (size_t bin = 0; bin < bins; bin++) {
        float complex mix = track->weights[0] * sides[0][bin] + track->weights[1] * sides[1][bin];
        float kept = sd_power(mix - removed[bin]), heard = sd_power(mix);
        float loss = kept < heard ? 1 - sqrtf(kept / heard) : 0;
        for (int c = 0; c < 2; c++) {
            float share = (float)(shares[c] / power);
            sides[c][bin] = -share * removed[bin] - loss * (sides[c][bin] - share * mix);
        }
    }
}

sd_signal sd_stereo_track_next(sd_stereo_track *track, bool last)
{
    /* A window's length on both sides makes each run agree with its neighbours. */
    size_t margin = track->stft->size, run = track->work.length - 2 * margin;
    size_t waiting = (size_t)(track->stem.end - track->written);
    if (!waiting || (!last && waiting < run + margin))
        return (sd_signal){};
    float *const *rows = track->work.channel;
    sd_delay_line *lines[] = {&track->sides[0], &track->sides[1], &track->stem};
    double start = (double)track->written - (double)margin;
    for (int row = LEFT; row <= REMOVED; row++) {
        sd_delay_line_read(lines[row], start, 1, rows[row], track->work.length);
        sd_delay_line_forget(lines[row], start + (double)SD_MIN(run, waiting));
    }
    for (size_t t = 0; t < track->work.length; t++)
        rows[REMOVED][t] = mixed(track->weights, rows[LEFT][t], rows[RIGHT][t]) - rows[REMOVED][t];
    sd_stft_synthesise(track->stft, change_frame, track, rows + LEFT_CHANGE, 2, track->work.length);
    for (size_t t = 0; t < track->work.length; t++)
        if (rows[LEFT][t] != 0 || rows[RIGHT][t] != 0) { /* digital silence stays silent */
            rows[LEFT][t] += rows[LEFT_CHANGE][t];
            rows[RIGHT][t] += rows[RIGHT_CHANGE][t];
        }
    sd_signal ready = sd_signal_part(&track->work, margin, SD_MIN(run, waiting));
    ready.channels = 2;
    track->written += (int64_t)ready.length;
    return ready;
}
