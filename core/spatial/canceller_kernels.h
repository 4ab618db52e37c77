/* Weighted least squares for a convolutive transfer function, on SD_LANES neighbouring bins. */
#ifndef SD_CANCELLER_KERNELS_H
#define SD_CANCELLER_KERNELS_H

#include "core/base/base.h"
#include "core/kernels/cpu.h"

enum {
    SD_CTF_TAPS = 20,    /* frames: one ahead, for the window's own spread, and 0.3 s of echo */
    SD_CTF_SEGMENT = 16, /* frames from one fit of a varying filter to the next */
    /* The normal equations: the upper triangle of a Hermitian matrix, and the right-hand side. */
    SD_CTF_TERMS = SD_CTF_TAPS * (SD_CTF_TAPS + 3) / 2,
};

typedef struct {
    float at[SD_LANES];
} sd_lanes;

typedef struct {
    float re[SD_LANES], im[SD_LANES];
} sd_complex_lanes;

/* Frames are padded with zeros to whole segments. */
typedef struct {
    size_t segments;
    sd_complex_lanes *target;          /* the fitted part is taken from it */
    const sd_complex_lanes *reference; /* with zeros for SD_CTF_TAPS frames before and one after */
    const sd_lanes *weights;
    const bool
        *sounding; /* for each segment, whether the reference has enough there to learn from */
    float precision[SD_CTF_TAPS]; /* of each tap's zero-mean prior */
    /* The weight of a segment's statistics in the next one's fit; 1 for one fixed filter. */
    float memory;
    float *tap_power; /* for a fixed filter, gets each tap's power over all lanes */
    void *scratch; /* 64-byte aligned: SD_CTF_TERMS + SD_CTF_TAPS of sd_complex_lanes a segment */
} sd_ctf_fit;

typedef struct {
    void (*cancel)(const sd_ctf_fit *fit);
} sd_canceller_kernels_table;

SD_DECLARE_KERNELS(sd_canceller_kernels)

#endif
