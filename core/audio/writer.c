/* stemd_writer for a folder. Stems always go to float WAV first: the gain that keeps other formats
 * from clipping is shared by all stems, and so is known only after the last sample. */
#include "core/audio/encoder.h"
#include "core/dsp/signal.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Room for a lossy codec's usual overshoot, so that a second pass is rare. */
#define LOSSY_CEILING 0.89

enum { POLL_MILLISECONDS = 10 };

typedef struct {
    char file[STEMD_TITLE_SIZE + 8];
    char hidden_file[STEMD_NAME_SIZE + 16]; /* its name until finished; then empty */
    sd_wav_format audio;
    const stemd_tags *tags;
    uint64_t frames;
    off_t sent; /* bytes on their way to the disk */
    float peak;
    float *buffer; /* SD_ENCODER_BUFFER samples */
    int floats;    /* the float WAV file, or -1 */
    int encoded;   /* the file in any other format, or -1 */
    sd_encoder encoder;
} stem_file;

typedef struct {
    int folder;
    const sd_format *format;
    stem_file stems[STEMD_MAX_STEMS];
    int count;
    bool expects_sync;
    bool sealed; /* no more samples will come */
    double gain;
    int order[STEMD_MAX_STEMS]; /* loudest first, since it is the one that may lower the gain */
    int encoded_count;
    double fraction;
    sd_arena arena;
} folder_writer;

