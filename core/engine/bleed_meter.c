#include "core/engine/bleed_meter.h"

#include <math.h>

enum { MOMENTS_PER_SECOND = 20 };
/* A source is not sounding when its track is 10 dB under its own mean power in the block. */
static const double QUIET_SHARE = 0.1;

void sd_bleed_meter_add(sd_bleed_meter *meter, const sd_signal *mix, const sd_signal *tracks,
                        const stemd_layout *layout)
{
    int count = layout->count;
    size_t length = (size_t)layout->rate / MOMENTS_PER_SECOND;
    double means[STEMD_MAX_CHANNELS], after[STEMD_MAX_CHANNELS];
    for (int k = 0; k < count; k++)
        means[k] = sd_energy_about_mean(tracks[k].channel[0], mix->length) * (double)length /
                   (double)mix->length;
    for (size_t start = 0; start + length <= mix->length; start += length) {
        bool someone_is_loud = false;
        for (int k = 0; k < count; k++) {
            after[k] = sd_energy_about_mean(tracks[k].channel[0] + start, length);
            someone_is_loud |= after[k] > means[k];
        }
        for (int k = 0; someone_is_loud && k < count; k++) {
            const float *heard = mix->channel[layout->stems[k].microphone] + start;
            double before = sd_energy_about_mean(heard, length);
            if (before > 0 && after[k] < QUIET_SHARE * means[k])
                meter->moments[k][lround(
                    fmin(fmax(100 * log10(before / after[k]), 0), SD_METER_STEPS))]++;
        }
    }
}

double sd_bleed_removed(const sd_bleed_meter *meter, int track)
{
    const uint32_t *moments = meter->moments[track];
    uint64_t total = 0;
    for (int step = 0; step <= SD_METER_STEPS; step++)
        total += moments[step];
    int step = 0;
    for (uint64_t below = moments[0]; 2 * below < total;)
        below += moments[++step];
    return step / 10.0;
}
