#include "server/support/files.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

bool write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)data + done, size - done);
        if (written < 0 && errno != EINTR)
            return false;
        done += written > 0 ? written : 0;
    }
    return true;
}

bool sync_path(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool synced = fsync(fd) == 0;
    close(fd);
    return synced;
}

void start_sync(int fd)
{
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path) == 0 || errno == ENOENT ? 0 : -1;
}

bool remove_tree(const char *path)
{
    return nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT;
}

int64_t free_disk_bytes(const char *path)
{
    struct statvfs info;
    return statvfs(path, &info) == 0 ? (int64_t)(info.f_bavail * info.f_frsize) : INT64_MAX;
}
