#include "core/audio/input.h"

#include "core/audio/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Float files scaled like 32-bit integers exist. Anything larger is a damaged sample, whose square
 * would swamp or overflow every sum that it enters. */
#define MAX_MAGNITUDE 0x1p32F

/* Decoders seek, so a pipe is first copied to a file that has no name. */
static stemd_status spool(sd_input *input, stemd_error *error)
{
    sd_file *file = &input->decoder.file;
    char bytes[1 << 16];
    int copy = sd_temporary_file();
    ssize_t count = -1;
    if (copy >= 0)
        while ((count = read(file->descriptor, bytes, sizeof bytes)) > 0 &&
               sd_write_all(copy, bytes, count))
            file->size += count;
    int failure = count == 0 ? 0 : errno;
    close(file->descriptor);
    file->descriptor = copy;
    errno = failure;
    return count ? sd_fail_errno(error, "cannot copy %s to a temporary file", input->name)
                 : STEMD_OK;
}

static stemd_status open_file(sd_input *input, const char *path, stemd_error *error)
{
    sd_file *file = &input->decoder.file;
    struct stat facts;
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    input->is_open = file->descriptor >= 0;
    if (!input->is_open || fstat(file->descriptor, &facts) != 0) {
        bool users_fault = errno == ENOENT || errno == EACCES || errno == ENOTDIR;
        return stemd_fail(error, users_fault ? STEMD_ERR_INPUT : STEMD_ERR_IO, "cannot open %s: %m",
                          input->name);
    }
    if (S_ISFIFO(facts.st_mode))
        return spool(input, error);
    if (!S_ISREG(facts.st_mode))
        return stemd_fail(error, STEMD_ERR_INPUT, "%s is a %s, not an audio file", input->name,
                          S_ISDIR(facts.st_mode) ? "folder" : "device");
    file->size = facts.st_size;
    return STEMD_OK;
}

static stemd_status check_length(const sd_input *input, int64_t frames, stemd_error *error)
{
    if ((double)frames > input->limits.max_seconds * input->decoder.rate)
        return stemd_fail(error, STEMD_ERR_LIMIT, "%s is longer than the limit of %g seconds",
                          input->name, input->limits.max_seconds);
    return STEMD_OK;
}

static stemd_status check_format(const sd_input *input, stemd_error *error)
{
    const sd_decoder *decoder = &input->decoder;
    if (decoder->rate < STEMD_MIN_RATE || decoder->rate > STEMD_MAX_RATE)
        return stemd_fail(error, STEMD_ERR_LIMIT,
                          "%s has a sample rate of %d Hz; the limits are %d and %d Hz", input->name,
                          decoder->rate, STEMD_MIN_RATE, STEMD_MAX_RATE);
    if (decoder->channels > input->limits.max_channels)
        return stemd_fail(error, STEMD_ERR_LIMIT, "%s has %d channels; the limit is %d",
                          input->name, decoder->channels, input->limits.max_channels);
    bool is_reliable = !decoder->is_estimate && !decoder->cut_short;
    return check_length(input, is_reliable ? decoder->expected_frames : 0, error);
}

static void silence_bad_samples(sd_input *input)
{
    size_t count = input->frames * input->decoder.channels;
    int bad = 0;
    for (size_t i = 0; i < count; i++) {
        bool good = fabsf(input->samples[i]) <= MAX_MAGNITUDE;
        input->samples[i] = good ? input->samples[i] : 0;
        bad += !good;
    }
    if (bad)
        sd_warn(input->warnings, "invalid_samples",
                "%s holds samples that are NaN, infinite or absurdly large; they were taken as "
                "silence",
                input->name);
}

static void report_faults(const sd_input *input)
{
    const sd_decoder *decoder = &input->decoder;
    double seconds = (double)decoder->position / decoder->rate;
    if (decoder->cut_short)
        sd_warn(input->warnings, "truncated_input",
                "%s is truncated or damaged: it holds less than its header states, and only %.2f s "
                "could be read",
                input->name, seconds);
    else if (decoder->damaged)
        sd_warn(input->warnings, "damaged_input",
                "%s is damaged or truncated: part of it could not be decoded, and %.2f s were read",
                input->name, seconds);
    if (decoder->stale_header)
        sd_warn(input->warnings, "unfinished_header",
                "%s holds more audio than its header states, as when a recorder loses power; all "
                "%.2f s were read",
                input->name, seconds);
    if (decoder->other_streams)
        sd_warn(input->warnings, "several_sound_tracks",
                "%s has %d sound tracks; only the first was read", input->name,
                decoder->other_streams + 1);
}

stemd_status sd_input_next(sd_input *input, stemd_error *error)
{
    sd_decoder *decoder = &input->decoder;
    SD_TRY(sd_decoder_read(decoder, input->samples, SD_INPUT_CHUNK, &input->frames, error));
    SD_TRY(check_length(input, decoder->position, error));
    silence_bad_samples(input);
    if (decoder->ended)
        report_faults(input);
    return STEMD_OK;
}

stemd_status sd_input_rewind(sd_input *input, stemd_error *error)
{
    sd_decoder *decoder = &input->decoder;
    sd_decoder_close(decoder);
    *decoder = (sd_decoder){
        .file = decoder->file, .name = input->name, .max_seconds = input->limits.max_seconds};
    SD_TRY(sd_decoder_open(decoder, error));
    SD_TRY(check_format(input, error));
    SD_TRY(sd_input_next(input, error));
    if (input->frames == 0)
        return stemd_fail(error, STEMD_ERR_INPUT, "%s holds no audio: %s", input->name,
                          decoder->cut_short || decoder->damaged ? "it is truncated or damaged"
                                                                 : "it is empty but for a header");
    return STEMD_OK;
}

/* A name too long for a message is cut between two UTF-8 characters. */
static void set_name(sd_input *input, const stemd_input *source)
{
    const char *name = source->name ? source->name : basename(source->path);
    if (!name[0])
        name = source->name ? "the input" : source->path;
    size_t length = strnlen(name, sizeof input->name - sizeof "...");
    while (length > 0 && (name[length] & 0xc0) == 0x80)
        length--;
    snprintf(input->name, sizeof input->name, "%.*s%s", (int)length, name,
             name[length] ? "..." : "");
}

stemd_status sd_input_open(sd_input *input, const stemd_input *source, const stemd_limits *limits,
                           stemd_warnings *warnings, stemd_error *error)
{
    set_name(input, source);
    input->limits = *limits;
    input->warnings = warnings;
    input->samples = malloc(sizeof(float) * SD_INPUT_CHUNK * STEMD_MAX_CHANNELS);
    if (!input->samples)
        return sd_out_of_memory(error);
    SD_TRY(open_file(input, source->path, error));
    return sd_input_rewind(input, error);
}

void sd_input_close(sd_input *input)
{
    sd_decoder_close(&input->decoder);
    if (input->is_open)
        sd_close(&input->decoder.file.descriptor);
    free(input->samples);
    *input = (sd_input){0};
}
