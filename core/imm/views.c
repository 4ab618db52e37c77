#include "core/imm/views.h"

#include "core/kernels/kernels.h"

#include <string.h>

static void add_view(sd_imm_views *views, const sd_signal *signal, const float *gains)
{
    sd_imm_view *view = &views->items[views->count++];
    view->signal = *signal;
    for (int c = 0; c < views->channels; c++)
        view->gains[c] = gains ? gains[c] : 1;
}

sd_imm_views sd_imm_views_whole(const sd_signal *mix)
{
    sd_imm_views views = {.channels = mix->channels};
    add_view(&views, mix, nullptr);
    return views;
}

sd_imm_views sd_imm_views_by_channel(const sd_signal *mix)
{
    sd_imm_views views = {.channels = mix->channels};
    for (int c = 0; c < mix->channels; c++) {
        float gains[STEMD_MAX_MICROPHONES] = {};
        gains[c] = 1;
        sd_signal channel = sd_signal_channel(mix, c);
        add_view(&views, &channel, gains);
    }
    return views;
}

/* Moves the part of `from` that lies along `direction` out of `rest`, and into `along`. */
static void take_along(sd_pool *pool, const sd_signal *from, const float *direction,
                       const sd_signal *rest, const sd_signal *along)
{
    for (int c = 0; c < from->channels; c++) {
        sd_signal channel = sd_signal_channel(from, c);
        sd_signal_blend(pool, along, c ? 1 : 0, &channel, direction[c]);
    }
    for (int c = 0; c < from->channels; c++) {
        sd_signal channel = sd_signal_channel(rest, c);
        sd_signal_blend(pool, &channel, 1, along, -direction[c]);
    }
}

sd_imm_views sd_imm_views_split(sd_pool *pool, const sd_signal *mix, const sd_signal *wavering,
                                const float *direction, sd_arena *arena)
{
    sd_imm_views views = {.channels = mix->channels};
    sd_signal rest = sd_signal_buffer(arena, mix->channels, mix->length);
    sd_signal along = sd_signal_buffer(arena, direction ? 2 : 0, mix->length);
    if (arena->failed)
        return views;
    sd_signal_blend(pool, &rest, 0, mix, 1);
    if (!direction) {
        sd_signal_blend(pool, &rest, 1, wavering, -1);
        add_view(&views, wavering, nullptr);
        add_view(&views, &rest, nullptr);
        return views;
    }
    for (int part = 0; part < 2; part++) {
        sd_signal view = sd_signal_channel(&along, part);
        take_along(pool, part ? &rest : wavering, direction, &rest, &view);
        add_view(&views, &view, direction);
    }
    /* A mono recording on two channels leaves only rounding. */
    if (sd_signal_power(pool, &rest) > 1e-6 * sd_signal_power(pool, mix))
        add_view(&views, &rest, nullptr);
    return views;
}

typedef struct {
    const sd_stft *stft;
    const sd_imm_bands *bands;
    sd_signal signal;
    float *power, least, weight;
} frame_job;

static void measure_frame(void *context, size_t frame, int thread)
{
    const frame_job *job = context;
    float *row = job->power + frame * job->bands->stride;
    for (size_t b = 0; b < job->bands->stride; b++)
        row[b] = job->least;
    for (int c = 0; c < job->signal.channels; c++)
        sd_imm_bands_add(
            job->bands,
            sd_stft_frame(job->stft, job->signal.channel[c], job->signal.length, frame, thread),
            job->weight, row);
}

void sd_imm_views_power(const sd_imm_views *views, const sd_stft *stft, const sd_imm_bands *bands,
                        float least, float *power)
{
    size_t frames = sd_stft_frames(stft, views->items[0].signal.length);
    frame_job job = {
        .stft = stft, .bands = bands, .least = least, .weight = 1 / (float)views->channels};
    for (int v = 0; v < views->count; v++) {
        job.signal = views->items[v].signal;
        job.power = power + v * frames * bands->stride;
        sd_pool_run(stft->pool, frames, measure_frame, &job);
    }
}

typedef struct {
    const sd_imm_views *views;
    const sd_stft *stft;
    const sd_imm_bands *bands;
    const float *gains;
    size_t frames;
} filtering;

static void filter_frame(void *context, size_t frame, float complex *spectra, int thread)
{
    const filtering *job = context;
    const sd_imm_bands *bands = job->bands;
    size_t bins = job->stft->bins, stride = sd_padded(bins);
    memset(spectra, 0, job->views->channels * stride * sizeof *spectra);
    for (int v = 0; v < job->views->count; v++) {
        const sd_imm_view *view = &job->views->items[v];
        const float *gains = job->gains + (v * job->frames + frame) * bands->stride;
        for (int from = 0; from < view->signal.channels; from++) {
            float complex *kept = sd_stft_frame(job->stft, view->signal.channel[from],
                                                view->signal.length, frame, thread);
            for (size_t b = 0; b < bands->count; b++)
                for (size_t bin = bands->edges[b]; bin < bands->edges[b + 1]; bin++)
                    kept[bin] *= gains[b];
            for (int c = 0; c < job->views->channels; c++)
                if (c == from || view->signal.channels == 1)
                    sd_kernels()->blend((float *)(spectra + c * stride), 1, (const float *)kept,
                                        view->gains[c], 2 * bins);
        }
    }
}

void sd_imm_views_filter(const sd_imm_views *views, const sd_stft *stft, const sd_imm_bands *bands,
                         const float *gains, sd_signal *out)
{
    filtering job = {.views = views,
                     .stft = stft,
                     .bands = bands,
                     .gains = gains,
                     .frames = sd_stft_frames(stft, out->length)};
    sd_stft_synthesise(stft, filter_frame, &job, out->channel, out->channels, out->length);
}
