/* DNN+WF (Uhlich et al., 2015): a network's Wiener gains, and for preset=best a model of stereo
 * panning. */
#include "core/kernels/kernels.h"
#include "core/methods/method.h"
#include "core/source/guide.h"
#include "core/spatial/panning.h"

static stemd_status start(sd_job *job, const sd_block *first, void **state)
{
    *state = sd_arena_alloc(&job->arena, 1, sizeof(sd_guide));
    return *state ? sd_guide_start(*state, job, &first->mix, job->rate, 0)
                  : sd_out_of_memory(job->error);
}

/* The last stem of a complete set is what the others leave, which is quicker to find. */
static void subtract_others(const sd_signal *mix, sd_signal *images, int last)
{
    for (int c = 0; c < mix->channels; c++)
        for (int n = 0; n <= last; n++)
            sd_kernels()->blend(images[last].channel[c], 1,
                                n < last ? images[n].channel[c] : mix->channel[c],
                                n < last ? -1 : 1, mix->length);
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

    int filtered = job->stem_count - !job->leaves_a_rest;
    for (int n = 0; n < filtered; n++)
        for (int c = 0; c < mix->channels; c++) {
            SD_TRY(sd_job_advance(job, "synthesis", 0.3 / filtered / mix->channels));
            sd_selection parts[2] = {{&hearing, mix->channel[c], guide->classes[n]}};
            for (int from = 0; panned && from < 2; from++)
                parts[from] =
                    (sd_selection){&filters[c][from], mix->channel[from], guide->classes[n]};
            sd_network_extract(&guide->network, parts, panned ? 2 : 1, images[n].channel[c],
                               mix->length);
        }
    if (!job->leaves_a_rest)
        subtract_others(mix, images, filtered);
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
