/* Puts decoded frames where their timestamps say, at the first one's rate and channels, and sends
 * them to the library. */
#ifndef TIMELINE_H
#define TIMELINE_H

#include "codec/codec.h"

#include <libswresample/swresample.h>

enum { BLOCK_SAMPLES = 1 << 15 };

/* Zero-initialise, and set the first three. Times are in seconds. */
typedef struct {
    AVRational time_base;
    double zero; /* the timestamp of the first sample out */
    double end;  /* the last that the file states, or INFINITY */

    int rate;
    AVChannelLayout layout;
    int64_t position; /* frames put out */
    uint32_t faults;
    bool is_shaken; /* frames were lost since the last one, so any gap is real */
    bool must_restart;

    SwrContext *converter;
    AVFrame *converted;
    float block[BLOCK_SAMPLES];
    size_t used;
} timeline;

void timeline_start(timeline *line, const AVFrame *first);
void timeline_add(timeline *line, AVFrame *frame);
/* Sends what is left, and frees all. */
void timeline_finish(timeline *line);

#endif
