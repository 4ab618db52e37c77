#include "core/audio/bytes.h"

#include <errno.h>
#include <unistd.h>

bool sd_file_read(const sd_file *file, uint64_t offset, void *bytes, size_t count)
{
    size_t done = 0;
    while (done < count && offset < file->size) {
        ssize_t got = pread(file->descriptor, (char *)bytes + done, count - done, offset + done);
        if (got > 0)
            done += got;
        else if (got == 0 || errno != EINTR)
            break;
    }
    memset((char *)bytes + done, 0, count - done);
    return done == count;
}

bool sd_write_all(int descriptor, const void *bytes, size_t count)
{
    for (size_t done = 0; done < count;) {
        ssize_t written = write(descriptor, (const char *)bytes + done, count - done);
        if (written >= 0)
            done += written;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

int sd_close(int *descriptor)
{
    int outcome = *descriptor >= 0 ? close(*descriptor) : 0;
    *descriptor = -1;
    return outcome;
}
