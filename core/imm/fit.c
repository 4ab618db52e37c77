/* Only the power is as large as a spectrogram. D is rebuilt for a tile of frames at a time, in
 * cache. Gains belong to one frame, so a pass updates them in place and goes on to its next step;
 * a parameter that all frames share ends the pass, whose chunks' sums are then added in order. */
#include "core/imm/fit.h"

#include "core/imm/tile.h"
#include "core/kernels/kernels.h"

#include <string.h>

enum {
    CHUNKS = 16,
    PANS = SD_IMM_LEAD_PAN | SD_IMM_BACKING_PAN,
    SHARED = SD_IMM_FILTER_SHAPES | SD_IMM_BACKING_SPECTRA | PANS,
};

typedef struct {
    const sd_context *context;
    sd_imm_model *model;
    size_t tile_rows, tiles, chunks, sum_floats;
    sd_imm_tile *scratch; /* for each thread */
    sd_imm_sums sums[CHUNKS];
    unsigned steps[SD_IMM_MAX_STEPS + 1]; /* of this pass */
    size_t step_count, first_chunk;
    float pan_exponent;
    sd_arena arena;
} fitter;

static void run_chunk(void *context, size_t index, int thread)
{
    fitter *f = context;
    size_t chunk = f->first_chunk + index;
    sd_imm_sums *total = &f->sums[chunk];
    total->cost = 0;
    memset(total->lead_pan, 0, sizeof total->lead_pan);
    memset(total->filters, 0, f->sum_floats * sizeof(float));
    for (size_t k = chunk * f->tiles / f->chunks; k < (chunk + 1) * f->tiles / f->chunks; k++) {
        size_t first = k * f->tile_rows;
        sd_imm_tile_run(&f->scratch[thread], first, SD_MIN(f->tile_rows, f->model->frames - first),
                        f->steps, total);
    }
}

/* Leaves the totals in sums[0]. It is a pool task only so that denormals are flushed. */
static void finish_pass(void *context, size_t, int thread)
{
    fitter *f = context;
    sd_imm_sums *total = &f->sums[0];
    for (size_t chunk = 1; chunk < f->chunks; chunk++) {
        total->cost += f->sums[chunk].cost;
        for (int half = 0; half < HALVES; half++)
            for (int c = 0; c < f->model->channels; c++)
                total->lead_pan[half][c] += f->sums[chunk].lead_pan[half][c];
        sd_kernels()->blend(total->filters, 1, f->sums[chunk].filters, 1, f->sum_floats);
    }
    unsigned last = f->steps[f->step_count - 1];
    if (last & SHARED)
        sd_imm_update_shared(&f->scratch[thread], last, total, f->pan_exponent);
}

/* Chunks go in waves, so that a long pass can be cancelled. */
static stemd_status run_pass(fitter *f)
{
    size_t wave = 2 * (size_t)sd_pool_threads(f->context->pool);
    f->steps[f->step_count] = 0;
    for (f->first_chunk = 0; f->first_chunk < f->chunks; f->first_chunk += wave) {
        SD_TRY(sd_check_cancelled(f->context));
        sd_pool_run(f->context->pool, SD_MIN(wave, f->chunks - f->first_chunk), run_chunk, f);
    }
    sd_pool_run(nullptr, 1, finish_pass, f);
    return STEMD_OK;
}

/* The cost after an iteration is measured by the next one's first step, which builds D anyway. */
static stemd_status run_iteration(fitter *f, const sd_imm_round *round, int done)
{
    unsigned frozen = round->frozen | (f->model->channels == 1 ? PANS : 0);
    unsigned measure = done ? SD_IMM_MEASURE_COST : 0;
    f->pan_exponent = round->pan_exponent;
    f->step_count = 0;
    for (const unsigned *next = round->steps; *next; next++) {
        unsigned step = *next & ~frozen;
        if (step)
            f->steps[f->step_count++] = step;
        if (!f->step_count || (!(step & SHARED) && next[1]))
            continue;
        f->steps[0] |= measure;
        SD_TRY(run_pass(f));
        if (measure)
            SD_TRY(sd_log_cost(f->context, f->sums[0].cost));
        f->step_count = measure = 0;
    }
    return sd_progress(f->context, done + 1, round->iterations);
}

static stemd_status run_one_step(fitter *f, unsigned step)
{
    f->steps[0] = step;
    f->step_count = 1;
    return run_pass(f);
}

/* Free f->arena afterwards, whatever this returns. */
static stemd_status prepare(fitter *f, const sd_context *context, sd_imm_model *model,
                            float *energy)
{
    const sd_imm_design *design = model->design;
    size_t stride = design->bands.stride, channels = model->channels, bases = design->bases;
    /* Products with all of W0 need tall tiles to pay for packing it; the others must fit cache. */
    size_t tile_floats = model->first_atom ? 24576 / channels : 131072;
    size_t rows = SD_MIN(SD_MAX(tile_floats / stride, 8), 128);
    size_t tiles = (model->frames + rows - 1) / rows;
    *f = (fitter){.context = context,
                  .model = model,
                  .tile_rows = rows,
                  .tiles = tiles,
                  .chunks = SD_MIN(tiles, CHUNKS)};
    sd_arena *arena = &f->arena;
    f->scratch = sd_arena_alloc(arena, sd_pool_threads(context->pool), sizeof *f->scratch);
    for (int t = 0; f->scratch && t < sd_pool_threads(context->pool); t++) {
        f->scratch[t] = sd_imm_tile_alloc(model, rows, arena);
        f->scratch[t].energy = energy;
    }
    f->sum_floats = HALVES * ((design->filters + bases) * stride + channels * bases);
    for (size_t chunk = 0; chunk < f->chunks; chunk++) {
        sd_imm_sums *total = &f->sums[chunk];
        total->filters = sd_arena_floats(arena, f->sum_floats);
        if (!total->filters)
            break;
        total->backing = total->filters + HALVES * design->filters * stride;
        total->backing_pan = total->backing + HALVES * bases * stride;
    }
    return arena->failed ? sd_out_of_memory(context->error) : STEMD_OK;
}

stemd_status sd_imm_fit(const sd_context *context, sd_imm_model *model, const sd_imm_round *round)
{
    fitter f;
    stemd_status status = prepare(&f, context, model, nullptr);
    sd_new_phase(context);
    for (int i = 0; status == STEMD_OK && i < round->iterations; i++)
        status = run_iteration(&f, round, i);
    if (status == STEMD_OK)
        status = run_one_step(&f, SD_IMM_MEASURE_COST);
    if (status == STEMD_OK)
        status = sd_log_cost(context, f.sums[0].cost);
    sd_arena_free(&f.arena);
    return status;
}

stemd_status sd_imm_wiener_gains(const sd_context *context, sd_imm_model *model, float *energy)
{
    fitter f;
    stemd_status status = prepare(&f, context, model, energy);
    if (energy)
        memset(energy, 0, model->frames * sizeof *energy);
    if (status == STEMD_OK)
        status = run_one_step(&f, SD_IMM_WRITE_GAINS);
    sd_arena_free(&f.arena);
    return status;
}
