/* A file of several channels that stands for one microphone. A plain mean would halve a microphone
 * that was recorded on one side only, and erase one whose sides have opposite polarity. The weights
 * are fixed for the whole file, because demixing needs a microphone that does not change; none is
 * zero, so nothing is lost if a side comes alive later. */
#include "core/audio/input.h"

#include <math.h>

#define LISTEN_SECONDS 20.0 /* of sound: silence does not count */
#define MAX_SECONDS 600.0   /* of anything */
#define SILENT_POWER 1e-6   /* -60 dBFS */
#define DEAD_RATIO 1e-3     /* 30 dB below the loudest channel */
#define OPPOSED_CORRELATION 0.5

typedef double covariance[STEMD_MAX_CHANNELS][STEMD_MAX_CHANNELS];

/* Adds the current chunk without its DC offsets; returns whether it holds any sound. */
static bool accumulate(const sd_input *input, covariance sums)
{
    int channels = input->decoder.channels;
    double frames = (double)input->frames, power = 0;
    for (int a = 0; a < channels; a++)
        for (int b = 0; b <= a; b++) {
            double sum_a = 0, sum_b = 0, product = 0;
            for (size_t t = 0; t < input->frames; t++) {
                double x = input->samples[t * channels + a], y = input->samples[t * channels + b];
                sum_a += x;
                sum_b += y;
                product += x * y;
            }
            product -= sum_a * sum_b / frames;
            sums[b][a] = sums[a][b] += product;
            power += a == b ? product / frames : 0;
        }
    return power > SILENT_POWER;
}

static stemd_status listen(sd_input *input, covariance sums, stemd_error *error)
{
    double rate = input->decoder.rate, heard = 0;
    while (input->frames && heard < LISTEN_SECONDS &&
           (double)input->decoder.position < MAX_SECONDS * rate) {
        if (accumulate(input, sums))
            heard += (double)input->frames / rate;
        SD_TRY(sd_input_next(input, error));
    }
    return sd_input_rewind(input, error);
}

stemd_status sd_downmix_weights(sd_input *input, float weights[STEMD_MAX_CHANNELS],
                                stemd_error *error)
{
    int channels = input->decoder.channels, loudest = 0, alive = 0;
    covariance sums = {{}};
    if (channels > 1)
        SD_TRY(listen(input, sums, error));
    for (int c = 1; c < channels; c++)
        if (sums[c][c] > 2 * sums[loudest][loudest]) /* The first leads unless clearly weaker. */
            loudest = c;
    double peak = sums[loudest][loudest];
    for (int c = 0; c < channels; c++)
        alive += c == loudest || sums[c][c] >= DEAD_RATIO * peak;
    for (int c = 0; c < channels; c++) {
        bool opposed = sums[c][loudest] < -OPPOSED_CORRELATION * sqrt(fabs(sums[c][c] * peak));
        weights[c] = (opposed && c != loudest ? -1.0F : 1.0F) / (float)alive;
        if (weights[c] < 0)
            sd_warn_more(
                input->warnings, "opposite_polarity",
                "the channels of %s would cancel when mixed to one microphone, so channel %d "
                "was inverted",
                input->name, c + 1);
    }
    if (channels > 2)
        sd_warn_more(
            input->warnings, "channels_mixed",
            "each file counts as one microphone, so the %d channels of %s were mixed to one",
            channels, input->name);
    return STEMD_OK;
}
