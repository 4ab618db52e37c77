#include "core/engine/best_channel.h"

/* A change of microphone can be heard, so after the first block it must double the share. */
static const double WORTH_A_CHANGE = 2;
/* A channel 30 dB under the loudest is unplugged, and its share of anything means little. */
static const double FAINT_CHANNEL = 1e-3;

void sd_keep_best_channels(sd_best_channels *best, sd_pool *pool, const sd_signal *mix,
                           sd_signal *images, int count)
{
    double loudest = SD_SILENT_POWER;
    for (int c = 0; c < mix->channels; c++) {
        best->heard[c] += sd_long_dot(pool, mix->channel[c], mix->channel[c], mix->length);
        loudest = SD_MAX(loudest, best->heard[c]);
    }
    for (int k = 0; k < count; k++) {
        double shares[STEMD_MAX_MICROPHONES] = {};
        int most = 0;
        for (int c = 0; c < mix->channels; c++) {
            const float *own = images[k].channel[c];
            best->own[k][c] += sd_long_dot(pool, own, own, mix->length);
            shares[c] = best->own[k][c] / (best->heard[c] + FAINT_CHANNEL * loudest);
            most = shares[c] > shares[most] ? c : most;
        }
        if (!best->has_chosen || shares[most] > WORTH_A_CHANGE * shares[best->chosen[k]])
            best->chosen[k] = most;
        images[k] = sd_signal_channel(&images[k], best->chosen[k]);
    }
    best->has_chosen = true;
}
