/* Every stage by its kind, and those too short for a file of their own. */
#include "core/spatial/consistency.h"
#include "core/stages/stages.h"

#include <string.h>

stemd_status sd_make_images(sd_workspace *work)
{
    /* Those of the whole band have room for what was withheld. */
    bool whole = work->mix.channel[0] == work->whole.channel[0];
    for (int k = 0; k < sd_image_count(work->plan); k++) {
        work->images[k] =
            sd_signal_buffer(work->block->arena, work->mix.channels,
                             whole ? work->recalled + work->block->fresh.length : work->mix.length);
        work->images[k].length = work->mix.length;
    }
    return work->block->arena->failed ? sd_out_of_memory(work->context->error) : STEMD_OK;
}

static stemd_status low_band(sd_workspace *work, const sd_stage *)
{
    return sd_bands_split(&work->bands, work->context, &work->plan->split, &work->whole,
                          &work->mix);
}

static stemd_status high_band(sd_workspace *work, const sd_stage *stage)
{
    sd_signal low_images[STEMD_MAX_IMAGES];
    memcpy(low_images, work->images, sizeof low_images);
    work->mix = work->whole;
    SD_TRY(sd_make_images(work));
    return sd_bands_join(&work->bands, work->context, &work->mix, low_images, work->plan->sources,
                         stage->iterations, work->images);
}

static stemd_status consistency(sd_workspace *work, const sd_stage *stage)
{
    return sd_enforce_consistency(work->context, stage->stft, &work->mix, work->images,
                                  work->plan->sources);
}

static stemd_status imm(sd_workspace *work, const sd_stage *)
{
    SD_TRY(sd_make_images(work));
    return sd_imm_separate(&work->chain->imm, work->context, &work->mix, work->block->start,
                           work->block->overlap, work->images, &work->scratch);
}

/* A stage with no name here has several parts, and names them itself. */
static const struct {
    const char *name;
    sd_stage_function *run;
} STAGES[] = {
    [SD_STAGE_LOW_BAND] = {.name = "low_band", .run = low_band},
    [SD_STAGE_STFT] = {.name = "stft", .run = sd_stage_stft},
    [SD_STAGE_AUXIVA] = {.name = "auxiva", .run = sd_stage_auxiva},
    [SD_STAGE_ILRMA] = {.name = "ilrma", .run = sd_stage_ilrma},
    [SD_STAGE_IDLMA] = {.name = nullptr, .run = sd_stage_idlma},
    [SD_STAGE_PERMUTATION] = {.name = "permutation", .run = sd_stage_permutation},
    [SD_STAGE_FASTMNMF] = {.name = "fastmnmf", .run = sd_stage_fastmnmf},
    [SD_STAGE_MNMF] = {.name = "mnmf", .run = sd_stage_mnmf},
    [SD_STAGE_DUONG] = {.name = nullptr, .run = sd_stage_duong},
    [SD_STAGE_PROJECTION_BACK] = {.name = "projection_back", .run = sd_stage_projection_back},
    [SD_STAGE_POLISH] = {.name = "polish", .run = sd_stage_polish},
    [SD_STAGE_NETWORK] = {.name = "network", .run = sd_stage_network},
    [SD_STAGE_PANNING] = {.name = nullptr, .run = sd_stage_panning},
    [SD_STAGE_IMM] = {.name = nullptr, .run = imm},
    [SD_STAGE_CONSISTENCY] = {.name = "consistency", .run = consistency},
    [SD_STAGE_HIGH_BAND] = {.name = "high_band", .run = high_band},
    [SD_STAGE_CLUSTER_START] = {.name = "cacgmm", .run = sd_stage_cluster_start},
    [SD_STAGE_CACGMM] = {.name = "cacgmm", .run = sd_stage_cacgmm},
    [SD_STAGE_IDENTITY] = {.name = "identity", .run = sd_stage_identity},
    [SD_STAGE_STILLNESS] = {.name = "stillness", .run = sd_stage_stillness},
    [SD_STAGE_CANCELLER] = {.name = "canceller", .run = sd_stage_canceller},
    [SD_STAGE_FULL_RANK] = {.name = "full_rank", .run = sd_stage_full_rank},
    [SD_STAGE_POSTFILTER] = {.name = "postfilter", .run = sd_stage_postfilter},
};

stemd_status sd_run_stage(sd_workspace *work, const sd_stage *stage)
{
    if (STAGES[stage->kind].name)
        SD_TRY(sd_begin_stage(work->context, STAGES[stage->kind].name, stage->share));
    return STAGES[stage->kind].run(work, stage);
}
