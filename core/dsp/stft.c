#include "core/dsp/stft.h"

#include "core/kernels/kernels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Frames move between the FFT's order and a spectrogram's a cache line's worth at a time. */
enum { GROUP = SD_LANES };

struct sd_stft_scratch {
    float *samples;
    float complex *analysed;
    float complex *group; /* GROUP spectra, each sd_padded(bins) long */
};

static void fill_windows(sd_stft *stft, sd_window shape)
{
    double energy = 0;
    double complex turn = cexp(I * M_PI / (double)stft->size), place = 1;
    for (size_t t = 0; t < stft->size; t++, place *= turn) {
        double sine = cimag(place);
        double value = shape == SD_WINDOW_SINE   ? sine
                       : shape == SD_WINDOW_HANN ? sine * sine
                                                 : 0.08 + 0.92 * sine * sine;
        stft->window[t] = (float)value;
        energy += value * value;
    }
    for (size_t t = 0; t < stft->size; t++)
        stft->window[t] /= (float)sqrt(energy);
    for (size_t phase = 0; phase < stft->hop; phase++) {
        double overlap = 0;
        for (size_t t = phase; t < stft->size; t += stft->hop)
            overlap += (double)stft->window[t] * stft->window[t];
        for (size_t t = phase; t < stft->size; t += stft->hop)
            stft->dual[t] = (float)(stft->window[t] / (overlap * (double)stft->size));
    }
}

sd_stft *sd_stft_create(sd_window window, size_t size, size_t hop, sd_pool *pool)
{
    assert(hop >= 1 && hop <= size / 2);
    sd_stft *stft = calloc(1, sizeof *stft);
    if (!stft)
        return nullptr;
    *stft = (sd_stft){.size = size, .hop = hop, .bins = size / 2 + 1, .pool = pool};
    sd_arena *arena = &stft->arena;
    int threads = sd_pool_threads(pool);
    stft->fft = sd_fft_create(size);
    stft->window = sd_arena_floats(arena, size);
    stft->dual = sd_arena_floats(arena, size);
    stft->scratch = sd_arena_alloc(arena, threads, sizeof *stft->scratch);
    for (int t = 0; stft->scratch && t < threads; t++)
        stft->scratch[t] = (struct sd_stft_scratch){
            .samples = sd_arena_floats(arena, size),
            .analysed = sd_arena_alloc(arena, stft->bins, sizeof(float complex)),
            .group = (float complex *)sd_arena_buffer(arena, 2 * GROUP * sd_padded(stft->bins)),
        };
    if (!stft->fft || arena->failed) {
        sd_stft_destroy(stft);
        return nullptr;
    }
    fill_windows(stft, window);
    return stft;
}

void sd_stft_destroy(sd_stft *stft)
{
    if (!stft)
        return;
    sd_fft_destroy(stft->fft);
    sd_arena_free(&stft->arena);
    free(stft);
}

size_t sd_stft_frames(const sd_stft *stft, size_t length)
{
    return (length + stft->hop - 1) / stft->hop + 1;
}

/* The part of a frame that lies inside the signal. */
typedef struct {
    size_t in_frame, in_signal, count;
} overlap;

static overlap frame_overlap(const sd_stft *stft, size_t frame, size_t length)
{
    size_t centre = frame * stft->hop, half = stft->size / 2;
    overlap part = {.in_frame = centre < half ? half - centre : 0,
                    .in_signal = centre < half ? 0 : centre - half,
                    .count = 0};
    if (part.in_signal < length)
        part.count = SD_MIN(stft->size - part.in_frame, length - part.in_signal);
    else
        part.in_signal = length;
    return part;
}

void sd_stft_analyse(const sd_stft *stft, const float *samples, size_t length, size_t frame,
                     float complex *spectrum, int thread)
{
    float *windowed = stft->scratch[thread].samples;
    overlap part = frame_overlap(stft, frame, length);
    if (part.count < stft->size)
        memset(windowed, 0, stft->size * sizeof *windowed);
    sd_kernels()->multiply(windowed + part.in_frame, samples + part.in_signal,
                           stft->window + part.in_frame, part.count);
    sd_fft_forward(stft->fft, windowed, spectrum);
}

