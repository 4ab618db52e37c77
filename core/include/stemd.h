/* libstemd: audio source separation.
 *
 *     stemd_options options = {0};
 *     stemd_options_set(&options, "stems", "vocals,drums", &error);
 *     stemd_reader_open(&input, 1, NULL, &reader, &error);
 *     stemd_writer_open("out", &options, &writer, &error);
 *     stemd_separate(&reader, &writer, &options, &runtime, &result, &error);
 *
 * Calls that share no object may run on different threads at once. A function that returns
 * stemd_status fills its stemd_error whenever it does not return STEMD_OK. */
#ifndef STEMD_H
#define STEMD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STEMD_VERSION "0.2.0"

enum {
    STEMD_MAX_CHANNELS = 32,
    STEMD_MAX_MICROPHONES = 8, /* that are separated together; more must be tracks */
    STEMD_MAX_SOURCES = 8,
    STEMD_MAX_IMAGES = STEMD_MAX_SOURCES + 1, /* the sources and `residual` */
    STEMD_MAX_STEMS = STEMD_MAX_CHANNELS,
    STEMD_MIN_RATE = 8000,
    STEMD_MAX_RATE = 384000,
    STEMD_NAME_SIZE = 32,
    STEMD_TITLE_SIZE = 232,
    STEMD_MESSAGE_SIZE = 512,
};

/* ---- Errors ---- */

typedef enum {
    STEMD_OK,
    STEMD_ERR_OPTION,     /* an unknown option, a bad value, or options that conflict */
    STEMD_ERR_INPUT,      /* a file that is empty, damaged or not what it should be */
    STEMD_ERR_LIMIT,      /* input past a stemd_limits bound */
    STEMD_ERR_UNSUITABLE, /* good audio that the asked method cannot work on */
    STEMD_ERR_MODEL,      /* a missing or damaged model */
    STEMD_ERR_IO,
    STEMD_ERR_MEMORY,
    STEMD_ERR_CANCELLED,
} stemd_status;

typedef struct {
    stemd_status status;
    char message[STEMD_MESSAGE_SIZE]; /* for the user; may quote their bytes, so not always UTF-8 */
    int system_error; /* for STEMD_ERR_IO, the errno behind it, such as ENOSPC; otherwise 0 */
} stemd_error;

/* A stable snake_case name, such as "invalid_option". */
const char *stemd_status_code(stemd_status status);

/* Fills `error` and returns `status`; for readers, writers and callers' own errors. */
__attribute__((format(printf, 3, 4))) stemd_status stemd_fail(stemd_error *error,
                                                              stemd_status status,
                                                              const char *format, ...);

/* ---- Options and methods ---- */

typedef enum {
    STEMD_OPT_METHOD,
    STEMD_OPT_STEMS,
    STEMD_OPT_SOURCES,
    STEMD_OPT_PRESET,
    STEMD_OPT_OUTPUT,
    STEMD_OPT_FORMAT,
    STEMD_OPT_MODEL,
    STEMD_OPT_ITERATIONS,
    STEMD_OPT_REFRESH_EVERY,
    STEMD_OPT_BETA,
    STEMD_OPT_DOMAIN,
    STEMD_OPT_BASES,
    STEMD_OPT_FLOOR,
    STEMD_OPT_WINDOW,
    STEMD_OPT_WINDOW_MS,
    STEMD_OPT_HOP_MS,
    STEMD_OPT_REFERENCE,
    STEMD_OPT_SEED,
    STEMD_OPT_STEREO,
    STEMD_OPT_SMOOTH_FILTERS,
    STEMD_OPT_UNVOICED,
    STEMD_OPT_MIN_F0,
    STEMD_OPT_MAX_F0,
    STEMD_OPT_ALIGN,
    STEMD_OPT_BYPASS,
    STEMD_OPT_CHANNELS,
    STEMD_OPT_AUDIO_TRACK,
    STEMD_OPT_NAMING,
    STEMD_OPTION_COUNT
} stemd_option;

