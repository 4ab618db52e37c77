/* The short-time Fourier transform and its exact inverse, for any window length and hop.
 *
 * Frame j is centred on sample j * hop, and the signal is silent beyond its ends. Spectra are
 * scaled so that white noise of unit power has unit power in every bin. */
#ifndef SD_STFT_H
#define SD_STFT_H

#include "core/base/pool.h"
#include "core/dsp/fft.h"
#include "core/dsp/signal.h"

/* In the order of the `window` option's choices. */
typedef enum { SD_WINDOW_HANN, SD_WINDOW_HAMMING, SD_WINDOW_SINE } sd_window;

typedef struct {
    size_t size, hop, bins;
    float *window; /* includes the scaling */
    float *dual;   /* the synthesis window that inverts it away from the signal's ends */
    sd_fft *fft;
    sd_pool *pool;
    struct sd_stft_scratch *scratch; /* one for each of the pool's threads */
    sd_arena arena;
} sd_stft;

typedef struct {
    sd_window window;
    size_t size, hop;
} sd_stft_shape;

/* Needs 1 <= hop <= size / 2. `pool` must outlive the result. nullptr when out of memory. */
sd_stft *sd_stft_create(sd_window window, size_t size, size_t hop, sd_pool *pool);
void sd_stft_destroy(sd_stft *stft);

static inline sd_stft *sd_stft_of_shape(sd_stft_shape shape, sd_pool *pool)
{
    return sd_stft_create(shape.window, shape.size, shape.hop, pool);
}

size_t sd_stft_frames(const sd_stft *stft, size_t length);

/* Fills `spectrum`, on a 64-byte boundary, with one frame; for use inside pool task `thread`. */
void sd_stft_analyse(const sd_stft *stft, const float *samples, size_t length, size_t frame,
                     float complex *spectrum, int thread);
/* The same into memory that is valid until that thread's next call. */
float complex *sd_stft_frame(const sd_stft *stft, const float *samples, size_t length, size_t frame,
                             int thread);

/* Fills one frame of each output, sd_padded(bins) apart in `spectra`. Runs on pool threads, and may
 * call sd_stft_frame. */
typedef void (*sd_frame_source)(void *context, size_t frame, float complex *spectra, int thread);
enum { SD_MAX_SYNTHESISED = SD_LANES };
/* Overwrites `count` outputs with the least-squares inverse of the frames that `source` gives. */
void sd_stft_synthesise(const sd_stft *stft, sd_frame_source source, void *context,
                        float *const *outputs, int count, size_t length);

/* Bin-major storage, for work that runs along time. Each bin holds a row of real and a row of
 * imaginary parts for each channel, and each row is zero-padded from `frames` to `stride`. */
typedef struct {
    size_t bins, frames, stride;
    int channels;
    float *data;
} sd_spectrogram;

/* With values yet to be set, and owned by `arena`; check arena->failed. */
sd_spectrogram sd_spectrogram_alloc(sd_arena *arena, size_t bins, size_t frames, int channels);

/* The row of real parts; the imaginary parts follow at + stride, then the next channel. */
static inline float *sd_spectrogram_row(const sd_spectrogram *s, size_t bin, int channel)
{
    return s->data + (bin * s->channels + channel) * 2 * s->stride;
}

/* The two must have the same bins and frames. */
void sd_spectrogram_copy_channel(const sd_spectrogram *from, int channel, sd_spectrogram *to,
                                 int to_channel);

/* `out` may hold fewer bins than the transform has: it gets the lowest. */
void sd_stft_forward(const sd_stft *stft, const sd_signal *signal, sd_spectrogram *out);
/* Bins that `in` lacks count as zero. */
void sd_stft_inverse(const sd_stft *stft, const sd_spectrogram *in, sd_signal *signal);

#endif