/* Any file of that name is unlinked first, so whoever still has it open cannot write into ours. */
static int create_file(const folder_writer *writer, const char *name)
{
    unlinkat(writer->folder, name, 0);
    return openat(writer->folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

static bool write_header(const stem_file *stem)
{
    uint8_t header[SD_WAV_HEADER_MAX];
    size_t size = sd_wav_header(&stem->audio, stem->tags, stem->frames, true, header);
    return lseek(stem->floats, 0, SEEK_SET) == 0 && sd_write_all(stem->floats, header, size);
}

static stemd_status add_stem(folder_writer *writer, const stemd_layout *layout,
                             const stemd_stem *wanted, stemd_error *error)
{
    const sd_format *format = writer->format;
    assert(!strchr(wanted->title, '/'));
    if (wanted->channels > format->max_channels)
        return stemd_fail(error, STEMD_ERR_OPTION,
                          "format %s holds at most %d channels, and the stems have %d; choose "
                          "another format, or output=tracks",
                          format->name, format->max_channels, wanted->channels);
    stem_file *stem = &writer->stems[writer->count++];
    *stem = (stem_file){
        .audio = {.encoding = SD_WAV_FLOAT,
                  .rate = wanted->rate ? wanted->rate : layout->rate,
                  .channels = wanted->channels,
                  .sample_bytes = sizeof(float),
                  .channel_mask =
                      sd_format_channel_mask(format, wanted->channels, layout->channel_mask)},
        .buffer = sd_arena_buffer(&writer->arena, SD_ENCODER_BUFFER),
        .tags = wanted->tags,
        .encoded = -1,
    };
    snprintf(stem->file, sizeof stem->file, "%s.%s", *wanted->title ? wanted->title : wanted->name,
             format->extension);
    snprintf(stem->hidden_file, sizeof stem->hidden_file, ".%s.%s.part", wanted->name,
             format->extension);
    stem->floats = create_file(writer, stem->hidden_file);
    if (stem->floats < 0 || !write_header(stem))
        return sd_write_failed(error);
    if (format->codec != SD_CODEC_FLOAT)
        unlinkat(writer->folder, stem->hidden_file, 0);
    return stem->buffer ? STEMD_OK : sd_out_of_memory(error);
}

static stemd_status begin(void *state, stemd_layout *layout, stemd_error *error)
{
    folder_writer *writer = state;
    for (int i = 0; i < layout->count; i++) {
        SD_TRY(add_stem(writer, layout, &layout->stems[i], error));
        memcpy(layout->stems[i].file, writer->stems[i].file, sizeof layout->stems[i].file);
    }
    return STEMD_OK;
}

static inline void interleave(const float *const *channels, size_t count, size_t start,
                              size_t frames, float *restrict out)
{
    for (size_t t = 0; t < frames; t++)
        for (size_t c = 0; c < count; c++)
            out[t * count + c] = channels[c][start + t];
}

/* Only whole runs, since a page that is written to again would go to the disk twice. */
static void start_writing_back(stem_file *stem)
{
    enum { RUN = 2 << 20 };
    off_t end = lseek(stem->floats, 0, SEEK_CUR) / RUN * RUN;
    if (end > stem->sent)
        sync_file_range(stem->floats, stem->sent, end - stem->sent, SYNC_FILE_RANGE_WRITE);
    stem->sent = end;
}

static stemd_status append(void *state, int index, const float *const *channels, size_t frames,
                           stemd_error *error)
{
    folder_writer *writer = state;
    stem_file *stem = &writer->stems[index];
    size_t count = stem->audio.channels, capacity = SD_ENCODER_BUFFER / count;
    for (size_t done = 0; done < frames; done += capacity) {
        size_t length = SD_MIN(frames - done, capacity);
        if (count == 2) /* a constant count vectorises */
            interleave(channels, 2, done, length, stem->buffer);
        else
            interleave(channels, count, done, length, stem->buffer);
        if (writer->format->codec != SD_CODEC_FLOAT)
            stem->peak = fmaxf(stem->peak, sd_peak(stem->buffer, length * count));
        if (!sd_write_all(stem->floats, stem->buffer, length * count * sizeof(float)))
            return sd_write_failed(error);
        if (writer->expects_sync && writer->format->codec == SD_CODEC_FLOAT)
            start_writing_back(stem);
    }
    stem->frames += frames;
    return STEMD_OK;
}

static stemd_status seal(folder_writer *writer, stemd_error *error)
{
    writer->sealed = true;
    for (int i = 0; i < writer->count; i++) {
        if (!write_header(&writer->stems[i]))
            return sd_write_failed(error);
        int place = i;
        for (; place > 0 && writer->stems[writer->order[place - 1]].peak < writer->stems[i].peak;
             place--)
            writer->order[place] = writer->order[place - 1];
        writer->order[place] = i;
    }
    double peak = writer->stems[writer->order[0]].peak;
    double ceiling = writer->format->lossy ? LOSSY_CEILING : 1;
    writer->gain = peak > ceiling ? ceiling / peak : 1;
    if (writer->format->codec == SD_CODEC_FLOAT)
        writer->encoded_count = writer->count;
    return STEMD_OK;
}

static stemd_status start_encoder(folder_writer *writer, stem_file *stem, stemd_error *error)
{
    sd_close(&stem->encoded);
    stem->encoded = create_file(writer, stem->hidden_file);
    if (stem->encoded < 0)
        return sd_write_failed(error);
    stem->encoder = (sd_encoder){.format = writer->format,
                                 .audio = stem->audio,
                                 .tags = stem->tags,
                                 .frames = stem->frames,
                                 .source = stem->floats,
                                 .target = stem->encoded,
                                 .gain = writer->gain};
    return STEMD_OK;
}

/* Takes a step on each of the first `at_once` stems that are unfinished. */
static stemd_status step_encoders(folder_writer *writer, int at_once, stemd_error *error)
{
    bool all_waiting = true;
    sd_encoder *last = nullptr;
    for (int i = 0; i < writer->count && at_once > 0; i++) {
        stem_file *stem = &writer->stems[writer->order[i]];
        if (stem->encoder.done)
            continue;
        if (!stem->encoder.format)
            SD_TRY(start_encoder(writer, stem, error));
        at_once--;
        last = &stem->encoder;
        SD_TRY(sd_encoder_step(last, stem->buffer, error));
        all_waiting &= last->stage == SD_ENCODER_RUNNING && !last->done;
    }
    if (last && all_waiting)
        sd_codec_poll(&last->process, POLL_MILLISECONDS);
    return STEMD_OK;
}

static void reset_encoders(folder_writer *writer)
{
    for (int i = 0; i < writer->count; i++)
        sd_encoder_reset(&writer->stems[i].encoder);
}

/* Stems are judged in one order, so that the gain does not depend on which finishes first. */
static void accept_finished(folder_writer *writer)
{
    while (writer->encoded_count < writer->count) {
        const sd_encoder *next = &writer->stems[writer->order[writer->encoded_count]].encoder;
        if (!next->done)
            return;
        writer->encoded_count++;
        if (next->decoded_peak >= 1) {
            writer->gain *= LOSSY_CEILING / next->decoded_peak;
            writer->encoded_count = 0;
            reset_encoders(writer);
        }
    }
}

static stemd_status encode(void *state, int threads, double *fraction, stemd_error *error)
{
    folder_writer *writer = state;
    if (!writer->sealed)
        SD_TRY(seal(writer, error));
    if (writer->encoded_count < writer->count)
        SD_TRY(step_encoders(writer, threads, error));
    accept_finished(writer);
    double reached = 0;
    for (int i = 0; i < writer->count; i++)
        reached += writer->stems[i].encoder.fraction / writer->count;
    writer->fraction = fmax(writer->fraction, 0.99 * reached);
    *fraction = writer->encoded_count == writer->count ? 1 : writer->fraction;
    return STEMD_OK;
}

static void report_changes(const folder_writer *writer, stemd_warnings *warnings)
{
    const sd_format *format = writer->format;
    if (writer->gain < 1)
        sd_warn(warnings, "gain_reduced",
                "all stems were lowered by %.2f dB so that none clips; format wav keeps the level",
                -20 * log10(writer->gain));
    for (int i = 0; format->codec == SD_CODEC_MP3 && i < writer->count; i++) {
        int rate = writer->stems[i].audio.rate, stored_rate = sd_format_rate(format, rate);
        if (stored_rate != rate)
            sd_warn(warnings, "resampled", "MP3 cannot hold %d Hz, so the stems have %d Hz", rate,
                    stored_rate);
    }
}

static stemd_status finish(void *state, double *gain, stemd_warnings *warnings, stemd_error *error)
{
    folder_writer *writer = state;
    for (double fraction = 0; fraction < 1;)
        SD_TRY(encode(writer, 1, &fraction, error));
    for (int i = 0; i < writer->count; i++) {
        stem_file *stem = &writer->stems[i];
        /* Network file systems report a full disk only now. */
        if (sd_close(&stem->floats) != 0 || sd_close(&stem->encoded) != 0)
            return sd_write_failed(error);
    }
    for (int i = 0; i < writer->count; i++) {
        stem_file *stem = &writer->stems[i];
        if (renameat(writer->folder, stem->hidden_file, writer->folder, stem->file) != 0)
            return sd_fail_errno(error, "cannot write %s", stem->file);
        stem->hidden_file[0] = '\0';
    }
    report_changes(writer, warnings);
    *gain = writer->gain;
    return STEMD_OK;
}

static void close_writer(void *state)
{
    folder_writer *writer = state;
    reset_encoders(writer);
    for (int i = 0; i < writer->count; i++) {
        stem_file *stem = &writer->stems[i];
        sd_close(&stem->floats);
        sd_close(&stem->encoded);
        if (stem->hidden_file[0])
            unlinkat(writer->folder, stem->hidden_file, 0);
    }
    sd_close(&writer->folder);
    sd_arena_free(&writer->arena);
    free(writer);
}

stemd_status stemd_writer_open(const char *folder, const stemd_options *options,
                               stemd_writer *writer, stemd_error *error)
{
    *writer = (stemd_writer){};
    const char *name = stemd_options_text(options, STEMD_OPT_FORMAT);
    const sd_format *format = sd_format_find(name);
    if (!format)
        return stemd_fail(error, STEMD_ERR_OPTION, "there is no format %s", name);
    folder_writer *state = calloc(1, sizeof *state);
    if (!state)
        return sd_out_of_memory(error);
    state->format = format;
    state->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (state->folder < 0) {
        sd_fail_errno(error, "cannot write to the folder %s", folder);
        free(state);
        return STEMD_ERR_IO;
    }
    *writer = (stemd_writer){.state = state,
                             .begin = begin,
                             .write = append,
                             .encode = encode,
                             .finish = finish,
                             .close = close_writer,
                             .concurrent = true};
    return STEMD_OK;
}

void stemd_writer_expect_sync(stemd_writer *writer)
{
    ((folder_writer *)writer->state)->expects_sync = true;
}

void stemd_writer_close(stemd_writer *writer)
{
    if (writer->close)
        writer->close(writer->state);
    *writer = (stemd_writer){};
}
