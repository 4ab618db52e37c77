#include "core/scene/digest.h"

#include <math.h>
#include <string.h>

enum { EXCERPT_MS = 1250, PIECES = 16, RAMPS_PER_EXCERPT = 64 };

void sd_digest_init(sd_digest *digest, int channels, int rate, sd_arena *arena)
{
    size_t excerpt = (size_t)rate * EXCERPT_MS / 1000;
    *digest = (sd_digest){
        .excerpt = excerpt,
        .kept = sd_signal_alloc(arena, channels, channels * SD_DIGEST_EXCERPTS * excerpt)};
}

/* A sum of amplitudes rather than of powers, so that a click does not outweigh a sentence. */
static double loudness_of(const float *samples, size_t length)
{
    double sum = 0;
    for (size_t piece = 0; piece < PIECES; piece++) {
        size_t first = piece * length / PIECES, end = (piece + 1) * length / PIECES;
        sum += sqrt(sd_dot(samples + first, samples + first, end - first));
    }
    return sum;
}

static void keep(const sd_digest *digest, size_t slot, const sd_signal *excerpt)
{
    for (int c = 0; c < excerpt->channels; c++) {
        float *kept = digest->kept.channel[c] + slot * digest->excerpt;
        memset(kept, 0, digest->excerpt * sizeof *kept);
        sd_copy_with_ramps(kept, excerpt->channel[c], excerpt->length,
                           excerpt->length / RAMPS_PER_EXCERPT);
    }
}

void sd_digest_add(sd_digest *digest, const sd_signal *part)
{
    for (size_t start = 0; start < part->length; start += digest->excerpt) {
        sd_signal excerpt =
            sd_signal_part(part, start, SD_MIN(digest->excerpt, part->length - start));
        for (int c = 0; c < part->channels; c++) {
            double *kept = digest->loudness[c],
                   loudness = loudness_of(excerpt.channel[c], excerpt.length);
            int weakest = 0;
            for (int i = 1; i < SD_DIGEST_EXCERPTS; i++)
                weakest = kept[i] < kept[weakest] ? i : weakest;
            if (loudness > kept[weakest]) {
                kept[weakest] = loudness;
                keep(digest, c * SD_DIGEST_EXCERPTS + weakest, &excerpt);
            }
        }
    }
}
