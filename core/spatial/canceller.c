#include "core/spatial/canceller.h"

#include "core/spatial/canceller_kernels.h"

#include <math.h>
#include <string.h>

enum { TAPS = SD_CTF_TAPS, MAX = STEMD_MAX_MICROPHONES, RUN_FRAMES = 16 };

/* A first estimate is masked where it is under this share of another's power, which decays by so
 * much a frame, as a room's echo does. What is masked is left-over bleed, and no use as a
 * reference. */
static const float RIVAL_SHARE = 0.3F, RIVAL_DECAY = 0.6F;
/* Beside the own source, a point's variance holds these shares of its bleed and of the bin's mean
 * power, for what no filter can model. */
static const float BLEED_FLOOR = 0.01F, POWER_FLOOR = 1e-5F;
/* A point this far under that floor is digital silence. */
static const float MUTE_SHARE = 1e-7F;
/* A point shows what the fixed filter misses if its bleed is 15 dB above the own source. */
static const float CLEAR_BLEED = 30;
/* The fixed filter's prior is next to flat. The correction's is at most five times as wide as that
 * filter is strong, and it forgets by half in about 0.3 s. */
static const float FLAT_PRECISION = 1e-3F, MOST_MISSED = 5, MEMORY = 0.55F;
/* A segment that adds under this share of the mean to a fit's statistics is left out of it. */
static const float FAINT_SHARE = 5e-4F;

/* Strips of SD_LANES bins, each with all its frames and a margin of zeros on both sides. */
typedef struct {
    sd_complex_lanes *mix, *first;
} track_spectra;

typedef struct {
    sd_complex_lanes *references; /* a strip for each track */
    sd_lanes *weights, *clear, *bleed, *segment_weights;
    sd_lanes *energies; /* of each track's reference, in each segment */
    bool *sounding;     /* for each reference and segment */
    void *fit;
} scratch;

typedef struct {
    const sd_canceller_settings *settings;
    const sd_stft *stft;
    const sd_signal *mix, *estimates;
    int targets;
    size_t frames, segments, strips, strip_stride, first_strip;
    track_spectra tracks[MAX];
    scratch *scratch; /* for each thread */
} canceller;

static size_t frame_at(const canceller *run, size_t strip, size_t frame)
{
    return strip * run->strip_stride + TAPS + frame;
}

static float lane_power(const sd_complex_lanes *value, int lane)
{
    return value->re[lane] * value->re[lane] + value->im[lane] * value->im[lane];
}

/* A Hann window over three bins, which at the ends takes the end bin for its missing neighbour. */
static sd_lanes smoothed(const sd_lanes *power)
{
    float padded[SD_LANES + 2] = {power->at[0], [SD_LANES + 1] = power->at[SD_LANES - 1]};
    memcpy(padded + 1, power, sizeof *power);
    sd_lanes out;
    for (int i = 0; i < SD_LANES; i++)
        out.at[i] = 0.25F * (padded[i] + padded[i + 2]) + 0.5F * padded[i + 1];
    return out;
}

static void analyse(const canceller *run, const float *samples, size_t frame, int thread,
                    sd_complex_lanes *strips)
{
    const float complex *spectrum =
        sd_stft_frame(run->stft, samples, run->mix->length, frame, thread);
    for (size_t strip = 0; strip < run->strips; strip++, spectrum += SD_LANES) {
        sd_complex_lanes *out = strips + frame_at(run, strip, frame);
        for (int i = 0; i < SD_LANES; i++) {
            out->re[i] = crealf(spectrum[i]);
            out->im[i] = cimagf(spectrum[i]);
        }
    }
}

static void analyse_run(void *context, size_t index, int thread)
{
    const canceller *run = context;
    size_t track = index % run->mix->channels, first = index / run->mix->channels * RUN_FRAMES;
    for (size_t frame = first; frame < SD_MIN(first + RUN_FRAMES, run->frames); frame++) {
        if ((int)track < run->targets)
            analyse(run, run->mix->channel[track], frame, thread, run->tracks[track].mix);
        analyse(run, run->estimates->channel[track], frame, thread, run->tracks[track].first);
    }
}

