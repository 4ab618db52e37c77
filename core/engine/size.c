#include "core/engine/size.h"
#include "core/plan/planner.h"

#include <math.h>

/* A minute teaches a method most of what it can learn about a room. Many channels at a high rate
 * get less, since their images grow with the square of the channels. */
size_t sd_longest_block(int rate, int channels)
{
    const double image_samples = 24e6, least_seconds = 18, most_seconds = 60;
    channels = SD_MIN(channels, STEMD_MAX_MICROPHONES);
    return (size_t)(rate * fmax(least_seconds,
                                fmin(most_seconds, image_samples / rate / channels / channels)));
}

/* What sizes a job, before the scene is known: the worst of what a plan could choose. */
typedef struct {
    const stemd_option_value *asked;
    sd_method method;
    double rate, channels, stems;
    double seconds; /* of a block, with its recalled excerpts */
    double window_ms, hop_ms;
} job_size;

static job_size size_of(const stemd_options *options, int rate, int channels, int64_t frames)
{
    const double recalled_share = 1.0 / 3, alignment_seconds = 8;
    const stemd_option_value *asked = options->values;
    double hop_ms =
        sd_asked_or(asked, STEMD_OPT_HOP_MS, sd_asked_or(asked, STEMD_OPT_WINDOW_MS, 512) / 4);
    double window_ms =
        asked[STEMD_OPT_HOP_MS].set ? fmax(fmin(1024, 15 * hop_ms), 2 * hop_ms) : 4 * hop_ms;
    double longest = (double)sd_longest_block(rate, channels) / rate;
    double whole = frames > 0 ? (double)frames / rate : INFINITY;
    return (job_size){.asked = asked,
                      .method = sd_method_asked(options),
                      .rate = rate,
                      .channels = channels,
                      .stems = fmax(sd_asked_or(asked, STEMD_OPT_SOURCES, 4), channels) + 1,
                      .seconds = whole < longest ? fmin(longest, whole + alignment_seconds)
                                                 : longest * (1 + recalled_share),
                      .window_ms = sd_asked_or(asked, STEMD_OPT_WINDOW_MS, window_ms),
                      .hop_ms = hop_ms};
}

static double bins_up_to(const job_size *size, double hz)
{
    return size->window_ms / 1000 * fmin(hz, size->rate / 2);
}

/* These count floats. Their factors were fitted to measured peaks, and leave a fifth to spare;
 * tests/e2e/test_memory.py holds them to it. */

static double floats_of_any_method(const job_size *size)
{
    /* Masks, the canceller, the full-rank model and the post-filter keep to a band of their own,
     * whatever the rate. This is for each second of each image. */
    const double fixed_band = 32000;
    double channels = size->channels, stems = size->stems, bins = bins_up_to(size, INFINITY);
    double frames = 1000 * size->seconds / size->hop_ms + SD_LANES;
    double audio = size->seconds * size->rate * channels * (2 + 1.25 * stems);
    double spectrograms = frames * bins * (3.4 * channels + stems);
    double factors = stems * sd_asked_or(size->asked, STEMD_OPT_BASES, 20) *
                     ((2 * SD_CHUNKS + 1) * frames + bins);
    double matrices = 3.5 * bins * channels * channels * (stems + 4);
    return audio + spectrograms + factors + matrices +
           size->seconds * channels * stems * fixed_band;
}

/* Clustering's start scores many directions at every point of some frames. At the default window
 * that is little. */
static double floats_of_localisation(const job_size *size)
{
    const double top_hz = 8000, frames = 128, proposals = 64;
    const stemd_option_value *asked = size->asked;
    bool clusters =
        size->method == SD_CACGMM || (size->method == SD_AUTO && asked[STEMD_OPT_SOURCES].set);
    if (!clusters || !(asked[STEMD_OPT_WINDOW_MS].set || asked[STEMD_OPT_HOP_MS].set))
        return 0;
    return 1.25 * bins_up_to(size, top_hz) * frames *
           (proposals + 2 * size->channels + size->stems);
}

/* imm's spectrum and gains for each pitch, on the paper's grid and hop, which are the finest. */
static double floats_of_pitches(const job_size *size)
{
    const double atoms_per_octave = 240, hop_ms = 5.8;
    if (size->method != SD_IMM)
        return 0;
    double octaves = log2(sd_asked_or(size->asked, STEMD_OPT_MAX_F0, 1400) /
                          sd_asked_or(size->asked, STEMD_OPT_MIN_F0, 80));
    double frames = 1000 * size->seconds / fmin(size->hop_ms, hop_ms);
    return atoms_per_octave * fmax(octaves, 1) * (bins_up_to(size, INFINITY) + 2 * frames);
}

/* What grows with the whole recording: the melody, and the cost log with its copy as JSON. */
static double bytes_of_result(const job_size *size, int64_t frames)
{
    const double bytes_per_cost = 1000, bytes_per_melody_second = 16000, other_stages = 50;
    double seconds = (double)frames / size->rate, blocks = 1 + 2 * seconds / size->seconds;
    double costs = blocks * (sd_asked_or(size->asked, STEMD_OPT_ITERATIONS, 100) + other_stages);
    return size->method == SD_IMM ? 3 * costs * bytes_per_cost + seconds * bytes_per_melody_second
                                  : costs * bytes_per_cost;
}

/* Beside one group at work: every track's block on its way in and out, and what the groups carry
 * from block to block, for at worst one group to two tracks. */
static double floats_of_groups(const job_size *size, int tracks)
{
    const double copies = 7, recalled_share = 1.0 / 3;
    if (tracks <= STEMD_MAX_MICROPHONES)
        return 0;
    double carried = size->channels * (recalled_share * size->seconds * size->rate +
                                       4 * size->channels * bins_up_to(size, INFINITY));
    return tracks * (copies * size->seconds * size->rate + carried / 2);
}

/* For one thread and the shipped models, which the last term holds with the libraries. */
size_t stemd_memory_estimate(const stemd_options *options, int rate, int channels, int64_t frames)
{
    job_size size = size_of(options, rate, SD_MIN(channels, STEMD_MAX_MICROPHONES), frames);
    double floats = floats_of_any_method(&size) + floats_of_localisation(&size) +
                    floats_of_pitches(&size) + floats_of_groups(&size, channels);
    double groups = channels > STEMD_MAX_MICROPHONES ? channels / 2.0 : 1;
    return (size_t)(floats * sizeof(float) + groups * bytes_of_result(&size, frames)) + (128 << 20);
}
