/* A store in a folder: a local one, or one that every replica mounts. A mount can hang, so each
 * operation is a `call` that runs under a time limit. */
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/store/store.h"
#include "server/support/blocking.h"
#include "server/support/files.h"

#define CALL_SECONDS 15.0
#define SLOWEST_BYTES_PER_SECOND 1e5 /* a put gets longer by this */

enum { READ_SIZE = 1 << 20, COPY_STEP = 16 << 20 };

typedef struct {
    store base;
    char *root;
    ino_t root_inode;
} folder_store;

typedef struct call call;
struct call {
    bool (*operation)(call *self, const atomic_bool *stop);
    char root[PATH_MAX], stored[PATH_MAX], local[PATH_MAX];
    ino_t root_inode;
    bool done;
    failure why;
    /* For a read. */
    int64_t offset;
    size_t size;
    char bytes[];
};

/* ---- In the call's own thread ---- */

static bool fail_reading(call *self)
{
    return errno == ENOENT ? fail_as(&self->why, FAIL_NOT_FOUND, "a stored file is missing")
                           : fail_errno(&self->why, "read a stored file");
}

static bool copy_file(const char *from, const char *to, const atomic_bool *stop)
{
    int source = open(from, O_RDONLY | O_CLOEXEC);
    if (source < 0)
        return false;
    int target = open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    ssize_t copied = target < 0 ? -1 : 1;
    while (copied > 0 && !*stop)
        copied = sendfile(target, source, nullptr, COPY_STEP);
    if (copied > 0)
        errno = ECANCELED;
    close(source);
    return (target < 0 || close(target) == 0) && copied == 0;
}

/* A new file survives a power cut only once every folder above it is on the disk too. */
static bool sync_up_to_root(call *self)
{
    while (sync_path(self->stored)) {
        if (strlen(self->stored) <= strlen(self->root))
            return true;
        *strrchr(self->stored, '/') = '\0';
    }
    return false;
}

static bool put_file(call *self, const atomic_bool *stop)
{
    const char *target = self->stored;
    g_autofree char *folder = g_path_get_dirname(target);
    return (g_mkdir_with_parents(folder, 0777) == 0 &&
            (link(self->local, target) == 0 ||
             ((unlink(target) == 0 || errno == ENOENT) && copy_file(self->local, target, stop))) &&
            sync_up_to_root(self)) ||
           fail_errno(&self->why, "store a file");
}

static bool link_file(call *self, const atomic_bool *)
{
    if (access(self->stored, R_OK) != 0)
        return fail_reading(self);
    return symlink(self->stored, self->local) == 0 ||
           fail_errno(&self->why, "link to a stored file");
}

