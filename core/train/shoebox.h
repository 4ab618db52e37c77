/* A source that moves and turns in a rectangular room, as directional microphones hear it.
 *
 * The direct sound follows the source sample by sample. Early reflections come from the image
 * method (Allen and Berkley, 1979), and late ones are plane waves at random times. Reflections are
 * grouped by the direction in which they leave the source: to first order, a small movement delays
 * all of one group alike, so each group is one fixed response behind one varying delay.
 * Units are metres, seconds and radians. */
#ifndef SD_SHOEBOX_H
#define SD_SHOEBOX_H

#include "core/dsp/signal.h"

typedef struct {
    double x, y, z;
} sd_point;

typedef struct {
    sd_point at;
    double azimuth;
    double directivity; /* 0 for an omni, 0.5 for a cardioid */
} sd_microphone;

typedef struct {
    sd_point size;
    double t60;
    double darkening; /* nepers by which the treble's cut-off falls during one t60 */
    int microphone_count;
    sd_microphone microphones[STEMD_MAX_MICROPHONES];
} sd_shoebox;

typedef struct {
    sd_point at;
    double azimuth;
    double directivity, directivity_hz; /* a microphone's pattern, above that frequency */
    double sway, turn;                  /* standard deviations of its place and its azimuth */
    double pace;                        /* time from one pose to an unrelated one */
    sd_point walk;                      /* how far it goes from start to end */
    int headset;                        /* the microphone that moves with it, or -1 */
} sd_emitter;

/* Fills `image`, which has a channel for each microphone, from as many samples of `dry`. False when
 * out of memory. */
bool sd_shoebox_render(const sd_shoebox *room, const sd_emitter *emitter, const float *dry,
                       int rate, sd_random *random, const sd_signal *image);

/* The unit vector at `azimuth` in the horizontal plane. */
sd_point sd_heading(double azimuth);

static inline sd_point sd_point_along(sd_point from, double distance, sd_point direction)
{
    return (sd_point){from.x + distance * direction.x, from.y + distance * direction.y,
                      from.z + distance * direction.z};
}

#endif
