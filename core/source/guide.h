/* The network as a source model: it listens to the present estimates, and gives variances. */
#ifndef SD_GUIDE_H
#define SD_GUIDE_H

#include "core/source/network.h"
#include "core/source/variances.h"

typedef struct {
    sd_network network;
    int sources; /* the job's stems, then perhaps one for the classes that no stem claims */
    unsigned classes[STEMD_MAX_SOURCES];
    float floor;
    /* A model with the class `talker` picks out whoever is loudest. It cannot name sources or start
     * from the mixture, but it serves any number of them. */
    bool follows_loudest;
} sd_guide;

/* Adds the stems that `stems` or `sources` ask for. A demixer has only so many `outputs`; other
 * spatial models pass 0, and get every class. `mix` is at job->rate, and the audio to come is at
 * `rate`. The caller frees guide->network, even on failure. */
stemd_status sd_guide_start(sd_guide *guide, sd_job *job, const sd_signal *mix, int rate,
                            int outputs);

/* Equations 13 and 14. `estimates` is the mixture as one channel, or each source's present
 * estimate, from `length` samples. With preset=paper each source is judged from its own estimate
 * alone; otherwise its class is gathered from all of them, which lets a misplaced band find its way
 * home. */
stemd_status sd_guide_refresh(const sd_guide *guide, sd_job *job, const sd_stft *stft,
                              const sd_spectrogram *estimates, size_t length,
                              sd_variances *variances, double share);

#endif