static void mask_references(const canceller *run, size_t strip, sd_complex_lanes *references)
{
    int count = run->mix->channels;
    sd_lanes powers[MAX], held[MAX] = {};
    for (size_t frame = 0; frame < run->frames; frame++) {
        for (int k = 0; k < count; k++) {
            for (int i = 0; i < SD_LANES; i++)
                powers[k].at[i] = lane_power(run->tracks[k].first + frame_at(run, strip, frame), i);
            powers[k] = smoothed(&powers[k]);
            for (int i = 0; i < SD_LANES; i++)
                held[k].at[i] = SD_MAX(powers[k].at[i], RIVAL_DECAY * held[k].at[i]);
        }
        for (int k = 0; k < count; k++) {
            sd_lanes rival = {};
            for (int other = 0; other < count; other++)
                for (int i = 0; other != k && i < SD_LANES; i++)
                    rival.at[i] = SD_MAX(rival.at[i], held[other].at[i]);
            const sd_complex_lanes *first = run->tracks[k].first + frame_at(run, strip, frame);
            sd_complex_lanes *masked = references + frame_at(run, k, frame);
            for (int i = 0; i < SD_LANES; i++) {
                float ratio = RIVAL_SHARE * rival.at[i] / (powers[k].at[i] + 1e-15F);
                masked->re[i] = first->re[i] / (1 + ratio * ratio);
                masked->im[i] = first->im[i] / (1 + ratio * ratio);
            }
        }
    }
}

static void find_weights(const canceller *run, const sd_complex_lanes *mix,
                         const sd_complex_lanes *own, const scratch *work)
{
    sd_lanes floor = {};
    for (size_t frame = 0; frame < run->frames; frame++)
        for (int i = 0; i < SD_LANES; i++)
            floor.at[i] += POWER_FLOOR / (float)run->frames * lane_power(mix + frame, i);
    for (size_t frame = 0; frame < run->frames; frame++) {
        sd_lanes source, bleed;
        for (int i = 0; i < SD_LANES; i++) {
            float re = mix[frame].re[i] - own[frame].re[i],
                  im = mix[frame].im[i] - own[frame].im[i];
            source.at[i] = lane_power(own + frame, i) + floor.at[i] + 1e-15F;
            bleed.at[i] = re * re + im * im;
        }
        source = smoothed(&source);
        work->bleed[frame] = bleed = smoothed(&bleed);
        for (int i = 0; i < SD_LANES; i++) {
            float clear = bleed.at[i] / (bleed.at[i] + CLEAR_BLEED * source.at[i]);
            /* A muted track shows nothing of its bleed. */
            work->weights[frame].at[i] =
                (float)(lane_power(mix + frame, i) > MUTE_SHARE * floor.at[i]) /
                (source.at[i] + BLEED_FLOOR * bleed.at[i]);
            work->clear[frame].at[i] = clear * clear;
        }
    }
}

static void measure_segments(const canceller *run, const scratch *work)
{
    for (int k = 0; k < run->mix->channels; k++)
        for (size_t segment = 0; segment < run->segments; segment++) {
            const sd_complex_lanes *first =
                work->references + frame_at(run, k, segment * SD_CTF_SEGMENT);
            sd_lanes sum = {};
            for (int u = 1 - TAPS; u <= SD_CTF_SEGMENT; u++)
                for (int i = 0; i < SD_LANES; i++)
                    sum.at[i] += lane_power(first + u, i);
            work->energies[k * run->segments + segment] = sum;
        }
}

