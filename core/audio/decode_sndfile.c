#include "core/audio/decoder.h"

#include <fcntl.h>
#include <pthread.h>
#include <sndfile.h>
#include <stdlib.h>
#include <unistd.h>

/* libsndfile keeps the outcome of opening a file in unlocked globals. */
static pthread_mutex_t open_lock = PTHREAD_MUTEX_INITIALIZER;

static stemd_status read_sndfile(sd_decoder *decoder, float *samples, size_t frames, size_t *got,
                                 stemd_error *error)
{
    (void)error;
    sf_count_t count = sf_readf_float(decoder->state, samples, (sf_count_t)frames);
    *got = (size_t)SD_MAX(count, 0);
    /* The length is the better witness: bad Ogg pages are skipped without an error, and tags after
     * the last frame of a FLAC file raise one. */
    if (decoder->expected_frames)
        decoder->damaged = *got < frames && decoder->position + count < decoder->expected_frames;
    else
        decoder->damaged |= sf_error(decoder->state) != SF_ERR_NO_ERROR;
    return STEMD_OK;
}

static void close_sndfile(void *state)
{
    sf_close(state);
}

stemd_status sd_decode_sndfile(sd_decoder *decoder, stemd_error *error)
{
    /* A copy, because libsndfile closes what it fails to open even when told not to. */
    int descriptor = fcntl(decoder->file.descriptor, F_DUPFD_CLOEXEC, 0);
    if (descriptor < 0)
        return sd_fail_errno(error, "cannot open %s", decoder->name);
    lseek(descriptor, 0, SEEK_SET);
    SF_INFO info = {0};
    pthread_mutex_lock(&open_lock);
    SNDFILE *file = sf_open_fd(descriptor, SFM_READ, &info, SF_TRUE);
    pthread_mutex_unlock(&open_lock);
    if (!file)
        return STEMD_OK;
    /* ffmpeg reads past an unfinished header, and knows each format's order of loudspeakers. */
    if (info.frames <= 0 || info.channels > 2) {
        sf_close(file);
        return STEMD_OK;
    }
    decoder->rate = info.samplerate;
    decoder->channels = info.channels;
    decoder->expected_frames = info.frames == SF_COUNT_MAX ? 0 : info.frames;
    decoder->state = file;
    decoder->read = read_sndfile;
    decoder->close = close_sndfile;
    return STEMD_OK;
}
