#include "core/train/remix.h"

#include "core/kernels/kernels.h"
#include "core/train/corpus.h"

#include <math.h>
#include <string.h>

enum { SIMULATED_ROOMS = 96, MAX_ROOMS = 256, COLOUR_KNOTS = 16 };

struct sd_remix_scratch {
    sd_remix remix;
    float *samples, *scene_gains, *gains; /* `gains` has one for each real and imaginary part */
    float complex *long_spectrum, *part;
};

static size_t room_stride(const sd_remixer *remixer)
{
    return sd_padded(remixer->length / 2 + 1);
}

static stemd_status add_room(void *context, const float *response, size_t length, stemd_error *)
{
    sd_remixer *remixer = context;
    float *samples = remixer->scratch->samples;
    if (remixer->room_count == MAX_ROOMS)
        return STEMD_OK;
    length = SD_MIN(length, remixer->length);
    memmove(samples, response, length * sizeof *samples);
    memset(samples + length, 0, (remixer->length - length) * sizeof *samples);
    float norm = (float)sqrt(sd_dot(samples, samples, length)) + 1e-9F;
    for (size_t t = 0; t < length; t++)
        samples[t] /= norm * (float)remixer->length;
    sd_fft_forward(remixer->room_fft, samples,
                   remixer->rooms + remixer->room_count++ * room_stride(remixer));
    return STEMD_OK;
}

/* A direct path, then noise that decays and darkens. */
static void simulate_room(sd_remixer *remixer, sd_random *random)
{
    double t60 = exp(sd_random_uniform(random, log(0.15), log(1.5))) * remixer->rate;
    double tail_energy = pow(10, sd_random_uniform(random, -1.2, 0.3));
    double decay = log(1000) / t60, darkening = sd_random_uniform(random, 0, 6) / t60, noise = 0;
    size_t length = SD_MIN((size_t)t60, remixer->length);
    float *response = remixer->scratch->samples;
    response[0] = 1;
    for (size_t t = 1; t < length; t++) {
        noise += exp(-darkening * (double)t) * (sd_random_normal(random) - noise);
        response[t] = (float)(noise * sqrt(2 * decay * tail_energy) * exp(-decay * (double)t));
    }
    add_room(remixer, response, length, nullptr);
}

stemd_status sd_remixer_init(sd_remixer *remixer, const stemd_training *training,
                             const sd_recipe *recipe, const sd_model *model, size_t frames,
                             sd_pool *pool, stemd_error *error)
{
    *remixer = (sd_remixer){.recipe = recipe,
                            .rate = model->rate,
                            .frames = frames,
                            .stft = sd_model_stft(model, model->rate, pool)};
    if (!remixer->stft)
        return sd_out_of_memory(error);
    sd_arena *arena = &remixer->arena;
    size_t bins = remixer->stft->bins;
    remixer->length = sd_fft_fast_size((frames + 4) * remixer->stft->hop + remixer->stft->size);
    remixer->room_fft = sd_fft_create(remixer->length);
    remixer->rooms = sd_arena_alloc(arena, MAX_ROOMS * room_stride(remixer), sizeof(float complex));
    remixer->scratch = sd_arena_alloc(arena, sd_pool_threads(pool), sizeof *remixer->scratch);
    for (int thread = 0; remixer->scratch && thread < sd_pool_threads(pool); thread++) {
        struct sd_remix_scratch *scratch = &remixer->scratch[thread];
        scratch->samples = sd_arena_floats(arena, remixer->length);
        scratch->scene_gains = sd_arena_floats(arena, bins);
        scratch->gains = sd_arena_floats(arena, 2 * bins);
        scratch->long_spectrum = sd_arena_alloc(arena, room_stride(remixer), sizeof(float complex));
        scratch->part = sd_arena_alloc(arena, frames * bins, sizeof(float complex));
        for (int stem = 0; stem < model->info.stem_count; stem++)
            scratch->remix.spectra[stem] =
                sd_arena_alloc(arena, frames * bins, sizeof(float complex));
    }
    if (arena->failed || !remixer->scratch || !remixer->room_fft)
        return sd_out_of_memory(error);
    sd_random random = {(uint64_t)recipe->seed};
    for (int i = 0; i < SIMULATED_ROOMS; i++)
        simulate_room(remixer, &random);
    return recipe->rooms
               ? sd_corpus_visit(training, recipe->rooms, model->rate, add_room, remixer, error)
               : STEMD_OK;
}

void sd_remixer_free(sd_remixer *remixer)
{
    sd_stft_destroy(remixer->stft);
    sd_fft_destroy(remixer->room_fft);
    sd_arena_free(&remixer->arena);
}

