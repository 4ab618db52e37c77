#include "core/engine/output.h"

#include "core/kernels/kernels.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

stemd_status sd_output_begin(sd_output *output, sd_job *job, stemd_writer *writer,
                             uint32_t channel_mask, size_t overlap)
{
    bool tracks = sd_job_gives_tracks(job, job->stem_count);
    sd_job_text(job, STEMD_OPT_OUTPUT, tracks ? "tracks" : "images");
    if (tracks && job->stem_count > job->channels)
        return stemd_fail(job->error, STEMD_ERR_UNSUITABLE,
                          "output=tracks needs a microphone for each of the %d stems, and the "
                          "recording has %d; use output=images",
                          job->stem_count, job->channels);
    stemd_layout *layout = &job->result->layout;
    *layout = (stemd_layout){job->rate, tracks ? 0 : channel_mask,
                             .count = job->stem_count + (job->leaves_a_rest && !tracks)};
    *output = (sd_output){writer, layout, overlap, .has_tails = false};
    for (int k = 0; k < layout->count; k++) {
        stemd_stem *stem = &layout->stems[k];
        snprintf(stem->name, sizeof stem->name, "%s",
                 k < job->stem_count ? job->stem_names[k] : "residual");
        stem->channels = tracks ? 1 : job->channels;
        stem->microphone = tracks ? k : -1;
        output->tails[k] = sd_signal_alloc(&job->arena, stem->channels, overlap);
    }
    return job->arena.failed ? sd_out_of_memory(job->error)
                             : writer->begin(writer->state, layout, job->error);
}

stemd_status sd_output_silence(sd_output *output, sd_job *job, int64_t length)
{
    for (; length > 0; length -= (int64_t)output->overlap) {
        SD_TRY(sd_job_advance(job, "encode", 0));
        for (int k = 0; k < output->layout->count; k++)
            SD_TRY(output->writer->write(output->writer->state, k,
                                         (const float *const *)output->tails[k].channel,
                                         SD_MIN((size_t)length, output->overlap), job->error));
    }
    return STEMD_OK;
}

/* The output for a talker who does not speak is a faint remnant of the others, and can be louder at
 * their microphones than at its own. Dropping it there gives that part back to them. */
static void drop_absent_sources(const sd_signal *mix, double scale, sd_signal *images)
{
    for (int k = 0; k < mix->channels; k++) {
        double own =
            sd_dot(images[k].channel[k], images[k].channel[k], mix->length) / (scale * scale);
        bool absent = own < 0.02 * sd_dot(mix->channel[k], mix->channel[k], mix->length);
        for (int c = 0; absent && c < mix->channels; c++)
            if (c != k)
                memset(images[k].channel[c], 0, mix->length * sizeof(float));
    }
}

static float share_of_missing(const sd_job *job, int stem, int channel)
{
    if (sd_stems_own_microphones(job))
        return stem == channel ? 1 : 0;
    return job->leaves_a_rest ? 0 : 1 / (float)job->stem_count;
}

stemd_status sd_output_complete(const sd_job *job, const sd_signal *mix, double scale,
                                sd_signal *images)
{
    enum { RUN = 2048 };
    const sd_kernels_table *kernels = sd_kernels();
    int stems = job->stem_count;
    if (sd_stems_own_microphones(job))
        drop_absent_sources(mix, scale, images);
    for (int c = 0; c < mix->channels; c++)
        for (size_t start = 0; start < mix->length; start += RUN) {
            float missing[RUN];
            size_t count = SD_MIN(RUN, mix->length - start);
            memcpy(missing, mix->channel[c] + start, count * sizeof *missing);
            for (int k = 0; k < stems; k++)
                kernels->blend(missing, 1, images[k].channel[c] + start, (float)(-1 / scale),
                               count);
            if (!isfinite(sd_dot(missing, missing, count)))
                return sd_job_unstable(job);
            for (int k = 0; k < stems; k++)
                kernels->blend(images[k].channel[c] + start, (float)(1 / scale), missing,
                               share_of_missing(job, k, c), count);
            if (job->leaves_a_rest)
                memcpy(images[stems].channel[c] + start, missing, count * sizeof *missing);
        }
    return STEMD_OK;
}

static void cross_fade(const float *from, float *to, size_t length)
{
    for (size_t t = 0; t < length; t++) {
        float x = ((float)t + 0.5F) / (float)length;
        to[t] = from[t] + x * x * (3 - 2 * x) * (to[t] - from[t]);
    }
}

stemd_status sd_output_write(sd_output *output, sd_signal *images, bool last, stemd_error *error)
{
    for (int k = 0; k < output->layout->count; k++) {
        int microphone = output->layout->stems[k].microphone;
        sd_signal stem = microphone < 0 ? images[k] : sd_signal_channel(&images[k], microphone);
        size_t ready = stem.length - (last ? 0 : output->overlap);
        for (int c = 0; c < stem.channels; c++) {
            float *tail = output->tails[k].channel[c];
            if (output->has_tails)
                cross_fade(tail, stem.channel[c], output->overlap);
            memcpy(tail, stem.channel[c] + ready, (stem.length - ready) * sizeof *tail);
        }
        SD_TRY(output->writer->write(output->writer->state, k, (const float *const *)stem.channel,
                                     ready, error));
    }
    output->has_tails = true;
    return STEMD_OK;
}