float complex *sd_stft_frame(const sd_stft *stft, const float *samples, size_t length, size_t frame,
                             int thread)
{
    sd_stft_analyse(stft, samples, length, frame, stft->scratch[thread].analysed, thread);
    return stft->scratch[thread].analysed;
}

typedef struct {
    const sd_stft *stft;
    float *const *samples;
    int channels;
    size_t length, frames;
    const sd_spectrogram *spectrogram; /* nullptr when frames come from `source` */
    sd_frame_source source;
    void *context;
    size_t frames_per_run, parity;
} transform;

static void forward_group(void *context, size_t index, int thread)
{
    const transform *job = context;
    const sd_stft *stft = job->stft;
    const sd_spectrogram *out = job->spectrogram;
    float complex *group = stft->scratch[thread].group;
    size_t first = index / job->channels * GROUP, stride = sd_padded(stft->bins);
    int channel = (int)(index % job->channels);
    for (size_t j = 0; j < GROUP; j++) {
        if (first + j < out->frames)
            sd_stft_analyse(stft, job->samples[channel], job->length, first + j, group + j * stride,
                            thread);
        else
            memset(group + j * stride, 0, stft->bins * sizeof *group);
    }
    sd_kernels()->frames_to_rows((const float *)group, 2 * stride,
                                 sd_spectrogram_row(out, 0, channel) + first, out->stride,
                                 2 * out->stride * out->channels, out->bins);
}

void sd_stft_forward(const sd_stft *stft, const sd_signal *signal, sd_spectrogram *out)
{
    assert(out->bins <= stft->bins && signal->channels <= out->channels);
    transform job = {.stft = stft,
                     .samples = signal->channel,
                     .channels = signal->channels,
                     .length = signal->length,
                     .spectrogram = out};
    sd_pool_run(stft->pool, out->stride / GROUP * signal->channels, forward_group, &job);
}

static void overlap_add(const transform *job, int channel, size_t frame, float complex *spectrum,
                        int thread)
{
    const sd_stft *stft = job->stft;
    float *samples = stft->scratch[thread].samples;
    overlap part = frame_overlap(stft, frame, job->length);
    sd_fft_inverse(stft->fft, spectrum, samples);
    sd_kernels()->multiply_add(job->samples[channel] + part.in_signal, samples + part.in_frame,
                               stft->dual + part.in_frame, part.count);
}

/* The frames [*first, *end) of a run. An even run also clears the samples up to the next one. */
static void begin_run(const transform *job, size_t index, int channel, size_t *first, size_t *end)
{
    *first = (2 * index + job->parity) * job->frames_per_run;
    *end = SD_MIN(*first + job->frames_per_run, job->frames);
    if (job->parity)
        return;
    size_t next = *first + 2 * job->frames_per_run;
    size_t from = frame_overlap(job->stft, *first, job->length).in_signal,
           to = next < job->frames ? frame_overlap(job->stft, next, job->length).in_signal
                                   : job->length;
    memset(job->samples[channel] + from, 0, (to - from) * sizeof(float));
}

static void inverse_rows(void *context, size_t index, int thread)
{
    const transform *job = context;
    const sd_spectrogram *in = job->spectrogram;
    float complex *group = job->stft->scratch[thread].group;
    size_t bins = job->stft->bins, stride = sd_padded(bins), frame, end;
    int channel = (int)(index % job->channels);
    for (begin_run(job, index / job->channels, channel, &frame, &end); frame < end; frame++) {
        if (frame % GROUP == 0)
            sd_kernels()->rows_to_frames(sd_spectrogram_row(in, 0, channel) + frame, in->stride,
                                         2 * in->stride * in->channels, (float *)group, 2 * stride,
                                         in->bins);
        float complex *spectrum = group + frame % GROUP * stride;
        memset(spectrum + in->bins, 0, (bins - in->bins) * sizeof *spectrum);
        overlap_add(job, channel, frame, spectrum, thread);
    }
}