/* People take turns, so most segments hold nothing of any one reference. */
static void find_sounding(const canceller *run, const sd_lanes *energies, const sd_lanes *weights,
                          bool *sounding)
{
    sd_lanes least = {};
    float share = FAINT_SHARE / (float)run->segments;
    for (size_t segment = 0; segment < run->segments; segment++)
        for (int i = 0; i < SD_LANES; i++)
            least.at[i] += share * energies[segment].at[i] * weights[segment].at[i];
    for (size_t segment = 0; segment < run->segments; segment++) {
        int above = 0;
        for (int i = 0; i < SD_LANES; i++)
            above |= energies[segment].at[i] * weights[segment].at[i] > least.at[i];
        sounding[segment] = above;
    }
}

/* The bleed that the fixed filters miss, over that which they cancel. */
static float missed_ratio(const canceller *run, const sd_complex_lanes *rest, const scratch *work)
{
    sd_lanes left = {}, all = {};
    for (size_t frame = 0; frame < run->frames; frame++)
        for (int i = 0; i < SD_LANES; i++) {
            left.at[i] += work->clear[frame].at[i] * lane_power(rest + frame, i);
            all.at[i] += work->clear[frame].at[i] * work->bleed[frame].at[i];
        }
    float missed = 0, total = 1e-30F;
    for (int i = 0; i < SD_LANES; i++) {
        missed += left.at[i];
        total += all.at[i];
    }
    return missed / fmaxf(total - missed, total / MOST_MISSED);
}

/* Leaves the second estimate in place of the mixture. */
static void cancel_track(const canceller *run, size_t strip, int track, const scratch *work)
{
    const sd_canceller_settings *settings = run->settings;
    sd_complex_lanes *mix = run->tracks[track].mix + frame_at(run, strip, 0);
    float tap_powers[SD_MAX_REFERENCES][TAPS] = {};
    sd_ctf_fit fit = {.segments = run->segments,
                      .target = mix,
                      .weights = work->weights,
                      .memory = 1,
                      .scratch = work->fit};
    find_weights(run, mix, work->references + frame_at(run, track, 0), work);
    memset(work->segment_weights, 0, run->segments * sizeof(sd_lanes));
    for (size_t frame = 0; frame < run->frames; frame++)
        for (int i = 0; i < SD_LANES; i++)
            work->segment_weights[frame / SD_CTF_SEGMENT].at[i] += work->weights[frame].at[i];
    for (int tap = 0; tap < TAPS; tap++)
        fit.precision[tap] = FLAT_PRECISION;
    for (int r = 0; r < settings->references; r++) {
        fit.reference = work->references + frame_at(run, settings->reference[track][r], 0);
        fit.tap_power = tap_powers[r];
        fit.sounding = work->sounding + r * run->segments;
        find_sounding(run, work->energies + settings->reference[track][r] * run->segments,
                      work->segment_weights, work->sounding + r * run->segments);
        sd_canceller_kernels()->cancel(&fit);
    }
    if (strip * SD_LANES >= settings->tracked_bins)
        return;
    float missed = missed_ratio(run, mix, work);
    fit.memory = MEMORY;
    for (int r = 0; r < settings->references; r++) {
        fit.reference = work->references + frame_at(run, settings->reference[track][r], 0);
        fit.sounding = work->sounding + r * run->segments;
        for (int tap = 0; tap < TAPS; tap++)
            fit.precision[tap] =
                FLAT_PRECISION + 1 / (missed * tap_powers[r][tap] / SD_LANES + 1e-12F);
        sd_canceller_kernels()->cancel(&fit);
    }
}

static void cancel_strip(void *context, size_t index, int thread)
{
    const canceller *run = context;
    size_t strip = run->first_strip + index;
    mask_references(run, strip, run->scratch[thread].references);
    measure_segments(run, &run->scratch[thread]);
    for (int track = 0; track < run->targets; track++)
        cancel_track(run, strip, track, &run->scratch[thread]);
}