typedef enum {
    STEMD_TYPE_INTEGER,
    STEMD_TYPE_NUMBER,
    STEMD_TYPE_BOOLEAN,
    STEMD_TYPE_CHOICE,
    STEMD_TYPE_TEXT,
} stemd_option_type;

typedef struct {
    const char *name; /* snake_case */
    stemd_option_type type;
    bool above_min;           /* `min` itself is not allowed */
    double min, max;          /* integers and numbers */
    const char *choices;      /* comma-separated */
    const char *default_text; /* NULL where the method or the recording decides */
    const char *methods;      /* comma-separated; NULL for every method */
    const char *help;
} stemd_option_info;

typedef struct {
    bool set;
    double number;   /* integers, numbers and booleans */
    char text[1024]; /* every type, in a form that stemd_options_set reads back exactly */
} stemd_option_value;

/* Zero-initialise for the defaults. Holds no pointers, so it may be copied. */
typedef struct {
    stemd_option_value values[STEMD_OPTION_COUNT];
} stemd_options;

const stemd_option_info *stemd_option_describe(stemd_option option);

/* Parses and stores one option; an empty value restores the default. `name` may use - for _.
 * The error for an unknown name or choice suggests the nearest one. */
stemd_status stemd_options_set(stemd_options *options, const char *name, const char *value,
                               stemd_error *error);

/* The value as text: the one set, else the fixed default, else NULL. */
const char *stemd_options_text(const stemd_options *options, stemd_option option);

typedef struct {
    const char *name;
    const char *summary;
} stemd_method_info;

/* NULL past the last method. */
const stemd_method_info *stemd_method_describe(size_t index);

/* ---- Models ---- */

/* Demucs' published models, in the order that `auto` prefers those installed. */
#define STEMD_DEMUCS_MODELS "htdemucs,htdemucs_ft,htdemucs_6s"
#define STEMD_DEMUCS_TERMS "For research only, as the author of Demucs states."

typedef struct {
    char name[64];
    char architecture[STEMD_NAME_SIZE];
    char stems[STEMD_MAX_SOURCES][STEMD_NAME_SIZE];
    int stem_count;
    size_t weights;
    bool shipped;
    char terms[256];     /* of use, as its maker states them; may be empty */
    bool commercial_use; /* its maker states that they allow it */
} stemd_model_info;

/* The shipped models, then the sound ones in `models_dir` (may be NULL). Caller frees *models. */
stemd_status stemd_models_list(const char *models_dir, stemd_model_info **models, size_t *count,
                               stemd_error *error);

/* ---- Audio in and out ---- */

typedef struct {
    char code[STEMD_NAME_SIZE]; /* stable, snake_case */
    char message[STEMD_MESSAGE_SIZE];
} stemd_warning;

/* Holds the first warning of each code. */
typedef struct {
    stemd_warning items[24];
    int count;
} stemd_warnings;

typedef struct {
    const char *path;
    const char *name; /* what messages call it; NULL for the last part of `path` */
} stemd_input;

typedef struct {
    double max_seconds; /* of decoded audio; 0 for STEMD_DEFAULT_MAX_SECONDS */
    int max_channels;   /* 0 for STEMD_MAX_CHANNELS */
} stemd_limits;

#define STEMD_DEFAULT_MAX_SECONDS (8 * 3600.0)

/* What a file says about itself: title and the like, time reference, iXML, cover. */
struct stemd_tags;

