#include "core/stages/excerpts.h"

#include "core/base/assignment.h"
#include "core/kernels/kernels.h"

/* Weights in the assignment of images to stems, where having all of a microphone scores one. */
static const double EXCERPT_WEIGHT = 100, LOUDNESS_WEIGHT = 0.02, TIE_BREAK = 1e-9;

void sd_excerpts_init(sd_excerpts *excerpts, int stems, int channels, size_t excerpt,
                      sd_arena *arena)
{
    *excerpts = (sd_excerpts){.stems = stems, .excerpt = excerpt, .energy = {}};
    for (int stem = 0; stem < stems; stem++)
        excerpts->images[stem] = sd_signal_alloc(arena, channels, stems * excerpt);
}

void sd_excerpts_recall(const sd_excerpts *excerpts, sd_pool *pool, sd_signal *mix)
{
    for (int stem = 0; stem < excerpts->stems; stem++)
        sd_signal_blend(pool, mix, stem ? 1 : 0, &excerpts->images[stem], 1);
}

static double energy_of(sd_pool *pool, const sd_signal *signal, size_t start, size_t length)
{
    sd_signal part = sd_signal_part(signal, start, length);
    return sd_signal_power(pool, &part) * (double)length;
}

static void copy_excerpt(sd_excerpts *excerpts, int source, const sd_signal *images, size_t start,
                         float gain)
{
    size_t length = excerpts->excerpt, ramp = length / 64;
    for (int stem = 0; stem < excerpts->stems; stem++)
        for (int c = 0; c < images->channels; c++) {
            float *kept = excerpts->images[stem].channel[c] + source * length;
            sd_copy_with_ramps(kept, images[stem].channel[c] + start, length, ramp);
            sd_kernels()->blend(kept, 0, kept, gain, length);
        }
}

/* Whether a source is well above all the others together, and so is not their leakage. */
static bool stands_out(const sd_excerpts *excerpts, sd_pool *pool, const sd_signal *images,
                       int source, size_t start)
{
    const double lead = 4;
    double balance = 0;
    for (int stem = 0; stem < excerpts->stems; stem++)
        balance +=
            (stem == source ? 1 : -lead) * energy_of(pool, &images[stem], start, excerpts->excerpt);
    return balance > 0;
}

void sd_excerpts_update(sd_excerpts *excerpts, sd_pool *pool, const sd_signal *images, float gain)
{
    /* Following a talker who moves needs a fresh excerpt, but never one of mere leakage. */
    const double least_share_of_old = 0.2, turned_down = 0.005;
    for (int source = 0; source < excerpts->stems; source++) {
        double most = 0;
        size_t best_start = 0;
        for (size_t start = 0; start + excerpts->excerpt <= images->length;
             start += excerpts->excerpt / 4) {
            double energy =
                (double)gain * gain * energy_of(pool, &images[source], start, excerpts->excerpt);
            if (energy > most) {
                most = energy;
                best_start = start;
            }
        }
        if (most == 0)
            continue;
        double least = stands_out(excerpts, pool, images, source, best_start) ? turned_down
                                                                              : least_share_of_old;
        if (most > least * excerpts->energy[source]) {
            excerpts->energy[source] = SD_MAX(most, (most + excerpts->energy[source]) / 2);
            copy_excerpt(excerpts, source, images, best_start, gain);
        }
    }
}

static void score_by_microphone(sd_pool *pool, const sd_signal *images, int stems,
                                sd_scores *scores)
{
    double energy[STEMD_MAX_SOURCES][STEMD_MAX_MICROPHONES], loudness[STEMD_MAX_SOURCES] = {};
    double at_microphone[STEMD_MAX_MICROPHONES] = {}, total = 1e-30;
    for (int image = 0; image < stems; image++)
        for (int c = 0; c < images->channels; c++) {
            const float *samples = images[image].channel[c];
            energy[image][c] = sd_long_dot(pool, samples, samples, images->length);
            at_microphone[c] += energy[image][c];
            loudness[image] += energy[image][c];
            total += energy[image][c];
        }
    /* A lone talker has all of every microphone; the small second term then picks the one where
     * they are loudest. The far smaller last only orders the stems that get no microphone. */
    for (int stem = 0; stem < stems; stem++)
        for (int image = 0; image < stems; image++)
            scores->of[stem][image] = stem < images->channels
                                          ? energy[image][stem] / (at_microphone[stem] + 1e-30) +
                                                LOUDNESS_WEIGHT * energy[image][stem] / total
                                          : TIE_BREAK * (stems - stem) * loudness[image] / total;
}

/* A source that has been heard outweighs the microphones, down to 20 dB below the loudest. The
 * excerpts of one that has not hold only leakage, so its microphone still decides. */
static void score_by_excerpts(sd_pool *pool, const sd_excerpts *excerpts, const sd_signal *images,
                              sd_scores *scores)
{
    sd_scores likeness = {};
    double most = 1e-30;
    for (int stem = 0; stem < excerpts->stems; stem++)
        for (int image = 0; image < excerpts->stems; image++) {
            for (int c = 0; c < images->channels; c++)
                likeness.of[stem][image] +=
                    sd_long_dot(pool, excerpts->images[stem].channel[c], images[image].channel[c],
                                excerpts->images->length);
            most = SD_MAX(most, likeness.of[stem][image]);
        }
    for (int stem = 0; stem < excerpts->stems; stem++)
        for (int image = 0; image < excerpts->stems; image++)
            scores->of[stem][image] += EXCERPT_WEIGHT * likeness.of[stem][image] / most;
}

void sd_order_stems(sd_pool *pool, const sd_excerpts *excerpts, const sd_signal *images, int stems,
                    int *image_of_stem)
{
    sd_scores scores = {};
    score_by_microphone(pool, images, stems, &scores);
    if (excerpts)
        score_by_excerpts(pool, excerpts, images, &scores);
    sd_best_assignment(&scores, stems, image_of_stem);
}
