/* DNN+WF (Uhlich et al., 2015): a network's Wiener gains, and for preset=best a model of stereo
 * panning. */
#include "core/methods/method.h"
#include "core/source/guide.h"
#include "core/spatial/panning.h"

static stemd_status start(sd_job *job, const sd_block *first, void **state)
{
    *state = sd_arena_alloc(&job->arena, 1, sizeof(sd_guide));
    return *state ? sd_guide_start(*state, job, &first->mix, job->rate, 0)
                  : sd_out_of_memory(job->error);
}

/* Each channel of each stem takes from both channels of the mix. */
static void filter_panned(const sd_guide *guide, const sd_signal *mix, sd_hearing filters[2][2],
                          sd_signal *images, int stems)
{
    sd_selection parts[2 * SD_MAX_SYNTHESISED];
    float *outputs[SD_MAX_SYNTHESISED];
    for (int out = 0; out < 2 * stems; out++) {
        outputs[out] = images[out / 2].channel[out % 2];
        for (int from = 0; from < 2; from++)
            parts[from * 2 * stems + out] =
                (sd_selection){&filters[out % 2][from], guide->classes[out / 2], from, out};
    }
    sd_network_extract(&guide->network, mix, parts, 4 * stems, outputs);
}

static void mask_channel(const sd_guide *guide, const sd_signal *mix, int channel,
                         const sd_hearing *hearing, sd_signal *images, int stems)
{
    sd_selection parts[STEMD_MAX_SOURCES];
    float *outputs[STEMD_MAX_SOURCES];
    for (int n = 0; n < stems; n++) {
        parts[n] = (sd_selection){hearing, guide->classes[n], channel, n};
        outputs[n] = images[n].channel[channel];
    }
    sd_network_extract(&guide->network, mix, parts, stems, outputs);
}

static stemd_status separate(sd_job *job, void *state, const sd_block *block, sd_signal *images)
{
    const sd_guide *guide = state;
    const sd_signal *mix = &block->mix;
    sd_hearing hearing = sd_hearing_alloc(&guide->network, mix->length, block->arena),
               filters[2][2];
    if (block->arena->failed)
        return sd_out_of_memory(job->error);
    SD_TRY(sd_network_listen(&guide->network, job, mix, &hearing, 0.5));
    bool panned = !job->paper && job->channels == 2 && job->survey.independent == 2;
    if (panned)
        SD_TRY(sd_panning_filters(job, &guide->network, mix, &hearing, filters, block->arena));

    SD_TRY(sd_job_advance(job, "synthesis", 0.05));
    SD_TRY(sd_job_images(job, mix, images, block->arena));
    int filtered = job->stem_count - !job->leaves_a_rest;
    if (panned)
        filter_panned(guide, mix, filters, images, filtered);
    for (int c = 0; !panned && c < mix->channels; c++) {
        mask_channel(guide, mix, c, &hearing, images, filtered);
        SD_TRY(sd_job_advance(job, "synthesis", 0.25 / mix->channels));
    }
    /* The last stem of a complete set is what the others leave, which is quicker to find. */
    if (!job->leaves_a_rest)
        sd_signal_remainder(job->pool, &images[filtered], mix, images, filtered);
    return STEMD_OK;
}

static void stop(void *state)
{
    sd_network_free(&((sd_guide *)state)->network);
}

const sd_method sd_method_wiener = {
    {"wiener",
     "A network's masks, helped by stereo panning. Suits studio songs, and works on mono."},
    start,
    separate,
    stop,
};