/* A source of audio. Fill one in yourself, or call stemd_reader_open. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): callers rely on the order */
typedef struct stemd_reader {
    int rate;
    int channels;
    bool one_file_per_channel;
    int64_t expected_frames; /* for progress and admission only; 0 when unknown */
    uint32_t channel_mask;   /* WAVE speaker positions; 0 when the input states none */
    void *state;
    /* Fills channels[c][0..*got). *got is less than `frames` only at the end. */
    stemd_status (*read)(void *state, float *const *channels, size_t frames, size_t *got,
                         stemd_warnings *warnings, stemd_error *error);
    void (*close)(void *state);
    /* May be NULL. Goes back to the first sample, so that a long recording can be judged as a
     * whole. */
    stemd_status (*rewind)(void *state, stemd_error *error);
    /* May be NULL. With one file for each channel: a reader for each, with its own rate and length,
     * that can rewind. They are then read in place of this one. */
    const struct stemd_reader *files;
    /* One of `files` has one channel, or else two and these, which mix them to its microphone. */
    const float *weights;
    const char *name; /* may be NULL; the file's */
    /* May be NULL. The tags of all channels together, and then each channel's own. */
    const struct stemd_tags *const *tags;
} stemd_reader;

/* One file gives all its channels. Several files give one channel each, padded to the longest; if
 * their rates differ, `rate` is the highest and only `files` can be read. `limits` may be NULL.
 * Nothing passed in need outlive the call. */
stemd_status stemd_reader_open(const stemd_input *inputs, size_t count, const stemd_limits *limits,
                               stemd_reader *reader, stemd_error *error);
/* The same, but it obeys the options `channels` and `audio_track`, which stemd_separate cannot. */
stemd_status stemd_reader_open_with(const stemd_input *inputs, size_t count,
                                    const stemd_limits *limits, const stemd_options *options,
                                    stemd_reader *reader, stemd_error *error);
/* Fails if no format but plain WAV could be read or written, as when FFmpeg's libraries are
 * missing. */
stemd_status stemd_codecs_check(stemd_error *error);
/* Safe on a zeroed or closed reader. */
void stemd_reader_close(stemd_reader *reader);

typedef struct {
    char name[STEMD_NAME_SIZE];      /* [a-z0-9_-] only */
    char alias[STEMD_NAME_SIZE];     /* may be empty; for `residual`, a name that says what it is */
    char title[STEMD_TITLE_SIZE];    /* for naming=input, the file's name without its extension */
    char file[STEMD_TITLE_SIZE + 8]; /* set by the writer, such as "vocals.wav" */
    int channels;
    int microphone;                /* for output=tracks, the 0-based input channel; otherwise -1 */
    double bleed_removed_db;       /* for output=tracks, in the result: an estimate */
    double start_seconds;          /* likewise: how much later than the earliest its file starts */
    int rate;                      /* the layout's, unless it is a track whose file has another */
    int64_t frames;                /* in the result; a track has its own file's length */
    double level_db;               /* in the result: its RMS level, relative to full scale */
    const struct stemd_tags *tags; /* for the writer; the reader's, or NULL */
} stemd_stem;

typedef struct {
    int rate;
    uint32_t channel_mask;
    int count;
    stemd_stem stems[STEMD_MAX_STEMS];
} stemd_layout;

/* A sink for stems. Fill one in yourself, or call stemd_writer_open. */
typedef struct {
    void *state;
    stemd_status (*begin)(void *state, stemd_layout *layout, stemd_error *error);
    /* Appends to one stem. Samples are finite, and may lie outside [-1, 1]. */
    stemd_status (*write)(void *state, int stem, const float *const *channels, size_t frames,
                          stemd_error *error);
    /* Sets *gain to the one factor applied to all stems so that none clips. */
    stemd_status (*finish)(void *state, double *gain, stemd_warnings *warnings, stemd_error *error);
    void (*close)(void *state);
    /* May be NULL. After the last write, does a short slice of the work that `finish` would
     * otherwise do, on up to `threads` cores. Call it until *fraction is 1, to report progress and
     * cancel in between. */
    stemd_status (*encode)(void *state, int threads, double *fraction, stemd_error *error);
    bool concurrent; /* `write` may run for different stems at once, on any thread */
} stemd_writer;

/* Writes <folder>/<stem>.<extension> in the `format` of `options`; `folder` must exist. Files
 * appear under their names only once finished. */
