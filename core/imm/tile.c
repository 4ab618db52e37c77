#include "core/imm/tile.h"

#include "core/dsp/product.h"
#include "core/imm/imm_kernels.h"
#include "core/kernels/kernels.h"

#include <string.h>

sd_imm_tile sd_imm_tile_alloc(sd_imm_model *model, size_t rows, sd_arena *arena)
{
    const sd_imm_design *design = model->design;
    size_t size = rows * design->bands.stride, channels = model->channels, bases = design->bases;
    size_t widest = SD_MAX((channels + 1) * bases, (size_t)SD_MAX(model->width, design->filters));
    size_t matches = SD_MAX(rows * widest, (size_t)design->filters * design->bumps);
    return (sd_imm_tile){
        .model = model,
        .design = design,
        .stride = design->bands.stride,
        .source = sd_arena_floats(arena, size),
        .filter = sd_arena_floats(arena, size),
        .lead = sd_arena_floats(arena, size),
        .panned_gains = sd_arena_floats(arena, channels * rows * bases),
        .backing = sd_arena_floats(arena, channels * size),
        .gradient = sd_arena_floats(arena, HALVES * channels * size),
        .lead_gradient = sd_arena_floats(arena, HALVES * size),
        .matches = sd_arena_floats(arena, HALVES * matches),
    };
}

/* out = gains spectra */
static void synthesise(const sd_imm_tile *t, const float *gains, size_t rows, const float *spectra,
                       int count, float *out)
{
    sd_matrix_product(SD_PLAIN_PRODUCT, rows, t->stride, count, gains, spectra, 0, out);
}

/* out = gradient spectra' */
static void match(const sd_imm_tile *t, const float *gradient, size_t rows, const float *spectra,
                  int count, float *out)
{
    sd_matrix_product(SD_TRANSPOSE_SECOND, rows, count, t->stride, gradient, spectra, 0, out);
}

/* total += gains' gradient, for each half */
static void gather(const sd_imm_tile *t, const float *gains, size_t rows, int count,
                   const float *gradient, float *total)
{
    for (size_t half = 0; half < HALVES; half++)
        sd_matrix_product(SD_TRANSPOSE_FIRST, count, t->stride, rows, gains,
                          gradient + half * rows * t->stride, 1, total + half * count * t->stride);
}

static void update(float *values, const float *halves, size_t count)
{
    sd_imm_kernels()->update(values, halves, halves + count, count);
}

static float *tile_power(const sd_imm_tile *t, int channel)
{
    return t->model->power + (channel * t->model->frames + t->first) * t->stride;
}

static float *tile_gradient(const sd_imm_tile *t, int half, int channel)
{
    return t->gradient + (half * t->model->channels + channel) * t->size;
}

static void build_source(const sd_imm_tile *t)
{
    const sd_imm_model *m = t->model;
    if (!m->first_atom) {
        synthesise(t, m->pitch_gains + t->first * m->width, t->rows, t->design->source_spectra,
                   m->width, t->source);
        return;
    }
    for (size_t i = 0, n = t->first; i < t->rows; i++, n++) {
        float *row = t->source + i * t->stride;
        if (m->first_atom[n] == SD_IMM_SILENT)
            memset(row, 0, t->stride * sizeof *row);
        else
            sd_kernels()->combine(t->design->source_spectra + m->first_atom[n] * t->stride,
                                  t->stride, m->pitch_gains + n * m->width, 1, m->width, t->stride,
                                  row);
        if (m->unvoiced_gains[n] > 0)
            sd_kernels()->blend(row, 1, t->design->unvoiced_spectrum, m->unvoiced_gains[n],
                                t->stride);
    }
}

