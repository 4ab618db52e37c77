#include "core/source/class_shares.h"
#include "core/source/network.h"

#include <stdlib.h>
#include <string.h>

enum { EXCERPTS = 4, EXCERPT_MS = 1500, CANDIDATES = 16 };

typedef struct {
    double power;
    size_t start;
} candidate;

static int louder_first(const void *first, const void *second)
{
    const candidate *a = first, *b = second;
    return a->power != b->power ? (a->power < b->power) - (a->power > b->power)
                                : (a->start > b->start) - (a->start < b->start);
}

/* Takes a fairly loud excerpt from each part of the signal. The very loudest is too often a clap or
 * a knocked microphone. */
static void cut_excerpts(sd_pool *pool, const sd_signal *mix, size_t excerpt, sd_signal *sample)
{
    size_t part = mix->length / EXCERPTS, count = SD_MIN(part / excerpt, CANDIDATES);
    for (size_t k = 0; k < EXCERPTS; k++) {
        candidate candidates[CANDIDATES];
        for (size_t i = 0; i < count; i++) {
            size_t start = k * part + i * excerpt;
            sd_signal piece = sd_signal_part(mix, start, excerpt);
            candidates[i] = (candidate){sd_signal_power(pool, &piece), start};
        }
        qsort(candidates, count, sizeof *candidates, louder_first);
        size_t pick = count / 3;
        while (pick > 0 && candidates[pick].power == 0)
            pick--;
        for (int c = 0; c < mix->channels; c++)
            memcpy(sample->channel[c] + k * excerpt, mix->channel[c] + candidates[pick].start,
                   excerpt * sizeof(float));
    }
}

static stemd_status sample_classes(sd_job *job, sd_network *network, const sd_signal *mix)
{
    SD_TRY(sd_network_init(network, job, job->rate));
    size_t excerpt = (size_t)job->rate * EXCERPT_MS / 1000;
    bool whole = mix->length <= EXCERPTS * excerpt;
    sd_signal sample =
        whole ? *mix : sd_signal_buffer(&network->arena, mix->channels, EXCERPTS * excerpt);
    sd_hearing hearing = sd_hearing_alloc(network, sample.length, &network->arena);
    if (network->arena.failed)
        return sd_out_of_memory(job->error);
    if (!whole)
        cut_excerpts(job->pool, mix, excerpt, &sample);
    SD_TRY(sd_network_listen(network, job, &sample, &hearing, 0.02));
    sd_hearing_shares(network, &hearing, job->class_shares);
    job->has_class_shares = true;
    return STEMD_OK;
}

stemd_status sd_class_shares(sd_job *job, const sd_signal *mix, double *shares)
{
    sd_network network = {0};
    stemd_status status = job->has_class_shares ? STEMD_OK : sample_classes(job, &network, mix);
    sd_network_free(&network);
    memcpy(shares, job->class_shares, sizeof job->class_shares);
    return status;
}

unsigned sd_loudest_classes(const sd_model *model, const double *shares, int count)
{
    unsigned classes = 0;
    for (int k = 0; k < model->info.stem_count; k++) {
        int louder = 0;
        for (int other = 0; other < model->info.stem_count; other++)
            louder += shares[other] > shares[k] || (shares[other] == shares[k] && other < k);
        classes |= (unsigned)(louder < count) << k;
    }
    return classes;
}

double sd_share_of(const double *shares, unsigned classes)
{
    double share = 0;
    for (; classes; classes &= classes - 1)
        share += shares[__builtin_ctz(classes)];
    return share;
}
