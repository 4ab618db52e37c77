/* Cuts audio into overlapping segments at the network's rate, and joins what it makes of them. */
#include "core/demucs/demucs.h"

#include "core/dsp/resampler.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct sd_demucs {
    const sd_demucs_model *model;
    bool may_round;
    sd_segment segment;
    sd_signal heard; /* one segment */
    /* Of a bag, one network is ready at a time. Loading takes a twentieth as long as a segment. */
    const sd_safetensors *loaded;
    sd_demucs_weights weights;
    sd_arena weight_arena;
};

stemd_status sd_demucs_create(const sd_context *context, const sd_demucs_model *model,
                              bool may_round, sd_demucs **demucs)
{
    sd_demucs *self = *demucs = calloc(1, sizeof *self);
    if (!self)
        return sd_out_of_memory(context->error);
    self->model = model;
    self->may_round = may_round;
    SD_TRY(sd_segment_init(&self->segment, context, &model->shape, may_round));
    self->segment.weights = &self->weights;
    self->heard = sd_signal_buffer(&self->segment.arena, SD_DEMUCS_CHANNELS, model->shape.segment);
    return self->segment.arena.failed ? sd_out_of_memory(context->error) : STEMD_OK;
}

void sd_demucs_destroy(sd_demucs *demucs)
{
    if (!demucs)
        return;
    sd_segment_free(&demucs->segment);
    sd_arena_free(&demucs->weight_arena);
    free(demucs);
}

size_t sd_demucs_bytes(const sd_demucs_model *model)
{
    const size_t block_seconds = 60; /* at its own rate, beside the block at the recording's */
    const sd_demucs_shape *shape = &model->shape;
    size_t audio = block_seconds * shape->rate * SD_DEMUCS_CHANNELS * (shape->sources + 1);
    return sd_segment_bytes(shape) + (model->weights * 3 / 2 + audio) * sizeof(float);
}

static stemd_status load(sd_demucs *self, const sd_safetensors *file)
{
    if (self->loaded == file)
        return STEMD_OK;
    self->loaded = nullptr;
    sd_arena_free(&self->weight_arena);
    SD_TRY(sd_demucs_weights_load(file, &self->model->shape, self->may_round, &self->weights,
                                  &self->weight_arena, self->segment.context->error));
    self->loaded = file;
    return STEMD_OK;
}

/* One or two channels at the network's rate. */
typedef struct {
    sd_demucs *demucs;
    sd_whole whole;
    const unsigned *classes;
    int count;
    unsigned networks; /* a bit for each that is needed */
    size_t segments;
    sd_signal input, estimates[STEMD_MAX_SOURCES];

    unsigned given;    /* the classes that the present network is for */
    size_t start;      /* of the present segment's part of the input */
    sd_signal sources; /* for that part */
    bool has_next;
} pair;

/* Demucs weighs each segment by a triangle, and divides by the weights' sum. */
static float triangle(size_t t, size_t segment)
{
    return t < segment ? (float)(t < segment / 2 ? t + 1 : segment - t) : 0;
}

static void add_chunk(void *context, size_t chunk, int)
{
    enum { RUN = 1024 };
    const pair *run = context;
    const sd_demucs_shape *shape = &run->demucs->model->shape;
    size_t first, end, segment = shape->segment, stride = shape->stride;
    for (sd_chunk_range(run->sources.length, chunk, &first, &end); first < end; first += RUN) {
        float shares[RUN];
        size_t count = SD_MIN(RUN, end - first);
        for (size_t i = 0, t = first; i < count; i++, t++) {
            float own = triangle(t, segment),
                  earlier = run->start ? triangle(t + stride, segment) : 0,
                  later = t >= stride && run->has_next ? triangle(t - stride, segment) : 0;
            shares[i] =
                own / (earlier + own + later) * (float)run->input.channels / SD_DEMUCS_CHANNELS;
        }
        float mean = (float)run->whole.mean, deviation = (float)run->whole.deviation;
        for (int n = 0; n < run->count; n++)
            for (unsigned rest = run->classes[n] & run->given; rest; rest &= rest - 1)
                for (int c = 0; c < SD_DEMUCS_CHANNELS; c++) {
                    const float *from =
                        run->sources.channel[SD_DEMUCS_CHANNELS * __builtin_ctz(rest) + c] + first;
                    float *to =
                        run->estimates[n].channel[c % run->input.channels] + run->start + first;
                    for (size_t i = 0; i < count; i++)
                        to[i] += shares[i] * (from[i] * deviation + mean);
                }
    }
}