static void inverse_frames(void *context, size_t index, int thread)
{
    const transform *job = context;
    float complex *spectra = job->stft->scratch[thread].group;
    size_t frame = 0, end = 0;
    for (int c = 0; c < job->channels; c++)
        begin_run(job, index, c, &frame, &end);
    for (; frame < end; frame++) {
        job->source(job->context, frame, spectra, thread);
        for (int c = 0; c < job->channels; c++)
            overlap_add(job, c, frame, spectra + c * sd_padded(job->stft->bins), thread);
    }
}

/* Within a window of either end, fewer frames overlap than the dual window assumes. */
static void correct_end(void *context, size_t which, int thread)
{
    const transform *job = context;
    const sd_stft *stft = job->stft;
    size_t head = SD_MIN(stft->size, job->length), tail = SD_MIN(stft->size, job->length - head);
    size_t first = which ? job->length - tail : 0, end = which ? job->length : head;
    float *gains = stft->scratch[thread].samples;
    memset(gains, 0, (end - first) * sizeof *gains);
    for (size_t frame = (first - SD_MIN(first, stft->size)) / stft->hop; frame < job->frames;
         frame++) {
        overlap part = frame_overlap(stft, frame, end);
        size_t skipped = SD_MIN(first - SD_MIN(first, part.in_signal), part.count);
        if (part.in_signal == end)
            break;
        if (skipped < part.count)
            sd_kernels()->multiply_add(gains + (part.in_signal + skipped - first),
                                       stft->window + part.in_frame + skipped,
                                       stft->dual + part.in_frame + skipped, part.count - skipped);
    }
    for (size_t t = 0; t < end - first; t++)
        gains[t] = 1 / (gains[t] * (float)stft->size);
    for (int c = 0; c < job->channels; c++)
        sd_kernels()->multiply(job->samples[c] + first, job->samples[c] + first, gains,
                               end - first);
}

/* Runs of frames at least a window long overlap only their neighbours, so all even runs can go at
 * once and then all odd ones, and every sample is summed in one order. */
static void inverse(transform *job, sd_task task, size_t tasks_per_run)
{
    job->frames = sd_stft_frames(job->stft, job->length);
    size_t runs = (job->frames + job->frames_per_run - 1) / job->frames_per_run;
    for (job->parity = 0; job->parity < 2; job->parity++)
        sd_pool_run(job->stft->pool, (runs + 1 - job->parity) / 2 * tasks_per_run, task, job);
    sd_pool_run(job->stft->pool, 2, correct_end, job);
}

void sd_stft_synthesise(const sd_stft *stft, sd_frame_source source, void *context,
                        float *const *outputs, int count, size_t length)
{
    assert(count <= SD_MAX_SYNTHESISED);
    inverse(&(transform){.stft = stft,
                         .samples = outputs,
                         .channels = count,
                         .length = length,
                         .source = source,
                         .context = context,
                         .frames_per_run = 2 * (stft->size / stft->hop + 1)},
            inverse_frames, 1);
}

void sd_stft_inverse(const sd_stft *stft, const sd_spectrogram *in, sd_signal *signal)
{
    assert(in->bins <= stft->bins && signal->channels <= in->channels);
    inverse(&(transform){.stft = stft,
                         .samples = signal->channel,
                         .channels = signal->channels,
                         .length = signal->length,
                         .spectrogram = in,
                         .frames_per_run = sd_padded(stft->size / stft->hop + 1)},
            inverse_rows, signal->channels);
}

sd_spectrogram sd_spectrogram_alloc(sd_arena *arena, size_t bins, size_t frames, int channels)
{
    size_t stride = sd_padded(frames);
    return (sd_spectrogram){.bins = bins,
                            .frames = frames,
                            .stride = stride,
                            .channels = channels,
                            .data = sd_arena_buffer(arena, bins * channels * 2 * stride)};
}

void sd_spectrogram_copy_channel(const sd_spectrogram *from, int channel, sd_spectrogram *to,
                                 int to_channel)
{
    for (size_t bin = 0; bin < from->bins; bin++)
        memcpy(sd_spectrogram_row(to, bin, to_channel), sd_spectrogram_row(from, bin, channel),
               2 * from->stride * sizeof(float));
}
