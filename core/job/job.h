/* What a method sees of the job that it runs in. */
#ifndef SD_JOB_H
#define SD_JOB_H

#include "core/dsp/survey.h"

typedef struct sd_model sd_model;

typedef struct {
    const stemd_options *options; /* as the user gave them */
    const stemd_runtime *runtime;
    stemd_result *result; /* methods add to its warnings and melody */
    stemd_error *error;
    sd_pool *pool;
    sd_arena arena; /* lives as long as the job */
    int rate, channels;
    bool paper; /* preset=paper */

    /* Set by the method's `start`, with sd_job_add_stem. */
    char stem_names[STEMD_MAX_SOURCES][STEMD_NAME_SIZE];
    int stem_count;
    bool unnamed;       /* the engine decides which stem is source1 */
    bool leaves_a_rest; /* the stems do not add up to the input: the engine adds `residual` */
    bool learns_room;   /* blocks should begin with earlier excerpts of every source */

    bool one_file_per_channel, surround;
    sd_model *model; /* loaded by the first method to need it; the engine destroys it */

    sd_survey survey;      /* of the first block that is not silent */
    bool has_class_shares; /* sd_class_shares keeps its answer here */
    double class_shares[STEMD_MAX_SOURCES];

    /* Private to the engine. */
    int block, phase, iteration;
    bool phase_has_costs;
    size_t cost_capacity;
    double block_start, block_share, block_fraction, reported_fraction;
    const char *stage;
    double stage_started;
} sd_job;

/* The user's value, else `fallback`, without recording it. */
static inline double sd_asked_or(const stemd_options *options, stemd_option option, double fallback)
{
    return options->values[option].set ? options->values[option].number : fallback;
}

/* Whether the channels are microphones in a room, rather than a mix made on a desk. */
bool sd_sounds_like_microphones(const sd_job *job);

/* Whether a job with this many stems gives each at one microphone only. */
bool sd_job_gives_tracks(const sd_job *job, int stems);

/* These give the user's value, else `fallback`, and record it among the options used. */
double sd_job_number(sd_job *job, stemd_option option, double fallback);
const char *sd_job_text(sd_job *job, stemd_option option, const char *fallback);

/* The STFT that `window`, `window_ms` and `hop_ms` ask for. The defaults are `window`, a quick FFT
 * size near `window_ms`, and `overlap` hops to a window. Caller destroys it. */
stemd_status sd_job_stft(sd_job *job, sd_window window, double window_ms, int overlap,
                         sd_stft **stft);
/* The same for audio that the method has brought to another rate. */
stemd_status sd_job_stft_at(sd_job *job, int rate, sd_window window, double window_ms, int overlap,
                            sd_stft **stft);

void sd_job_add_stem(sd_job *job, const char *name);
/* Adds source1 to source<count>. */
void sd_job_add_unnamed_stems(sd_job *job, int count);

/* A signal like `mix` for each stem and any residual, with samples yet to be set. Asking late lets
 * them take memory that earlier stages have freed. */
stemd_status sd_job_images(const sd_job *job, const sd_signal *mix, sd_signal *images,
                           sd_arena *arena);

/* Reports how much of this block is done, books time to `stage` (a static string) until the next
 * call, and fails if the job was cancelled. Call it at least five times a second. */
stemd_status sd_job_progress(sd_job *job, const char *stage, double fraction);
/* The same, for a further `share` of the block. */
stemd_status sd_job_advance(sd_job *job, const char *stage, double share);

/* Call whenever the objective changes. */
void sd_job_new_phase(sd_job *job);
/* The failure for a cost or a sample that is not finite. */
stemd_status sd_job_unstable(const sd_job *job);
/* Logs the objective after one more iteration. */
stemd_status sd_job_log_cost(sd_job *job, double cost);

#endif
