/* What is kept of a recording of any length, to measure its scene on. */
#ifndef SD_SURVEY_H
#define SD_SURVEY_H

#include "core/base/context.h"
#include "core/dsp/signal.h"

enum { SD_SAMPLE_PIECES = 32, SD_DIGEST_PIECES = 6 };

typedef struct {
    int64_t number; /* from 1, in the recording; 0 for an empty place */
    size_t length;
    double rank; /* the lowest gives way */
    int mutes;   /* channels */
    bool steady, panned;
} sd_piece;

/* The pieces that rank highest, with their samples side by side. */
typedef struct {
    int places;
    sd_piece pieces[SD_SAMPLE_PIECES];
    sd_signal audio;
} sd_shelf;

typedef struct {
    int rate, fewest_mutes;
    size_t piece; /* samples */
    int64_t pieces, lively_pieces, length;
    double sum, squares; /* of the mean of the channels */
    sd_random random;
    sd_shelf sample; /* drawn at random, but with steady pieces last */
    /* For each channel, where it stands out most. Whoever has a microphone of their own is heard in
     * these, however seldom they speak. No places unless asked for. */
    sd_shelf digests[STEMD_MAX_MICROPHONES];
    sd_signal repaired;
} sd_survey;

/* Check arena->failed. */
void sd_survey_init(sd_survey *survey, int channels, int rate, bool digests, sd_arena *arena);
/* Give whole pieces, except at the recording's end. */
stemd_status sd_survey_add(sd_survey *survey, const sd_context *context, const sd_signal *part);

/* These join pieces end to end, in `arena`; check arena->failed. */
sd_signal sd_survey_sample(const sd_survey *survey, bool with_panned, sd_arena *arena);
sd_signal sd_survey_digest(const sd_survey *survey, sd_arena *arena);

#endif
