/* What a file's own framing says: which decoder suits it, and whether all of it is there.
 * Decoders stop at a cut without a word, so this is looked up beforehand. */
#ifndef SD_CONTAINER_H
#define SD_CONTAINER_H

#include "core/audio/bytes.h"

typedef enum { SD_BY_FFMPEG, SD_BY_SNDFILE, SD_BY_WAV } sd_decoder_kind;

typedef struct {
    sd_decoder_kind decoder;
    const char *demuxer;    /* ffmpeg's name for the format; NULL to let it probe */
    uint64_t start;         /* past any ID3 tags */
    bool cut_short;         /* the framing runs past the end of the file */
    int64_t stated_frames;  /* decoding fewer means damage; 0 when none are stated */
    double playing_seconds; /* anything decoded beyond is an encoder's padding; 0 when unknown */
} sd_container;

sd_container sd_container_inspect(const sd_file *file);

/* Each fills in what it can for a file of its kind that begins at container->start. */
void sd_mp4_inspect(const sd_file *file, sd_container *container);
/* Leaves `container` alone unless an MP3 frame begins there. */
void sd_mp3_inspect(const sd_file *file, sd_container *container);

/* Corrects the padding in the header of an MP3 file from ffmpeg, which states up to 46 samples too
 * little when the padding exceeds a frame. False, with errno set, if the file cannot be changed. */
bool sd_mp3_state_length(const sd_file *file, uint64_t frames);

#endif