/* Rebuilds the parts of D that depend on the parameters in `changed`, then the gradient. */
static void build_gradient(const sd_imm_tile *t, unsigned changed)
{
    const sd_imm_model *m = t->model;
    int filters = t->design->filters, bases = t->design->bases;
    if (changed & SD_IMM_PITCH_GAINS)
        build_source(t);
    if (changed & SD_IMM_FILTER_GAINS)
        synthesise(t, m->filter_gains + t->first * filters, t->rows, m->filter_spectra, filters,
                   t->filter);
    sd_kernels()->multiply(t->lead, t->source, t->filter, t->size);
    if (changed & SD_IMM_BACKING_GAINS) {
        for (size_t row = 0; row < m->channels * t->rows; row++)
            sd_kernels()->multiply(t->panned_gains + row * bases,
                                   m->backing_gains + (t->first + row % t->rows) * bases,
                                   m->backing_pan + row / t->rows * bases, bases);
        synthesise(t, t->panned_gains, m->channels * t->rows, m->backing_spectra, bases,
                   t->backing);
    }
    for (int c = 0; c < m->channels; c++)
        sd_imm_kernels()->gradient(tile_power(t, c), t->lead, m->lead_pan[c],
                                   t->backing + c * t->size, t->design->least,
                                   tile_gradient(t, UPPER, c), tile_gradient(t, LOWER, c), t->size);
}

/* The gradient for one factor of the lead: summed over channels, and times the other factor. */
static void build_lead_gradient(const sd_imm_tile *t, const float *other_factor)
{
    for (int half = 0; half < HALVES; half++) {
        float *out = t->lead_gradient + half * t->size;
        sd_kernels()->combine(tile_gradient(t, half, 0), t->size, t->model->lead_pan, 1,
                              t->model->channels, t->size, out);
        sd_kernels()->multiply(out, out, other_factor, t->size);
    }
}

static void update_pitch_gains(const sd_imm_tile *t)
{
    const sd_imm_model *m = t->model;
    int stride = (int)t->stride;
    if (!m->first_atom) {
        match(t, t->lead_gradient, HALVES * t->rows, t->design->source_spectra, m->width,
              t->matches);
        update(m->pitch_gains + t->first * m->width, t->matches, t->rows * m->width);
        return;
    }
    for (size_t i = 0, n = t->first; i < t->rows; i++, n++) {
        const float *row = t->lead_gradient + i * stride;
        if (m->first_atom[n] != SD_IMM_SILENT) {
            for (int half = 0; half < HALVES; half++)
                cblas_sgemv(CblasRowMajor, CblasNoTrans, m->width, stride, 1,
                            t->design->source_spectra + m->first_atom[n] * stride, stride,
                            row + half * t->size, 1, 0, t->matches + half * m->width, 1);
            update(m->pitch_gains + n * m->width, t->matches, m->width);
        }
        if (m->unvoiced_gains[n] > 0) {
            for (int half = 0; half < HALVES; half++)
                t->matches[half] =
                    cblas_sdot(stride, t->design->unvoiced_spectrum, 1, row + half * t->size, 1);
            update(m->unvoiced_gains + n, t->matches, 1);
        }
    }
}

static void step_lead(const sd_imm_tile *t, unsigned step, sd_imm_sums *total)
{
    const sd_imm_model *m = t->model;
    int filters = t->design->filters;
    float *filter_gains = m->filter_gains + t->first * filters;
    if (step & SD_IMM_PITCH_GAINS) {
        build_lead_gradient(t, t->filter);
        update_pitch_gains(t);
    } else if (step & SD_IMM_FILTER_GAINS) {
        build_lead_gradient(t, t->source);
        match(t, t->lead_gradient, HALVES * t->rows, m->filter_spectra, filters, t->matches);
        update(filter_gains, t->matches, t->rows * filters);
    } else if (step & SD_IMM_FILTER_SHAPES) {
        build_lead_gradient(t, t->source);
        gather(t, filter_gains, t->rows, filters, t->lead_gradient, total->filters);
    } else if (step & SD_IMM_LEAD_PAN) {
        for (int half = 0; half < HALVES; half++)
            for (int c = 0; c < m->channels; c++)
                total->lead_pan[half][c] += sd_dot(t->lead, tile_gradient(t, half, c), t->size);
    }
}

