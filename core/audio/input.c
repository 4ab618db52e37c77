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
        return stemd_fail(error, STEMD_ERR_LIMIT, "%s has %d channels; the limit is %d%s",
                          input->name, decoder->channels, input->limits.max_channels,
                          input->limits.max_channels < SD_MAX_FILE_CHANNELS &&
                                  decoder->channels <= SD_MAX_FILE_CHANNELS
                              ? ", so choose some with the option channels"
                              : "");
    bool is_reliable = !decoder->is_estimate && !(decoder->faults & SD_CUT_SHORT);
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
        sd_warn_more(
            input->warnings, "invalid_samples",
            "%s holds samples that are NaN, infinite or absurdly large, which were taken as "
            "silence",
            input->name);
}

static void report_faults(const sd_input *input)
{
    const sd_decoder *decoder = &input->decoder;
    double seconds = (double)decoder->position / decoder->rate;
    if (decoder->faults & SD_CUT_SHORT)
        sd_warn_more(input->warnings, "truncated_input",
                     "%s is cut short: only %.2f s could be read", input->name, seconds);
    else if (decoder->faults & SD_DAMAGED)
        sd_warn_more(input->warnings, "damaged_input",
                     "%s is damaged: part of it could not be decoded, and %.2f s were read",
                     input->name, seconds);
    else if (decoder->faults & SD_HAS_GAPS)
        sd_warn_more(input->warnings, "gaps_filled",
                     "%s has gaps in its sound, which are silent in the stems", input->name);
    if (decoder->faults & SD_STALE_HEADER)
        sd_warn_more(
            input->warnings, "unfinished_header",
            "%s holds more audio than its header states, as when a recorder loses power, and all "
            "%.2f s were read",
            input->name, seconds);
    if (decoder->faults & SD_FORMAT_CHANGES)
        sd_warn_more(input->warnings, "format_changes",
                     "%s goes on at a higher rate or with more channels, and all of it was brought "
                     "to the %d Hz and %d channel%s that it begins with",
                     input->name, decoder->rate, decoder->channels,
                     decoder->channels > 1 ? "s" : "");
    if (decoder->tracks > 1 && !input->is_chosen)
        sd_warn_more(input->warnings, "several_sound_tracks",
                     "%s has %d sound tracks, and only number %d was read: audio_track chooses "
                     "another, or all",
                     input->name, decoder->tracks, decoder->track);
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
    SD_TRY(sd_decoder_rewind(&input->decoder, error));
    return sd_input_next(input, error);
}

/* A name too long for a message is cut between two UTF-8 characters. */
static void set_name(sd_input *input, const stemd_input *source)
{
    const char *name = source->name ? source->name : basename(source->path);
    if (!name[0])
        name = source->name ? "the input" : source->path;
    sd_copy_text(input->name, sizeof input->name - strlen("..."), name, strlen(name));
    if (name[strlen(input->name)])
        memcpy(strchr(input->name, 0), "...", sizeof "...");
}

stemd_status sd_input_open(sd_input *input, const stemd_input *source, int track,
                           const stemd_limits *limits, stemd_warnings *warnings, stemd_error *error)
{
    set_name(input, source);
    input->limits = *limits;
    input->warnings = warnings;
    input->is_chosen = track > 0;
    sd_decoder *decoder = &input->decoder;
    decoder->name = input->name;
    decoder->max_seconds = limits->max_seconds;
    decoder->track = track;
    SD_TRY(open_file(input, source->path, error));
    SD_TRY(sd_decoder_open(decoder, error));
    SD_TRY(check_format(input, error));
    input->samples = malloc(sizeof(float) * SD_INPUT_CHUNK * decoder->channels);
    if (!input->samples)
        return sd_out_of_memory(error);
    SD_TRY(sd_input_next(input, error));
    if (input->frames == 0)
        return stemd_fail(error, STEMD_ERR_INPUT, "%s holds no audio: %s", input->name,
                          decoder->faults ? "it is truncated or damaged"
                                          : "it is empty but for a header");
    return STEMD_OK;
}

void sd_input_close(sd_input *input)
{
    sd_decoder_close(&input->decoder);
    if (input->is_open)
        sd_close(&input->decoder.file.descriptor);
    free(input->samples);
    *input = (sd_input){};
}
