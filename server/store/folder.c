/* A store in a folder: a local one, or one that every replica mounts. */
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "server/store/store.h"
#include "server/support/files.h"

enum { READ_SIZE = 256 << 10, COPY_STEP = 16 << 20 };

typedef struct {
    store base;
    char *root;
} folder_store;

static char *path_of(const store *self, const char *key)
{
    return g_build_filename(((const folder_store *)self)->root, key, NULL);
}

static bool fail_reading(failure *why)
{
    return errno == ENOENT ? fail_as(why, FAIL_NOT_FOUND, "a stored file is missing")
                           : fail_as(why, FAIL_STORAGE_UNAVAILABLE, "cannot read a stored file: %s",
                                     strerror(errno));
}

static bool copy_file(const char *from, const char *to, const atomic_bool *stop)
{
    int source = open(from, O_RDONLY | O_CLOEXEC);
    if (source < 0)
        return false;
    int target = open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    ssize_t copied = target < 0 ? -1 : 1;
    while (copied > 0 && !(stop && *stop))
        copied = sendfile(target, source, NULL, COPY_STEP);
    if (copied > 0)
        errno = ECANCELED;
    close(source);
    return (target < 0 || close(target) == 0) && copied == 0;
}

/* A new file survives a power cut only once every folder above it is on the disk too. */
static bool sync_up_to_root(const store *self, char *path)
{
    size_t root_length = strlen(((const folder_store *)self)->root);
    while (sync_path(path)) {
        if (strlen(path) <= root_length)
            return true;
        *strrchr(path, '/') = '\0';
    }
    return false;
}

static bool put(store *self, const char *key, const char *path, const atomic_bool *stop,
                failure *why)
{
    g_autofree char *target = path_of(self, key);
    g_autofree char *folder = g_path_get_dirname(target);
    if (g_mkdir_with_parents(folder, 0777) == 0 &&
        (link(path, target) == 0 ||
         ((unlink(target) == 0 || errno == ENOENT) && copy_file(path, target, stop))) &&
        sync_up_to_root(self, target))
        return true;
    fail_errno(why, "store a file");
    if (why->code != FAIL_DISK_FULL)
        why->code = FAIL_STORAGE_UNAVAILABLE;
    return false;
}

static bool fetch(store *self, const char *key, const char *path, const atomic_bool *stop,
                  failure *why)
{
    (void)stop;
    g_autofree char *source = path_of(self, key);
    if (access(source, R_OK) != 0)
        return fail_reading(why);
    return symlink(source, path) == 0 || fail_errno(why, "link to a stored file");
}

static bool read_range(store *self, const char *key, int64_t offset, void *buffer, size_t size,
                       failure *why)
{
    g_autofree char *path = path_of(self, key);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_reading(why);
    ssize_t got = pread(fd, buffer, size, offset);
    if (got >= 0)
        errno = ENODATA;
    bool whole = got == (ssize_t)size || fail_reading(why);
    close(fd);
    return whole;
}

static bool remove_folder(store *self, const char *folder, failure *why)
{
    g_autofree char *path = path_of(self, folder);
    if (!remove_tree(path))
        return fail_as(why, FAIL_STORAGE_UNAVAILABLE, "cannot remove stored files: %s",
                       strerror(errno));
    /* Keys have no folders of their own, so one that is now empty goes too. */
    if (strchr(folder, '/')) {
        *strrchr(path, '/') = '\0';
        rmdir(path);
    }
    return true;
}

static void close_store(store *self)
{
    g_free(((folder_store *)self)->root);
    g_free(self);
}

store *folder_store_open(const char *path, failure *why)
{
    if (g_mkdir_with_parents(path, 0777) != 0) {
        failure_set(why, FAIL_INVALID_SETTING, "cannot create %s: %s", path, strerror(errno));
        return NULL;
    }
    folder_store *self = g_new0(folder_store, 1);
    self->base = (store){.put = put,
                         .fetch = fetch,
                         .read = read_range,
                         .remove = remove_folder,
                         .close = close_store,
                         .read_size = READ_SIZE,
                         .syncs_in_place = true};
    self->root = g_canonicalize_filename(path, NULL);
    return &self->base;
}