/* The convolution is circular; the wrapped tail is just more reverberation. */
static void reverberate(const sd_remixer *remixer, sd_random *random,
                        struct sd_remix_scratch *scratch)
{
    const float complex *room =
        remixer->rooms + sd_random_below(random, remixer->room_count) * room_stride(remixer);
    sd_fft_forward(remixer->room_fft, scratch->samples, scratch->long_spectrum);
    for (size_t k = 0; k <= remixer->length / 2; k++)
        scratch->long_spectrum[k] = sd_times(scratch->long_spectrum[k], room[k]);
    sd_fft_inverse(remixer->room_fft, scratch->long_spectrum, scratch->samples);
}

/* What the whole scene passed through: a small loudspeaker's low cut, or a low sample rate. */
static void draw_scene_gains(const sd_remixer *remixer, const sd_recipe_scene *scene,
                             sd_random *random, float *gains)
{
    static const double narrow_hz[] = {4000, 4000, 8000, 8000, 11025};
    double low_hz =
        sd_random_chance(random, scene->low_cut) ? sd_random_uniform(random, 40, 220) : 5;
    double high_hz = sd_random_chance(random, scene->narrow)
                         ? narrow_hz[sd_random_below(random, SD_COUNT(narrow_hz))]
                         : remixer->rate;
    double order = sd_random_uniform(random, 2, 5);
    for (size_t k = 0; k < remixer->stft->bins; k++) {
        double hz = ((double)k + 0.1) * remixer->rate / (double)remixer->stft->size;
        gains[k] = hz > high_hz ? 0 : (float)(1 / sqrt(1 + pow(low_hz / hz, 2 * order)));
    }
}

/* A random equaliser: straight lines in dB between knots three quarters of an octave apart. */
static void draw_part_gains(size_t bins, double colour_db, sd_random *random,
                            struct sd_remix_scratch *scratch)
{
    float knots[COLOUR_KNOTS + 1];
    double depth = sd_random_uniform(random, 0, colour_db), shift = sd_random_uniform(random, 0, 1);
    for (int i = 0; i <= COLOUR_KNOTS; i++)
        knots[i] = (float)(depth * sd_random_uniform(random, -1, 1));
    for (size_t k = 0; k < bins; k++) {
        float place = fminf(log2f((float)k + 1) / 0.75F + (float)shift, COLOUR_KNOTS - 0.01F);
        int knot = (int)place;
        float db = knots[knot] + (place - (float)knot) * (knots[knot + 1] - knots[knot]);
        scratch->gains[2 * k] = scratch->gains[2 * k + 1] =
            scratch->scene_gains[k] * exp10f(db / 20);
    }
}

/* Adds scratch->samples, coloured and at `db`, to the part of the remix that holds `stems`. */
static void add_part(const sd_remixer *remixer, unsigned stems, double db, int thread)
{
    struct sd_remix_scratch *scratch = &remixer->scratch[thread];
    const sd_stft *stft = remixer->stft;
    size_t floats = 2 * stft->bins * remixer->frames, whole_frame = stft->size / stft->hop / 2 + 1;
    float *part = (float *)scratch->part;
    for (size_t frame = 0; frame < remixer->frames; frame++) {
        const float complex *spectrum =
            sd_stft_frame(stft, scratch->samples, remixer->length, whole_frame + frame, thread);
        sd_kernels()->multiply(part + 2 * stft->bins * frame, (const float *)spectrum,
                               scratch->gains, 2 * stft->bins);
    }
    double power = sd_dot(part, part, floats) / (double)floats + SD_FAINT_REEL_POWER;
    sd_remix *remix = &scratch->remix;
    int slot = 0;
    while (slot < remix->count && remix->stems[slot] != stems)
        slot++;
    if (slot == remix->count) {
        remix->stems[remix->count++] = stems;
        memset(remix->spectra[slot], 0, floats * sizeof(float));
    }
    sd_kernels()->blend((float *)remix->spectra[slot], 1, part,
                        (float)(pow(10, db / 20) / sqrt(power)), floats);
}

const sd_remix *sd_remix_draw(const sd_remixer *remixer, sd_random *random, bool validation,
                              int thread)
{
    struct sd_remix_scratch *scratch = &remixer->scratch[thread];
    const sd_recipe_scene *scene = sd_recipe_draw_scene(remixer->recipe, random);
    draw_scene_gains(remixer, scene, random, scratch->scene_gains);
    scratch->remix.count = 0;
    for (int i = 0; i < scene->part_count; i++) {
        const sd_part *part = &scene->parts[i];
        bool last_hope = i + 1 == scene->part_count && !scratch->remix.count;
        if (!sd_random_chance(random, part->chance) && !last_hope)
            continue;
        sd_corpus_play(part->set, random, &(sd_playback){.validation = validation, .step = 1},
                       scratch->samples, remixer->length);
        if (sd_random_chance(random, scene->reverb))
            reverberate(remixer, random, scratch);
        draw_part_gains(remixer->stft->bins, scene->colour_db, random, scratch);
        add_part(remixer, part->set->stems, sd_random_uniform(random, part->low_db, part->high_db),
                 thread);
    }
    return &scratch->remix;
}
