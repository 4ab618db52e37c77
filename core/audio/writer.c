#include "core/base/base.h"

#include <limits.h>
#include <sndfile.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK = 4096 };

typedef struct {
    char folder[PATH_MAX];
    stemd_layout layout;
    SNDFILE *files[STEMD_MAX_STEMS];
    float chunk[CHUNK * STEMD_MAX_CHANNELS];
} folder_writer;

static stemd_status begin(void *state, stemd_layout *layout, stemd_error *error)
{
    folder_writer *writer = state;
    for (int i = 0; i < layout->count; i++) {
        stemd_stem *stem = &layout->stems[i];
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s.wav", writer->folder, stem->name);
        snprintf(stem->file, sizeof stem->file, "%s", path + strlen(writer->folder) + 1);
        SF_INFO info = {.samplerate = layout->rate,
                        .channels = stem->channels,
                        .format = SF_FORMAT_WAV | SF_FORMAT_FLOAT};
        writer->files[i] = sf_open(path, SFM_WRITE, &info);
        if (!writer->files[i])
            return stemd_fail(error, STEMD_ERR_IO, "cannot create %s", path);
        sf_command(writer->files[i], SFC_SET_ADD_PEAK_CHUNK, NULL, SF_FALSE);
    }
    writer->layout = *layout;
    return STEMD_OK;
}

static stemd_status append(void *state, int stem, const float *const *channels, size_t frames,
                           stemd_error *error)
{
    folder_writer *writer = state;
    int count = writer->layout.stems[stem].channels;
    for (size_t done = 0; done < frames; done += CHUNK) {
        sf_count_t length = SD_MIN(frames - done, CHUNK);
        for (int c = 0; c < count; c++)
            for (sf_count_t t = 0; t < length; t++)
                writer->chunk[t * count + c] = channels[c][done + t];
        if (sf_writef_float(writer->files[stem], writer->chunk, length) != length)
            return stemd_fail(error, STEMD_ERR_IO, "cannot write a stem");
    }
    return STEMD_OK;
}

static void close_files(folder_writer *writer)
{
    for (int i = 0; i < STEMD_MAX_STEMS; i++) {
        if (writer->files[i])
            sf_close(writer->files[i]);
        writer->files[i] = NULL;
    }
}

static stemd_status finish(void *state, double *gain, stemd_warnings *warnings, stemd_error *error)
{
    (void)warnings, (void)error;
    close_files(state);
    *gain = 1;
    return STEMD_OK;
}

static void close_writer(void *state)
{
    close_files(state);
    free(state);
}

stemd_status stemd_writer_open(const char *folder, const stemd_options *options,
                               stemd_writer *writer, stemd_error *error)
{
    (void)options;
    *writer = (stemd_writer){0};
    folder_writer *state = calloc(1, sizeof *state);
    if (!state)
        return sd_out_of_memory(error);
    snprintf(state->folder, sizeof state->folder, "%s", folder);
    *writer = (stemd_writer){state, begin, append, finish, close_writer};
    return STEMD_OK;
}

void stemd_writer_close(stemd_writer *writer)
{
    if (writer->close)
        writer->close(writer->state);
    *writer = (stemd_writer){0};
}