static void step_backing(const sd_imm_tile *t, unsigned step, sd_imm_sums *total)
{
    const sd_imm_model *m = t->model;
    size_t bases = t->design->bases, channels = m->channels, rows = HALVES * channels * t->rows;
    if (step & SD_IMM_BACKING_SPECTRA)
        gather(t, t->panned_gains, channels * t->rows, (int)bases, t->gradient, total->backing);
    if (!(step & (SD_IMM_BACKING_GAINS | SD_IMM_BACKING_PAN)))
        return;
    /* HM's gradient sums the matches over channels, and β's sums them over frames. */
    float *gains = m->backing_gains + t->first * bases, *by_frame = t->matches + rows * bases;
    match(t, t->gradient, rows, m->backing_spectra, (int)bases, t->matches);
    memset(by_frame, 0, HALVES * t->rows * bases * sizeof *by_frame);
    for (size_t row = 0; row < rows; row++) {
        size_t i = row % t->rows, c = row / t->rows % channels, half = row / t->rows / channels;
        if (step & SD_IMM_BACKING_GAINS)
            sd_kernels()->multiply_add(by_frame + (half * t->rows + i) * bases,
                                       t->matches + row * bases, m->backing_pan + c * bases, bases);
        else
            sd_kernels()->multiply_add(total->backing_pan + (half * channels + c) * bases,
                                       t->matches + row * bases, gains + i * bases, bases);
    }
    if (step & SD_IMM_BACKING_GAINS)
        update(gains, by_frame, t->rows * bases);
}

static void write_gains(const sd_imm_tile *t)
{
    for (int c = 0; c < t->model->channels; c++) {
        float *power = tile_power(t, c), *gains = tile_gradient(t, LOWER, c);
        sd_kernels()->multiply(gains, gains, t->lead, t->size);
        cblas_sscal((int)t->size, t->model->lead_pan[c], gains, 1);
        sd_kernels()->multiply(power, power, gains, t->size);
        for (size_t i = 0; t->energy && i < t->rows; i++)
            t->energy[t->first + i] +=
                (float)sd_dot(power + i * t->stride, gains + i * t->stride, t->stride);
        memcpy(power, gains, t->size * sizeof *power);
    }
}

void sd_imm_tile_run(sd_imm_tile *t, size_t first, size_t rows, const unsigned *steps,
                     sd_imm_sums *total)
{
    t->first = first;
    t->rows = rows;
    t->size = rows * t->stride;
    for (unsigned changed = ~0U; *steps; changed = *steps++) {
        build_gradient(t, changed);
        for (int c = 0; *steps & SD_IMM_MEASURE_COST && c < t->model->channels; c++)
            total->cost +=
                sd_imm_kernels()->divergence(tile_power(t, c), tile_gradient(t, LOWER, c), t->size);
        step_lead(t, *steps, total);
        step_backing(t, *steps, total);
        if (*steps & SD_IMM_WRITE_GAINS)
            write_gains(t);
    }
}

static float pan_factor(double upper, double lower, float exponent)
{
    return upper > 0 && lower > 0 ? (float)pow(upper / lower, exponent) : 1;
}

void sd_imm_update_shared(const sd_imm_tile *t, unsigned step, const sd_imm_sums *total,
                          float pan_exponent)
{
    const sd_imm_design *design = t->design;
    sd_imm_model *m = t->model;
    if (step & SD_IMM_FILTER_SHAPES && design->bump_spectra) {
        match(t, total->filters, HALVES * design->filters, design->bump_spectra, design->bumps,
              t->matches);
        update(m->bump_gains, t->matches, design->filters * design->bumps);
    } else if (step & SD_IMM_FILTER_SHAPES) {
        update(m->filter_spectra, total->filters, design->filters * t->stride);
    }
    if (step & SD_IMM_BACKING_SPECTRA)
        update(m->backing_spectra, total->backing, design->bases * t->stride);
    for (int c = 0; step & SD_IMM_LEAD_PAN && c < m->channels; c++)
        m->lead_pan[c] *=
            pan_factor(total->lead_pan[UPPER][c], total->lead_pan[LOWER][c], pan_exponent);
    int pans = m->channels * design->bases;
    for (int i = 0; step & SD_IMM_BACKING_PAN && i < pans; i++)
        m->backing_pan[i] *=
            pan_factor(total->backing_pan[i], total->backing_pan[pans + i], pan_exponent);
    sd_imm_model_normalise(m);
}