stemd_status stemd_writer_open(const char *folder, const stemd_options *options,
                               stemd_writer *writer, stemd_error *error);
/* For a caller who will fsync the files of a writer from stemd_writer_open: has it send them to the
 * disk as they grow, so that little is left to wait for. */
void stemd_writer_expect_sync(stemd_writer *writer);
/* Removes unfinished files. Safe on a zeroed or closed writer. */
void stemd_writer_close(stemd_writer *writer);

/* ---- Melodies ---- */

typedef struct {
    double seconds;
    double hz; /* negative: the best guess in a frame judged silent; 0: silent */
} stemd_pitch;

typedef struct {
    stemd_pitch *points; /* by rising time; from malloc */
    size_t count;
} stemd_melody;

/* Reads rows of seconds and Hz. Caller frees melody->points. */
stemd_status stemd_melody_read(const char *path, stemd_melody *melody, stemd_error *error);
stemd_status stemd_melody_write(const char *path, const stemd_melody *melody, stemd_error *error);

/* ---- Separation ---- */

/* Within one block and phase the cost never rises beyond rounding. All three count from 0. */
typedef struct {
    int block;
    int phase;
    int iteration;
    double cost;
    const char *stage; /* static; one of the result's timings */
} stemd_cost;

/* A start for preset=paper, in place of the identity and random factors, for comparing with other
 * implementations. Any array may be NULL. The recording is scaled to unit power, and its STFT so
 * that white noise keeps its power; frame j is centred on sample j * hop, to one hop past the end.
 */
typedef struct {
    size_t bins, frames;     /* must be those of the job's STFT */
    const double *demixing;  /* bins x channels x channels x (real, imaginary) */
    const float *basis;      /* sources x bins x bases */
    const float *activation; /* sources x bases x frames */
} stemd_start;

/* What the program decides, as opposed to the user. Callbacks may be NULL, and run only on the
 * thread that called stemd_separate. */
typedef struct {
    int threads;                /* 0 for 1; never changes the samples */
    const char *models_dir;     /* may be NULL */
    bool allow_model_path;      /* whether the `model` option may be a path */
    const stemd_melody *melody; /* steers `imm`; may be NULL */
    const stemd_start *start;   /* may be NULL */
    void *context;
    /* `stage` is a static string; `fraction` of the whole job never falls. Called often. */
    void (*on_progress)(void *context, const char *stage, double fraction);
    void (*on_cost)(void *context, const stemd_cost *cost);
    bool (*is_cancelled)(void *context);
    bool commercial_only; /* refuse any model without `commercial_use`, and default to music-open */
} stemd_runtime;

typedef struct {
    const char *stage; /* static */
    double seconds;
} stemd_timing;

/* What the recording was found to be. The strings are static. */
typedef struct {
    const char *content; /* speech or music */
    int sources;         /* that can be told apart by where they are; 0 if they were not counted */
    const char *capture; /* mono, studio, microphones or close_microphones */
    /* For unnamed tracks, each channel's: microphone, clean, mix, unrelated or dead. Otherwise
     * NULL. */
    const char *roles[STEMD_MAX_CHANNELS];
} stemd_scene;

typedef struct {
    int stem;          /* in the result's layout */
    double start, end; /* seconds */
} stemd_turn;

/* Who spoke when, by rising start. Turns of different talkers may overlap. */
typedef struct {
    stemd_turn *items; /* NULL unless the stems are talkers */
    size_t count;
} stemd_turns;

typedef struct {
    const char *method;              /* the one that ran; static */
    char reason[STEMD_MESSAGE_SIZE]; /* why `auto` chose it; otherwise empty */
    stemd_options options;           /* those that were used are set */
    stemd_layout layout;
    int channels;
    int64_t frames;
    double gain;
    stemd_cost *costs;
    size_t cost_count;
    stemd_melody melody; /* empty unless the method tracks one */
    stemd_warnings warnings;
    stemd_timing timings[32]; /* the stages that ran, in the order that they began */
    int timing_count;
    stemd_scene scene;
    stemd_turns turns;
    stemd_model_info models[4]; /* those that ran */
    int model_count;
} stemd_result;

