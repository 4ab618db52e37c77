/* Finds where a given number of sources are, as one gain and one delay at each microphone. Such a
 * direction holds for all bins at once, so what starts from it has no permutation problem. */
#ifndef SD_LOCALISATION_H
#define SD_LOCALISATION_H

#include "core/dsp/stft.h"

/* How closely the vectors of one source gather round its direction in an ordinary room. */
#define SD_WATSON_CONCENTRATION 6.0F

/* `z` holds unit vectors, and `weights` a row for each bin that says how much each counts. Fills
 * `steering`, which is sources x z->bins x channels. False when out of memory. */
bool sd_localise(sd_pool *pool, const sd_spectrogram *z, const float *weights, int sources,
                 float complex *steering);

#endif
