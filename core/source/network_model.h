/* A network as the source model: it hears the present estimates, and gives their variances. */
#ifndef SD_NETWORK_MODEL_H
#define SD_NETWORK_MODEL_H

#include "core/nn/network.h"
#include "core/source/variances.h"

typedef struct {
    int sources;
    unsigned classes[STEMD_MAX_SOURCES]; /* of each source, a bit for each of the model's */
    /* Each source is judged from its own estimate alone. Otherwise its classes are gathered from
     * all of them, which corrects a band that demixing gave to the wrong source. */
    bool own_estimate_only;
    float floor;
    bool floor_per_bin; /* sd_variances_raise, rather than sd_variances_clamp */
} sd_network_model;

/* IDLMA equations 13 and 14. `estimates` is the mixture as one channel, or each source's present
 * estimate, from `length` samples. */
stemd_status sd_network_variances(const sd_network *network, const sd_context *context,
                                  const sd_network_model *settings, const sd_stft *stft,
                                  const sd_spectrogram *estimates, size_t length,
                                  sd_variances *variances);

/* The same for a network that hears `mix` in stereo at its own rate: the `reference` channel and a
 * neighbour. `stft` is for `length` samples at `rate`. */
stemd_status sd_stereo_variances(const sd_network *network, const sd_context *context,
                                 const sd_network_model *settings, const sd_stft *stft, int rate,
                                 const sd_signal *mix, int reference, size_t length,
                                 sd_variances *variances);

#endif
