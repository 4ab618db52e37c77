#include "core/train/corpus.h"

#include "core/dsp/resampler.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { CHUNK = 1 << 16 };

/* Caller frees *mono, even on failure. */
static stemd_status read_mono(stemd_reader *reader, float **mono, size_t *length,
                              stemd_error *error)
{
    sd_arena arena = {};
    sd_signal chunk = sd_signal_alloc(&arena, reader->channels, CHUNK);
    stemd_warnings warnings = {};
    stemd_status status = arena.failed ? sd_out_of_memory(error) : STEMD_OK;
    for (size_t got = CHUNK; !status && got == CHUNK; *length += got) {
        float *grown = realloc(*mono, (*length + CHUNK) * sizeof *grown);
        if (!grown) {
            status = sd_out_of_memory(error);
            break;
        }
        *mono = grown;
        status = reader->read(reader->state, chunk.channel, CHUNK, &got, &warnings, error);
        for (size_t t = 0; !status && t < got; t++) {
            grown[*length + t] = 0;
            for (int c = 0; c < chunk.channels; c++)
                grown[*length + t] += chunk.channel[c][t];
        }
    }
    sd_arena_free(&arena);
    return status;
}

static stemd_status visit_file(const char *path, int rate, sd_recording_visitor visit,
                               void *context, stemd_error *error)
{
    stemd_reader reader = {};
    SD_TRY(stemd_reader_open(&(stemd_input){path, path}, 1, nullptr, &reader, error));
    float *mono = nullptr, *resampled = nullptr;
    size_t length = 0;
    stemd_status status = read_mono(&reader, &mono, &length, error);
    if (!status) {
        size_t new_length = (size_t)ceil((double)length * rate / reader.rate);
        resampled = malloc(new_length * sizeof *resampled);
        status = resampled && sd_resample(mono, length, reader.rate, resampled, new_length, rate)
                     ? visit(context, resampled, new_length, error)
                     : sd_out_of_memory(error);
    }
    free(resampled);
    free(mono);
    stemd_reader_close(&reader);
    return status;
}

static void find_files(const char *folder, const char *pattern, glob_t *found)
{
    char full[2 * PATH_MAX];
    size_t length = 0;
    /* The folder's name is not a pattern, whatever it holds. */
    for (const char *letter = folder; *letter && length < PATH_MAX; letter++) {
        if (strchr("*?[\\", *letter))
            full[length++] = '\\';
        full[length++] = *letter;
    }
    char plain[PATH_MAX];
    struct stat facts;
    snprintf(plain, sizeof plain, "%s/%s", folder, pattern);
    bool is_folder = stat(plain, &facts) == 0 && S_ISDIR(facts.st_mode);
    snprintf(full + length, sizeof full - length, "/%s%s", pattern, is_folder ? "/*" : "");
    glob(full, GLOB_MARK | (found->gl_pathv ? GLOB_APPEND : 0), nullptr, found);
}

stemd_status sd_corpus_visit(const stemd_training *training, const char *pattern, int rate,
                             sd_recording_visitor visit, void *context, stemd_error *error)
{
    glob_t found = {};
    for (size_t i = 0; i < training->data_dir_count; i++)
        find_files(training->data_dirs[i], pattern, &found);
    stemd_status status = STEMD_OK;
    if (!found.gl_pathc)
        status = stemd_fail(error, STEMD_ERR_INPUT, "no file under the data folders matches \"%s\"",
                            pattern);
    for (size_t i = 0; !status && i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        if (training->is_cancelled && training->is_cancelled(training->context))
            status = stemd_fail(error, STEMD_ERR_CANCELLED, "cancelled");
        else if (path[strlen(path) - 1] != '/')
            status = visit_file(path, rate, visit, context, error);
    }
    globfree(&found);
    return status;
}

static stemd_status append_to_reel(void *context, const float *samples, size_t length,
                                   stemd_error *error)
{
    sd_reel *reel = context;
    float peak = sd_peak(samples, length);
    if (peak == 0)
        return STEMD_OK;
    int16_t *grown = realloc(reel->samples, (reel->length + length) * sizeof *grown);
    if (!grown)
        return sd_out_of_memory(error);
    for (size_t t = 0; t < length; t++)
        grown[reel->length + t] = (int16_t)lrintf(samples[t] / peak * INT16_MAX);
    reel->samples = grown;
    reel->length += length;
    return STEMD_OK;
}

stemd_status sd_corpus_load(const stemd_training *training, sd_recipe *recipe, int rate,
                            stemd_error *error)
{
    for (sd_set *set = recipe->sets; set < recipe->sets + recipe->set_count; set++)
        for (sd_reel *reel = set->reels; reel < set->reels + set->reel_count; reel++) {
            SD_TRY(sd_corpus_visit(training, reel->pattern, rate, append_to_reel, reel, error));
            if (reel->length < (size_t)rate)
                return stemd_fail(error, STEMD_ERR_INPUT, "\"%s\" holds under a second of sound",
                                  reel->pattern);
            reel->training_length = (size_t)((double)reel->length * (1 - recipe->validation_share));
        }
    return STEMD_OK;
}

void sd_corpus_play(const sd_set *set, sd_random *random, const sd_playback *playback, float *out,
                    size_t length)
{
    const sd_reel *reel = set->reels;
    double total = 0;
    for (int i = 0; i < set->reel_count; i++)
        if (sd_random_picks(random, set->reels[i].weight, &total))
            reel = &set->reels[i];
    size_t first = playback->validation ? reel->training_length : 0;
    double span =
        (double)((playback->validation ? reel->length : reel->training_length) - first) - 4;
    double speed = exp2(sd_random_uniform(random, -set->semitones, set->semitones) / 12);
    double step = playback->step * (playback->speed ? playback->speed : speed);
    double position = sd_random_uniform(random, 0, span);
    if (playback->grid)
        position = fmax(position - fmod(position + (double)first, playback->grid), 0);
    for (size_t t = 0; t < length; t++) {
        int64_t whole = (int64_t)position;
        const int16_t *near = reel->samples + first + whole;
        out[t] = sd_cubic((const float[]){near[0], near[1], near[2], near[3]},
                          (float)(position - (double)whole));
        position += step;
        if (position >= span)
            position = 0;
    }
}
