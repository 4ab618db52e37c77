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
    add_view(&views, mix, NULL);
    return views;
}

sd_imm_views sd_imm_views_by_channel(const sd_signal *mix)
{
    sd_imm_views views = {.channels = mix->channels};
    for (int c = 0; c < mix->channels; c++) {
        float gains[STEMD_MAX_CHANNELS] = {0};
        gains[c] = 1;
        sd_signal channel = sd_signal_channel(mix, c);
        add_view(&views, &channel, gains);
    }
    return views;
}

static void add(float *to, const float *from, float factor, size_t length)
{
    sd_kernels()->blend(to, 1, from, factor, length);
}

sd_imm_views sd_imm_views_split(const sd_signal *mix, const sd_signal *wavering,
                                const float *direction, sd_arena *arena)
{
    size_t length = mix->length;
    sd_imm_views views = {.channels = mix->channels};
    sd_signal rest = sd_signal_alloc(arena, mix->channels, length);
    sd_signal along = sd_signal_alloc(arena, direction ? 2 : 0, length);
    if (arena->failed)
        return views;
    for (int c = 0; c < mix->channels; c++)
        memcpy(rest.channel[c], mix->channel[c], length * sizeof(float));
    if (!direction) {
        for (int c = 0; c < mix->channels; c++)
            add(rest.channel[c], wavering->channel[c], -1, length);
        add_view(&views, wavering, NULL);
        add_view(&views, &rest, NULL);
        return views;
    }
    for (int part = 0; part < 2; part++) {
        sd_signal view = sd_signal_channel(&along, part);
        for (int c = 0; c < mix->channels; c++)
            add(view.channel[0], (part ? &rest : wavering)->channel[c], direction[c], length);
        for (int c = 0; c < mix->channels; c++)
            add(rest.channel[c], view.channel[0], -direction[c], length);
        add_view(&views, &view, direction);
    }
    /* A mono recording on two channels leaves only rounding. */
    if (sd_signal_power(&rest) > 1e-6 * sd_signal_power(mix))
        add_view(&views, &rest, NULL);
    return views;
}

typedef struct {
    const sd_stft *stft;
    const sd_imm_bands *bands;
    sd_signal signal;
    float *power, least, weight;
    const float *gains;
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
    frame_job job = {stft, bands, .least = least, .weight = 1 / (float)views->channels};
    for (int v = 0; v < views->count; v++) {
        job.signal = views->items[v].signal;
        job.power = power + v * frames * bands->stride;
        sd_pool_run(stft->pool, frames, measure_frame, &job);
    }
}

static void filter_frame(void *context, size_t frame, float complex *spectrum, int thread)
{
    const frame_job *job = context;
    const float *gains = job->gains + frame * job->bands->stride;
    const float complex *in =
        sd_stft_frame(job->stft, job->signal.channel[0], job->signal.length, frame, thread);
    for (size_t b = 0; b < job->bands->count; b++)
        for (size_t bin = job->bands->edges[b]; bin < job->bands->edges[b + 1]; bin++)
            spectrum[bin] = gains[b] * in[bin];
}

void sd_imm_views_filter(const sd_imm_views *views, const sd_stft *stft, const sd_imm_bands *bands,
                         const float *gains, float *spare, sd_signal *out)
{
    size_t frames = sd_stft_frames(stft, out->length);
    for (int v = 0; v < views->count; v++) {
        const sd_imm_view *view = &views->items[v];
        for (int from = 0; from < view->signal.channels; from++) {
            frame_job job = {stft, bands, sd_signal_channel(&view->signal, from),
                             .gains = gains + v * frames * bands->stride};
            sd_stft_synthesise(stft, filter_frame, &job, spare, out->length);
            for (int c = 0; c < out->channels; c++)
                if (c == from || view->signal.channels == 1)
                    add(out->channel[c], spare, view->gains[c], out->length);
        }
    }
}