/* A segment that runs past the end is moved back, to have its part of the input in its middle. */
static stemd_status run_segment(pair *run)
{
    sd_demucs *self = run->demucs;
    size_t segment = self->heard.length, length = SD_MIN(segment, run->input.length - run->start),
           lead = (segment - length) / 2, silence = lead - SD_MIN(lead, run->start);
    float mean = (float)run->whole.mean, gain = (float)(1 / run->whole.deviation);
    for (int c = 0; c < SD_DEMUCS_CHANNELS; c++) {
        const float *from =
            run->input.channel[c % run->input.channels] + (run->start + silence - lead);
        float *to = self->heard.channel[c];
        memset(to, 0, segment * sizeof *to);
        for (size_t t = 0; t < lead + length - silence; t++)
            to[silence + t] = (from[t] - mean) * gain;
    }
    SD_TRY(sd_segment_run(&self->segment, &self->heard, &run->sources));
    run->sources = sd_signal_part(&run->sources, lead, length);
    sd_pool_run(self->segment.context->pool, SD_CHUNKS, add_chunk, run);
    return STEMD_OK;
}

static stemd_status run_pair(pair *run)
{
    sd_demucs *self = run->demucs;
    const sd_demucs_model *model = self->model;
    for (int n = 0; n < run->count; n++)
        for (int c = 0; c < run->input.channels; c++)
            memset(run->estimates[n].channel[c], 0, run->input.length * sizeof(float));
    for (unsigned rest = run->networks; rest; rest &= rest - 1) {
        int network = __builtin_ctz(rest);
        run->given = model->file_count > 1 ? 1U << network : ~0U;
        SD_TRY(load(self, &model->files[network]));
        for (size_t i = 0; i < run->segments; i++) {
            run->start = i * model->shape.stride;
            run->has_next = i + 1 < run->segments;
            SD_TRY(run_segment(run));
        }
    }
    return STEMD_OK;
}

/* The channels of a pair and of its estimates, at the recording's rate and at the network's. */
typedef struct {
    const sd_signal *from, *to;
    double from_rate, to_rate;
    bool failed[STEMD_MAX_SOURCES * SD_DEMUCS_CHANNELS];
} resampling;

static void resample_channel(void *context, size_t index, int)
{
    resampling *run = context;
    const sd_signal *from = run->from + index / run->from->channels,
                    *to = run->to + index / run->from->channels;
    size_t c = index % from->channels;
    run->failed[index] = !sd_resample(from->channel[c], from->length, run->from_rate,
                                      to->channel[c], to->length, run->to_rate);
}

static stemd_status resample(const sd_context *context, resampling run, int signals)
{
    sd_pool_run(context->pool, (size_t)signals * run.from->channels, resample_channel, &run);
    return memchr(run.failed, true, sizeof run.failed) ? sd_out_of_memory(context->error)
                                                       : sd_check_cancelled(context);
}

static stemd_status run_resampled(const pair *given, size_t length, int rate, sd_arena *arena)
{
    const sd_context *context = given->demucs->segment.context;
    int own_rate = given->demucs->model->shape.rate;
    pair run = *given;
    run.input = sd_signal_buffer(arena, given->input.channels, length);
    for (int n = 0; n < run.count; n++)
        run.estimates[n] = sd_signal_buffer(arena, given->input.channels, length);
    if (arena->failed)
        return sd_out_of_memory(context->error);
    SD_TRY(resample(
        context,
        (resampling){
            .from = &given->input, .to = &run.input, .from_rate = rate, .to_rate = own_rate},
        1));
    SD_TRY(run_pair(&run));
    return resample(
        context,
        (resampling){
            .from = run.estimates, .to = given->estimates, .from_rate = own_rate, .to_rate = rate},
        run.count);
}

/* Demucs starts a segment at every stride. Before the recording's end, one that would add nothing
 * to the last is left to the next block. */
static size_t count_segments(const sd_demucs_shape *shape, size_t length, bool ends)
{
    size_t covered = ends ? 0 : SD_MIN(shape->segment - shape->stride, length - 1);
    return (length - covered + shape->stride - 1) / shape->stride;
}

stemd_status sd_demucs_estimate(sd_demucs *self, const sd_signal *input, int rate, sd_whole whole,
                                const unsigned *classes, int count, const sd_signal *estimates)
{
    const sd_demucs_shape *shape = &self->model->shape;
    size_t length = (input->length * shape->rate + rate - 1) / rate;
    pair run = {.demucs = self,
                .whole = whole,
                .classes = classes,
                .count = count,
                .segments = count_segments(shape, length, whole.ends_here)};
    for (int n = 0; n < count; n++)
        run.networks |= self->model->file_count > 1 ? classes[n] : 1;
    self->segment.done = 0;
    self->segment.total = (input->channels + 1) / 2 * run.segments *
                          __builtin_popcount(run.networks) * sd_segment_steps(shape);
    stemd_status status = STEMD_OK;
    for (int first = 0; !status && first < input->channels; first += SD_DEMUCS_CHANNELS) {
        uint32_t channels = 3U << first & sd_all_of(input->channels);
        sd_arena arena = {};
        run.input = sd_signal_select(input, channels);
        for (int n = 0; n < count; n++)
            run.estimates[n] = sd_signal_select(&estimates[n], channels);
        status = rate == shape->rate ? run_pair(&run) : run_resampled(&run, length, rate, &arena);
        sd_arena_free(&arena);
    }
    return status;
}
