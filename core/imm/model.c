#include "core/imm/model.h"

#include "core/dsp/product.h"

#include <string.h>

sd_imm_model sd_imm_model_alloc(const sd_imm_design *design, size_t frames, int channels,
                                bool every_atom, sd_arena *arena)
{
    size_t stride = design->bands.stride;
    int atoms = design->scale.count;
    int width = every_atom ? atoms : SD_MIN(2 * design->reach + 1, atoms);
    return (sd_imm_model){
        .design = design,
        .frames = frames,
        .channels = channels,
        .power = sd_arena_buffer(arena, channels * frames * stride),
        .width = width,
        .first_atom = every_atom ? nullptr : sd_arena_alloc(arena, frames, sizeof(int)),
        .pitch_gains = sd_arena_floats(arena, frames * width),
        .unvoiced_gains = sd_arena_floats(arena, frames),
        .filter_gains = sd_arena_floats(arena, frames * design->filters),
        .bump_gains = sd_arena_floats(arena, design->filters * design->bumps),
        .filter_spectra = sd_arena_floats(arena, design->filters * stride),
        .backing_gains = sd_arena_floats(arena, frames * design->bases),
        .backing_spectra = sd_arena_floats(arena, design->bases * stride),
        .backing_pan = sd_arena_floats(arena, channels * design->bases),
    };
}

void sd_imm_model_follow(sd_imm_model *model, const int *melody)
{
    int reach = model->design->reach, last_start = model->design->scale.count - model->width;
    for (size_t n = 0; n < model->frames; n++) {
        int first = SD_MIN(SD_MAX(melody[n] - reach, 0), last_start);
        bool silent = melody[n] == SD_IMM_SILENT;
        model->first_atom[n] = silent ? SD_IMM_SILENT : first;
        for (int k = 0; k < model->width; k++)
            model->pitch_gains[n * model->width + k] =
                !silent && __builtin_abs(first + k - melody[n]) <= reach;
    }
}

static void draw(float *values, size_t rows, size_t columns, size_t stride, float offset,
                 sd_random *random)
{
    for (size_t row = 0; row < rows; row++)
        for (size_t i = 0; i < columns; i++)
            values[row * stride + i] = (float)fabs(sd_random_normal(random)) + offset;
}

static void mix_bumps(sd_imm_model *model)
{
    const sd_imm_design *design = model->design;
    if (design->bump_spectra)
        sd_matrix_product(SD_PLAIN_PRODUCT, design->filters, design->bands.stride, design->bumps,
                          model->bump_gains, design->bump_spectra, 0, model->filter_spectra);
}

void sd_imm_model_draw_lead(sd_imm_model *model, float offset, sd_random *random)
{
    const sd_imm_design *design = model->design;
    if (!model->first_atom)
        draw(model->pitch_gains, model->frames, model->width, model->width, offset, random);
    draw(model->filter_gains, model->frames, design->filters, design->filters, offset, random);
    if (design->bump_spectra)
        draw(model->bump_gains, design->filters, design->bumps, design->bumps, offset, random);
    else
        draw(model->filter_spectra, design->filters, design->bands.count, design->bands.stride,
             offset, random);
    mix_bumps(model);
}

void sd_imm_model_draw_backing(sd_imm_model *model, float offset, sd_random *random)
{
    const sd_imm_design *design = model->design;
    draw(model->backing_gains, model->frames, design->bases, design->bases, offset, random);
    draw(model->backing_spectra, design->bases, design->bands.count, design->bands.stride, offset,
         random);
    for (int c = 0; c < model->channels; c++)
        model->lead_pan[c] = 1 / (float)(model->channels * model->channels);
    /* Exponential draws over their sum: of two channels, the first's β is uniform in (0, 1). */
    for (int r = 0; r < design->bases; r++) {
        double gains[STEMD_MAX_MICROPHONES], sum = 0;
        for (int c = 0; c < model->channels; c++)
            sum += gains[c] = offset - log(sd_random_uniform(random, 1e-9, 1));
        for (int c = 0; c < model->channels; c++)
            model->backing_pan[c * design->bases + r] = (float)pow(gains[c] / sum, 2);
    }
}

/* Returns the factor taken out. */
static float make_unit_sum(float *values, size_t count)
{
    float sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    if (sum < 1e-30F)
        return 1;
    cblas_sscal((int)count, 1 / sum, values, 1);
    return sum;
}

/* The same for gains that are stored squared, `step` apart. */
static float make_unit_pan(float *squares, int channels, int step)
{
    float sum = 0;
    for (int c = 0; c < channels; c++)
        sum += sqrtf(squares[c * step]);
    if (sum < 1e-15F)
        return 1;
    cblas_sscal(channels, 1 / (sum * sum), squares, step);
    return sum * sum;
}

void sd_imm_model_normalise(sd_imm_model *model)
{
    const sd_imm_design *design = model->design;
    size_t stride = design->bands.stride;
    int frames = (int)model->frames, filters = design->filters, bases = design->bases;
    for (int k = 0; k < filters; k++) {
        float scale = design->bump_spectra
                          ? make_unit_sum(model->bump_gains + k * design->bumps, design->bumps)
                          : make_unit_sum(model->filter_spectra + k * stride, stride);
        cblas_sscal(frames, scale, model->filter_gains + k, filters);
    }
    mix_bumps(model);
    float pan = make_unit_pan(model->lead_pan, model->channels, 1);
    for (size_t n = 0; n < model->frames; n++) {
        float scale = pan * make_unit_sum(model->filter_gains + n * filters, filters);
        cblas_sscal(model->width, scale, model->pitch_gains + n * model->width, 1);
        model->unvoiced_gains[n] *= scale;
    }
    for (int r = 0; r < bases; r++) {
        float scale = make_unit_sum(model->backing_spectra + r * stride, stride) *
                      make_unit_pan(model->backing_pan + r, model->channels, bases);
        cblas_sscal(frames, scale, model->backing_gains + r, bases);
    }
}

/* Tilts the accompaniment's spectra half way, in dB, towards the mean spectrum. */
static void tilt_backing(sd_imm_model *model)
{
    const sd_imm_design *design = model->design;
    int stride = (int)design->bands.stride, rows = model->channels * (int)model->frames;
    for (size_t b = 0; b < design->bands.count; b++)
        cblas_sscal(design->bases, sqrtf(cblas_sasum(rows, model->power + b, stride)),
                    model->backing_spectra + b, stride);
}

void sd_imm_model_match_level(sd_imm_model *model, float lead_share)
{
    const sd_imm_design *design = model->design;
    int stride = (int)design->bands.stride, bands = (int)design->bands.count;
    tilt_backing(model);
    sd_imm_model_normalise(model);
    float filter_level = cblas_sasum(bands, model->filter_spectra, 1) / (float)bands;
    for (size_t n = 0; n < model->frames; n++) {
        float total = 0, *backing = model->backing_gains + n * design->bases;
        for (int c = 0; c < model->channels; c++)
            total += cblas_sasum(bands, model->power + (c * model->frames + n) * stride, 1);
        make_unit_sum(backing, design->bases);
        cblas_sscal(design->bases, total, backing, 1);
        /* Source spectra peak at one, and hold most of their power near that peak. */
        make_unit_sum(model->pitch_gains + n * model->width, model->width);
        cblas_sscal(model->width, lead_share * total / filter_level,
                    model->pitch_gains + n * model->width, 1);
    }
}
