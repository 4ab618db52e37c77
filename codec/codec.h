/* The program that runs FFmpeg's libraries for libstemd; see core/audio/codec_protocol.h. It ends
 * with its task, so it frees only what it would otherwise pile up. */
#ifndef CODEC_H
#define CODEC_H

#include "core/audio/codec_protocol.h"

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>

/* These end the process if the library has gone. */
void receive(void *bytes, size_t size);
void send_bytes(const void *bytes, size_t size);
void send_message(sd_message_kind kind, const void *bytes, size_t size);

/* Returns `result` unless it is one of libav's errors, which it reports before it ends the process.
 */
int must(int result);
void *must_have(void *allocated);

/* One of our descriptors, from its start, for libavformat. It never opens anything by name. */
AVIOContext *open_descriptor(int descriptor);
void close_descriptor(AVIOContext *bytes);

/* Tags, time reference and cover. Returns the cover, which belongs to `file`. */
const uint8_t *read_tags(const AVFormatContext *file, const AVStream *stream, int rate,
                         sd_common_tags *tags);
void write_tags(AVFormatContext *file, const sd_common_tags *tags, int rate);

/* One pass over the file. Returns whether the library asked for another before it ended. */
bool decode(const sd_codec_task *task);
void encode(const sd_codec_task *task);

#endif