/* The second estimate less the first. */
static void change_frame(void *context, size_t frame, float complex *spectra, int)
{
    const canceller *run = context;
    size_t stride = sd_padded(run->stft->bins);
    memset(spectra, 0, run->targets * stride * sizeof *spectra);
    for (int k = 0; k < run->targets; k++)
        for (size_t strip = 0; strip < run->strips; strip++) {
            const sd_complex_lanes *second = run->tracks[k].mix + frame_at(run, strip, frame),
                                   *first = run->tracks[k].first + frame_at(run, strip, frame);
            for (int i = 0; i < SD_LANES; i++)
                spectra[k * stride + strip * SD_LANES + i] =
                    __builtin_complex(second->re[i] - first->re[i], second->im[i] - first->im[i]);
        }
}

static stemd_status cancel(canceller *run, const sd_context *context, const sd_signal *out,
                           sd_arena *arena)
{
    int count = run->mix->channels;
    size_t threads = sd_pool_threads(context->pool), padded = run->segments * SD_CTF_SEGMENT;
    run->strip_stride = TAPS + padded + 1;
    for (int k = 0; k < count; k++)
        run->tracks[k] = (track_spectra){
            .mix = sd_arena_alloc(arena, run->strips * run->strip_stride, sizeof(sd_complex_lanes)),
            .first =
                sd_arena_alloc(arena, run->strips * run->strip_stride, sizeof(sd_complex_lanes))};
    run->scratch = sd_arena_alloc(arena, threads, sizeof *run->scratch);
    for (size_t thread = 0; run->scratch && thread < threads; thread++)
        run->scratch[thread] = (scratch){
            .references =
                sd_arena_alloc(arena, count * run->strip_stride, sizeof(sd_complex_lanes)),
            .weights = sd_arena_alloc(arena, padded, sizeof(sd_lanes)),
            .clear = sd_arena_alloc(arena, padded, sizeof(sd_lanes)),
            .bleed = sd_arena_alloc(arena, padded, sizeof(sd_lanes)),
            .segment_weights = sd_arena_alloc(arena, run->segments, sizeof(sd_lanes)),
            .energies = sd_arena_alloc(arena, count * run->segments, sizeof(sd_lanes)),
            .sounding = sd_arena_alloc(arena, SD_MAX_REFERENCES * run->segments, sizeof(bool)),
            .fit = sd_arena_buffer(arena, run->segments * (SD_CTF_TERMS + TAPS) * 2 * SD_LANES)};
    if (arena->failed)
        return sd_out_of_memory(context->error);
    sd_pool_run(context->pool, count * ((run->frames + RUN_FRAMES - 1) / RUN_FRAMES), analyse_run,
                run);
    for (size_t wave = 2 * threads; run->first_strip < run->strips; run->first_strip += wave) {
        SD_TRY(sd_progress(context, run->first_strip, run->strips));
        sd_pool_run(context->pool, SD_MIN(wave, run->strips - run->first_strip), cancel_strip, run);
    }
    sd_stft_synthesise(run->stft, change_frame, run, out->channel, run->targets, out->length);
    sd_signal first = sd_signal_select(run->estimates, sd_all_of(run->targets));
    sd_signal_blend(context->pool, out, 1, &first, 1);
    return STEMD_OK;
}

stemd_status sd_cancel_bleed(const sd_context *context, const sd_canceller_settings *settings,
                             const sd_signal *mix, const sd_signal *estimates, const sd_signal *out)
{
    assert(settings->references <= SD_MAX_REFERENCES && estimates->channels == mix->channels);
    sd_stft *stft = sd_stft_of_shape(settings->stft, context->pool);
    if (!stft)
        return sd_out_of_memory(context->error);
    sd_arena arena = {};
    size_t frames = sd_stft_frames(stft, mix->length);
    canceller run = {.settings = settings,
                     .stft = stft,
                     .mix = mix,
                     .estimates = estimates,
                     .targets = out->channels,
                     .frames = frames,
                     .segments = (frames + SD_CTF_SEGMENT - 1) / SD_CTF_SEGMENT,
                     .strips = SD_MIN(settings->fixed_bins, stft->bins) / SD_LANES};
    stemd_status status = cancel(&run, context, out, &arena);
    sd_arena_free(&arena);
    sd_stft_destroy(stft);
    return status;
}