static bool read_block(call *self, const atomic_bool *)
{
    int fd = open(self->stored, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_reading(self);
    ssize_t got = pread(fd, self->bytes, self->size, self->offset);
    bool whole = got == (ssize_t)self->size ||
                 (got < 0 ? fail_reading(self)
                          : fail_as(&self->why, FAIL_NOT_FOUND, "a stored file is cut short"));
    close(fd);
    return whole;
}

static bool remove_files(call *self, const atomic_bool *)
{
    if (!remove_tree(self->stored))
        return fail_errno(&self->why, "remove stored files");
    /* Keys have no folders of their own, so one that is now empty goes too. The top one stays:
     * it is shared by all jobs, and another may be about to write there. */
    g_autofree char *parent = g_path_get_dirname(self->stored);
    g_autofree char *above = g_path_get_dirname(parent);
    if (strlen(above) > strlen(self->root))
        rmdir(parent);
    return true;
}

/* A folder that was removed or unmounted must not pass for an empty store. */
static void run_operation(void *data, const atomic_bool *stop)
{
    call *self = data;
    struct stat root;
    self->done = stat(self->root, &root) == 0 && root.st_ino == self->root_inode
                     ? self->operation(self, stop)
                     : fail_as(&self->why, FAIL_STORAGE_UNAVAILABLE, "the store's folder has gone");
}

/* ---- In the caller's ---- */

static call *new_call(const store *base, const char *key, const char *local, size_t bytes)
{
    const folder_store *files = (const folder_store *)base;
    call *self = g_malloc(sizeof *self + bytes);
    *self = (call){.root_inode = files->root_inode};
    g_strlcpy(self->root, files->root, sizeof self->root);
    g_snprintf(self->stored, sizeof self->stored, "%s/%s", files->root, key);
    g_strlcpy(self->local, local, sizeof self->local);
    return self;
}

/* Sets *self to nullptr if it has to be left behind. */
static bool make_call(call **self, bool (*operation)(call *, const atomic_bool *),
                      const atomic_bool *stop, double seconds, failure *why)
{
    (*self)->operation = operation;
    if (!blocking_run(run_operation, *self, stop, seconds)) {
        *self = nullptr;
        return fail_as(why, FAIL_STORAGE_UNAVAILABLE, "the store's folder does not answer");
    }
    if (!(*self)->done)
        *why = (*self)->why;
    return (*self)->done;
}

static bool put(store *self, const char *key, const char *path, const atomic_bool *stop,
                failure *why)
{
    struct stat file = {};
    stat(path, &file);
    g_autofree call *what = new_call(self, key, path, 0);
    return make_call(&what, put_file, stop,
                     CALL_SECONDS + (double)file.st_size / SLOWEST_BYTES_PER_SECOND, why);
}

static bool fetch(store *self, const char *key, const char *path, const atomic_bool *stop,
                  failure *why)
{
    g_autofree call *what = new_call(self, key, path, 0);
    return make_call(&what, link_file, stop, CALL_SECONDS, why);
}

static bool remove_folder(store *self, const char *folder, failure *why)
{
    g_autofree call *what = new_call(self, folder, "", 0);
    return make_call(&what, remove_files, nullptr, CALL_SECONDS, why);
}

typedef struct {
    store_reader base;
    call *block;
    size_t taken; /* of the block's bytes */
    int64_t end;
} folder_reader;

static size_t read_bytes(store_reader *base, void *buffer, size_t size, failure *why)
{
    folder_reader *self = (folder_reader *)base;
    if (self->taken == self->block->size) {
        self->block->offset += (int64_t)self->block->size;
        self->block->size = (size_t)MIN(self->end - self->block->offset, READ_SIZE);
        self->taken = 0;
        if (!make_call(&self->block, read_block, nullptr, CALL_SECONDS, why))
            return 0;
    }
    size = MIN(size, self->block->size - self->taken);
    memcpy(buffer, self->block->bytes + self->taken, size);
    self->taken += size;
    return size;
}

static void close_reader(store_reader *self)
{
    g_free(((folder_reader *)self)->block);
    g_free(self);
}

static store_reader *open_reader(store *files, const char *key, int64_t offset, int64_t size)
{
    folder_reader *self = g_new(folder_reader, 1);
    *self = (folder_reader){.base = {.read = read_bytes, .close = close_reader},
                            .block = new_call(files, key, "", (size_t)MIN(size, READ_SIZE)),
                            .end = offset + size};
    self->block->offset = offset;
    return &self->base;
}

static void close_store(store *self)
{
    g_free(((folder_store *)self)->root);
    g_free(self);
}

store *folder_store_open(const char *path, failure *why)
{
    struct stat root;
    if (g_mkdir_with_parents(path, 0777) != 0 || stat(path, &root) != 0) {
        failure_set(why, FAIL_INVALID_SETTING, "cannot create %s: %s", path, strerror(errno));
        return nullptr;
    }
    folder_store *self = g_new(folder_store, 1);
    *self = (folder_store){.base = {.put = put,
                                    .fetch = fetch,
                                    .open = open_reader,
                                    .remove = remove_folder,
                                    .close = close_store,
                                    .syncs_in_place = true},
                           .root = g_canonicalize_filename(path, nullptr),
                           .root_inode = root.st_ino};
    return &self->base;
}
