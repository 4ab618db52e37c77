/* What the library and the program in codec/ say to each other. Both come from one build, so
 * structs go as they are. The program reads hostile files, so the library trusts nothing that it
 * sends.
 *
 * The library sends a task, and for encoding the cover. Decoding answers with a STREAM, SAMPLES and
 * an END; each further byte from the library starts that again. Anything else answers with an END.
 */
#ifndef SD_CODEC_PROTOCOL_H
#define SD_CODEC_PROTOCOL_H

#include "core/audio/tags.h"

/* The program's descriptors. */
enum { SD_CODEC_INPUT = 0, SD_CODEC_OUTPUT = 1, SD_CODEC_SOCKET = 3, SD_CODEC_PROGRAM = 4 };

typedef enum { SD_TASK_NONE, SD_TASK_DECODE, SD_TASK_FLAC, SD_TASK_MP3, SD_TASK_OPUS } sd_task_kind;

typedef struct {
    sd_task_kind kind;
    double audio_seconds; /* the most that it may have to process; sets its CPU time */
    int track;            /* to decode, from 1; 0 for the file's default */

    /* To encode: interleaved floats from the input's offset to its end. */
    int rate, stored_rate, channels;
    uint32_t channel_mask;
    int64_t frames;
    double gain;
    sd_common_tags tags;
} sd_codec_task;

typedef enum { SD_SENDS_STREAM, SD_SENDS_SAMPLES, SD_SENDS_END } sd_message_kind;

typedef struct {
    uint32_t kind, bytes; /* that follow */
} sd_codec_message;

/* The cover follows. */
typedef struct {
    int32_t rate, channels, track, tracks;
    uint32_t channel_mask, is_estimate;
    int64_t expected_frames;
    sd_common_tags tags;
} sd_codec_stream;

typedef enum {
    SD_CODEC_DONE,
    SD_CODEC_NOT_AUDIO,
    SD_CODEC_NO_INDEX,
    SD_CODEC_NO_SOUND,
    SD_CODEC_NO_SUCH_TRACK,
    SD_CODEC_UNDECODABLE,
    SD_CODEC_FAILED,
} sd_codec_outcome;

enum {
    SD_CUT_SHORT = 1,
    SD_DAMAGED = 2,
    SD_HAS_GAPS = 4,
    SD_FORMAT_CHANGES = 8,
    SD_STALE_HEADER = 16
};

typedef struct {
    uint32_t outcome, faults;
    int32_t system_error; /* of SD_CODEC_FAILED */
    int32_t tracks;
} sd_codec_end;

#endif