/* Everything that can be known to be wrong before the audio is read: options that conflict, or
 * that the method does not take, an unknown model, and stems that the model lacks. */
stemd_status stemd_options_check(const stemd_options *options, const stemd_runtime *runtime,
                                 stemd_error *error);

/* An upper estimate of the bytes that stemd_separate needs; `frames` may be 0 for unknown. */
size_t stemd_memory_estimate(const stemd_options *options, int rate, int channels, int64_t frames);
/* What to add to that for a model that is not shipped, if the job may use one. */
size_t stemd_model_memory(const stemd_options *options, const stemd_runtime *runtime);

/* Pulls all of `reader` and pushes stems to `writer`, block by block. The caller closes both,
 * and on success destroys *result. */
stemd_status stemd_separate(stemd_reader *reader, stemd_writer *writer,
                            const stemd_options *options, const stemd_runtime *runtime,
                            stemd_result **result, stemd_error *error);
void stemd_result_destroy(stemd_result *result);

typedef struct {
    const float *const *rows; /* one for each channel */
    size_t frames;
    int channels, rate;
} stemd_samples;

/* Gets each stem's next samples, which are valid only during the call. */
typedef void stemd_stem_receiver(void *context, const char *stem, const stemd_samples *piece);

/* stemd_separate for audio in memory, and for other languages: it needs no larger struct. `options`
 * holds names and values in turn, then NULL. `receive` runs on the calling thread. */
stemd_status stemd_separate_samples(const stemd_samples *input, const char *const *options,
                                    int threads, stemd_stem_receiver *receive, void *context,
                                    stemd_error *error);

/* ---- Training ---- */

typedef struct {
    int step, steps;
    double loss;            /* a running mean over training batches */
    double validation_loss; /* NaN unless measured at this step */
    double seconds_left;
} stemd_train_progress;

typedef struct {
    const char *recipe_path;
    const char *const *data_dirs; /* the recipe's folders are looked for under each */
    size_t data_dir_count;
    const char *model_path; /* checkpoints go to <model_path>.checkpoint */
    bool resume;
    int steps; /* 0 for the recipe's */
    int threads;
    void *context;
    void (*on_progress)(void *context, const stemd_train_progress *progress);
    bool (*is_cancelled)(void *context); /* a cancelled run saves a checkpoint first */
} stemd_training;

stemd_status stemd_train(const stemd_training *training, stemd_error *error);

/* ---- Evaluation ---- */

typedef struct {
    const char *name; /* what messages call it */
    stemd_reader reader;
} stemd_track;

/* All tracks share one rate, channel count and length. */
typedef struct {
    const stemd_track *references, *estimates;
    int reference_count;        /* 1 to STEMD_MAX_IMAGES */
    int estimate_count;         /* from reference_count to STEMD_MAX_IMAGES */
    const stemd_track *mixture; /* NULL for the sum of the references */
    bool in_order;              /* estimate k is for reference k; otherwise the best SIRs decide */
} stemd_evaluation;

/* Ratios further from 0 dB than this are beyond the arithmetic, and are reported as this. */
#define STEMD_MAX_DB 100.0

/* BSS Eval's criteria for source images, in dB. */
typedef struct {
    int estimate; /* the one that was scored */
    double sdr, isr, sir, sar;
    double sdr_improvement; /* over the mixture; NaN for one reference and no mixture */
} stemd_score;

/* Reads every track to its end, and fills one score for each reference. The caller closes the
 * readers. Memory does not grow with their length. */
stemd_status stemd_evaluate(const stemd_evaluation *evaluation, stemd_score *scores,
                            stemd_warnings *warnings, stemd_error *error);

#endif
