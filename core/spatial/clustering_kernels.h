/* Spatial clustering on one bin. `z` is a bin of an sd_spectrogram whose vectors have unit length.
 */
#ifndef SD_CLUSTERING_KERNELS_H
#define SD_CLUSTERING_KERNELS_H

#include "core/spatial/demix_kernels.h"

/* Rows are shape->stride long; those of successive sources follow each other. */
typedef struct {
    const sd_bin_shape *shape;
    int sources;
    const float *z, *weights;
    /* The prior of source n is lower_share * lower[n] + (1 - lower_share) * upper[n]. */
    const float *lower, *upper;
    float lower_share;
    const sd_complex *whiteners; /* for each source, L^-1 where its covariance B = L L^H */
    const double *determinants;  /* of each B */

    float *posteriors;
    float *lower_counts, *upper_counts; /* gain the weighted posteriors' share of each prior */
    sd_complex *scatter;                /* for each source, the sum of weight posterior z z^H / q */
    float *scratch;                     /* two rows for each channel, and one for each source */
} sd_cluster_bin;

typedef struct {
    /* Scales each frame's vector to unit length, and gives its former power. */
    void (*normalise)(const sd_bin_shape *shape, float *z, float *power);
    /* out = exp(concentration (|a^H z|^2 - 1)): a complex Watson density, less its constant. */
    void (*watson)(const sd_bin_shape *shape, const float *z, const float complex *a,
                   float concentration, float *out);
    /* The sum of weight z z^H; `scratch` has two rows for each channel. */
    void (*scatter)(const sd_bin_shape *shape, const float *z, const float *weights, float *scratch,
                    sd_complex *out);
    /* The E step for densities 1 / (det B q^channels), with q = z^H B^-1 z. Returns the weighted
     * negative log-likelihood. */
    double (*expect)(const sd_cluster_bin *bin);
} sd_clustering_kernels_table;

SD_DECLARE_KERNELS(sd_clustering_kernels)

#endif
