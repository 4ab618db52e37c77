#include "codec/codec.h"

#include <libavutil/intreadwrite.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define ADDRESS_SPACE_BYTES 0x1p31
enum { LEAST_CPU_SECONDS = 60, IO_BYTES = 1 << 16 };

void receive(void *bytes, size_t size)
{
    if (size && recv(SD_CODEC_SOCKET, bytes, size, MSG_WAITALL) != (ssize_t)size)
        _exit(0);
}

void send_bytes(const void *bytes, size_t size)
{
    for (size_t sent = 0; sent < size;) {
        ssize_t count =
            send(SD_CODEC_SOCKET, (const char *)bytes + sent, size - sent, MSG_NOSIGNAL);
        if (count < 0)
            _exit(0);
        sent += count;
    }
}

void send_message(sd_message_kind kind, const void *bytes, size_t size)
{
    send_bytes(&(sd_codec_message){.kind = kind, .bytes = (uint32_t)size},
               sizeof(sd_codec_message));
    send_bytes(bytes, size);
}

int must(int result)
{
    if (result >= 0)
        return result;
    sd_codec_end end = {.outcome = SD_CODEC_FAILED,
                        .system_error = result > -256 ? AVUNERROR(result) : EINVAL};
    send_message(SD_SENDS_END, &end, sizeof end);
    _exit(0);
}

void *must_have(void *allocated)
{
    must(allocated ? 0 : AVERROR(ENOMEM));
    return allocated;
}

/* The offset is our own, since several processes may read one open file. */
struct place {
    int descriptor;
    int64_t offset;
};

static int64_t size_of(const struct place *place)
{
    struct stat facts;
    return fstat(place->descriptor, &facts) == 0 ? facts.st_size : must(AVERROR(errno));
}

/* An AIFF file that was written to a pipe has zeros for its sizes, which libavformat believes. */
static void mend_piped_aiff(uint8_t *head, int size, int64_t file_size)
{
    uint8_t *sound = size > 8 && memcmp(head, "FORM\0\0\0\0", 8) == 0
                         ? memmem(head, size, "SSND\0\0\0\0", 8)
                         : nullptr;
    if (!sound || file_size > INT32_MAX)
        return;
    AV_WB32(head + 4, file_size - 8);
    AV_WB32(sound + 4, file_size - (sound + 8 - head));
}

static int read_bytes(void *opaque, uint8_t *bytes, int size)
{
    struct place *place = opaque;
    int count = (int)pread(place->descriptor, bytes, size, place->offset);
    if (place->offset == 0)
        mend_piped_aiff(bytes, count, size_of(place));
    place->offset += must(count < 0 ? AVERROR(errno) : count);
    return count ? count : AVERROR_EOF;
}

#if LIBAVFORMAT_VERSION_MAJOR < 61
static int write_bytes(void *opaque, uint8_t *bytes, int size)
#else
static int write_bytes(void *opaque, const uint8_t *bytes, int size)
#endif
{
    struct place *place = opaque;
    for (int done = 0, count; done < size; done += count, place->offset += count) {
        count = (int)pwrite(place->descriptor, bytes + done, size - done, place->offset);
        must(count < 0 ? AVERROR(errno) : 0);
    }
    return size;
}

static int64_t seek(void *opaque, int64_t offset, int whence)
{
    struct place *place = opaque;
    if (whence & AVSEEK_SIZE)
        return size_of(place);
    /* Offsets past any file would make pread fail, where a damaged one should only end. */
    return whence == SEEK_SET && offset >= 0 && offset < INT64_MAX / 2 ? place->offset = offset
                                                                       : AVERROR(EINVAL);
}

AVIOContext *open_descriptor(int descriptor)
{
    bool writes = descriptor == SD_CODEC_OUTPUT;
    struct place *place = must_have(av_mallocz(sizeof *place));
    place->descriptor = descriptor;
    return must_have(avio_alloc_context(must_have(av_malloc(IO_BYTES)), IO_BYTES, writes, place,
                                        writes ? nullptr : read_bytes,
                                        writes ? write_bytes : nullptr, seek));
}

void close_descriptor(AVIOContext *bytes)
{
    av_free(bytes->opaque);
    av_free(bytes->buffer);
    avio_context_free(&bytes);
}

static void limit(int resource, double most)
{
    struct rlimit own = {};
    getrlimit(resource, &own);
    own.rlim_cur = own.rlim_max = most < (double)own.rlim_max ? (rlim_t)most : own.rlim_max;
    must(setrlimit(resource, &own) == 0 ? 0 : AVERROR(errno));
}

int main()
{
    sd_codec_task task;
    receive(&task, sizeof task);
    close(SD_CODEC_PROGRAM);
    limit(RLIMIT_CORE, 0);
    limit(RLIMIT_CPU, LEAST_CPU_SECONDS + task.audio_seconds / 2);
#ifndef __SANITIZE_ADDRESS__ /* which reserves terabytes */
    limit(RLIMIT_AS, ADDRESS_SPACE_BYTES);
#endif
    limit(RLIMIT_NOFILE, 0); /* so it can open no file or socket, whatever the input says */
    av_log_set_level(AV_LOG_QUIET);
    while (task.kind == SD_TASK_DECODE)
        if (!decode(&task))
            receive(&(char){}, 1);
    if (task.kind != SD_TASK_NONE)
        encode(&task);
    send_message(SD_SENDS_END, &(sd_codec_end){}, sizeof(sd_codec_end));
    _exit(0);
}
