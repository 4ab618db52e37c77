/* The demixing spatial model: a square matrix W in each bin, with outputs y = W x.
 *
 * Every cost here treats the recording as if each bin also held independent noise 90 dB below it:
 * |y|^2 stands for |y|^2 + noise |w|^2. That keeps the cost bounded, and every solve regular, on
 * silence, dead or identical channels and empty bands, and the updates still never raise it. */
#ifndef SD_DEMIXER_H
#define SD_DEMIXER_H

#include "core/source/source_model.h"
#include "core/spatial/demix_kernels.h"

typedef struct {
    sd_spectrogram x;
    sd_bin_shape shape;
    sd_complex *w;
    double *noise;
    double *log_determinant; /* log |det W|^2 */
    sd_pool *pool;
    struct sd_demixer_scratch *scratch;
} sd_demixer;

/* Starts from W = I. `x` and `pool` must outlive the demixer; check arena->failed. */
void sd_demixer_init(sd_demixer *demixer, const sd_spectrogram *x, sd_pool *pool, sd_arena *arena);

static inline sd_complex *sd_demixer_matrix(const sd_demixer *demixer, size_t bin)
{
    return demixer->w + bin * demixer->x.channels * demixer->x.channels;
}

/* Replaces one bin's W. A singular matrix gives the identity. */
void sd_demixer_set(sd_demixer *demixer, size_t bin, const sd_complex *w);

/* Starts from each bin's principal components instead, strongest first. */
void sd_demixer_start_from_components(sd_demixer *demixer);

enum { SD_NEAREST_MICROPHONE = -1 };

/* Scales each output to its part of one microphone (IDLMA equation 12), or of whichever hears it
 * best. This changes the cost, so it belongs between phases. */
void sd_demixer_rescale(sd_demixer *demixer, int microphone);

/* Lets `model` observe the outputs as they are, then conclude. Returns the cost. */
double sd_demixer_observe(sd_demixer *demixer, sd_source_model *model);

/* Runs one phase of iterative projection against `model`, logging each iteration's cost. */
stemd_status sd_demixer_iterate(sd_demixer *demixer, const sd_context *context,
                                sd_source_model *model, int iterations);

/* Fills `out`, shaped like x, with the outputs. */
void sd_demixer_outputs(const sd_demixer *demixer, sd_spectrogram *out);

/* Multiplies by W^-1, in place. */
void sd_demixer_remix(const sd_demixer *demixer, sd_spectrogram *outputs);

/* Projection back: fills `out`, shaped like x, with what one output is at every microphone. */
void sd_demixer_image(const sd_demixer *demixer, int output, sd_spectrogram *out);

#endif
