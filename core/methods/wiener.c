/* DNN+WF (Uhlich et al., 2015): a network's Wiener gains, with no spatial model. */
#include "core/kernels/kernels.h"
#include "core/methods/method.h"
#include "core/source/guide.h"

static stemd_status start(sd_job *job, const sd_block *first, void **state)
{
    *state = sd_arena_alloc(&job->arena, 1, sizeof(sd_guide));
    return *state ? sd_guide_start(*state, job, &first->mix, job->rate, 0)
                  : sd_out_of_memory(job->error);
}

/* Masks all the channels of `mix` alike. */
static stemd_status mask(sd_job *job, const sd_guide *guide, const sd_signal *mix,
                         sd_hearing *hearing, sd_signal *images, double share)
{
    SD_TRY(sd_network_listen(&guide->network, job, mix, hearing, 0.7 * share));
    for (int n = 0; n < job->stem_count; n++) {
        SD_TRY(sd_job_advance(job, "synthesis", 0.3 * share / job->stem_count));
        for (int c = 0; c < mix->channels; c++)
            sd_network_extract(&guide->network,
                               &(sd_selection){hearing, mix->channel[c], guide->classes[n]}, 1,
                               images[n].channel[c], mix->length);
    }
    return STEMD_OK;
}

/* Left and right to middle and side with `gain` 0.5, and back with 1. */
static void rotate(const sd_signal *stereo, float gain)
{
    sd_kernels()->blend(stereo->channel[0], gain, stereo->channel[1], gain, stereo->length);
    sd_kernels()->blend(stereo->channel[1], -2 * gain, stereo->channel[0], 1, stereo->length);
}

static stemd_status separate(sd_job *job, void *state, const sd_block *block, sd_signal *images)
{
    const sd_guide *guide = state;
    sd_hearing hearing = sd_hearing_alloc(&guide->network, block->mix.length, block->arena);
    if (block->arena->failed)
        return sd_out_of_memory(job->error);
    if (job->paper || job->channels != 2 || job->survey.independent < 2 || !1)
        return mask(job, guide, &block->mix, &hearing, images, 0.9);

    /* Voice and bass usually sit in the middle, so middle and side are each simpler than the whole.
     */
    rotate(&block->mix, 0.5F);
    for (int c = 0; c < 2; c++) {
        sd_signal part = sd_signal_channel(&block->mix, c), part_images[STEMD_MAX_SOURCES];
        for (int n = 0; n < job->stem_count; n++)
            part_images[n] = sd_signal_channel(&images[n], c);
        SD_TRY(mask(job, guide, &part, &hearing, part_images, 0.45));
    }
    for (int n = 0; n < job->stem_count; n++)
        rotate(&images[n], 1);
    return STEMD_OK;
}

static void stop(void *state)
{
    sd_network_free(&((sd_guide *)state)->network);
}

const sd_method sd_method_wiener = {
    {"wiener", "A network's masks alone. Suits studio songs, and works on mono."},
    start,
    separate,
    stop,
};
