/* The post-filter: a network that removes what a spatial model leaves of the other sources.
 *
 * It gets the mixture x and two estimates of one source, which differ from x by u and v. In each
 * band and frame it gives three real gains, and the source is g (x - a u - b v). All that it hears,
 * and in training its error too, follows from the inner products of these signals over the band's
 * bins and the channels. So one model serves any rate and any number of microphones and sources. */
#ifndef SD_POSTFILTER_H
#define SD_POSTFILTER_H

#include "core/base/context.h"
#include "core/nn/model.h"

enum { SD_POSTFILTER_BANDS = 128, SD_POSTFILTER_FEATURES = 12, SD_POSTFILTER_OUTPUTS = 4 };

/* The inner products. The last four are for training, where x less the true source is e. */
enum { SD_XX, SD_XU, SD_UU, SD_XV, SD_UV, SD_VV, SD_XE, SD_UE, SD_VE, SD_EE, SD_PRODUCTS };

typedef float sd_band_row[SD_POSTFILTER_BANDS];

/* One source's signals, all of one shape. `truth` is only for training, and otherwise zeroed. */
typedef struct {
    sd_signal mix, first, second, truth;
} sd_candidates;

/* What the network knows of one source. */
typedef struct {
    size_t frames, products;
    sd_band_row *rows;       /* frames x products */
    sd_band_row *rival;      /* for each frame, the power of the loudest other source */
    sd_band_row mean, floor; /* the mixture's power, and its room tone's */
} sd_band_statistics;

static inline const sd_band_row *sd_band_products(const sd_band_statistics *source, size_t frame)
{
    return (const sd_band_row *)source->rows + frame * source->products;
}

/* Fills `statistics` for each source, from `arena`; check arena->failed. `stft` is the model's. */
void sd_postfilter_measure(const sd_model *model, const sd_stft *stft, const sd_candidates *sources,
                           int count, sd_band_statistics *statistics, sd_arena *arena);

/* The network's input for `frames` frames from `first`. */
void sd_postfilter_features(const sd_band_statistics *source, size_t first, size_t frames,
                            float *input);

typedef struct {
    float g, a, b;
} sd_gains;

/* From one band's outputs. Outputs of zero give most of the second estimate. */
sd_gains sd_postfilter_gains(const float *output);
/* Fills the outputs' gradient from the gains'. */
void sd_postfilter_gains_backward(const float *output, sd_gains gains, sd_gains gradient,
                                  float *output_gradient);

/* The power of x - a u - b v in one band. */
static inline float sd_blend_power(const sd_band_row *p, size_t band, float a, float b)
{
    float power = p[SD_XX][band] + a * (a * p[SD_UU][band] - 2 * p[SD_XU][band]) +
                  b * (b * p[SD_VV][band] - 2 * p[SD_XV][band] + 2 * a * p[SD_UV][band]);
    return SD_MAX(power, 0);
}

/* Fills outputs[n], shaped like that source's signals. `tracks` each have a mixture of their own,
 * and keep its room tone. Otherwise the sources share one mixture, and are made to add up to it.
 * Unless it is zero, `most_change` bounds how far each point moves from the first estimate, as a
 * share of the power that that estimate cancelled, beyond a little of the room tone. */
stemd_status sd_postfilter_apply(const sd_context *context, const sd_model *model, int rate,
                                 const sd_candidates *sources, int count, bool tracks,
                                 float most_change, const sd_signal *outputs);

#endif
