#include "server/commands/batch.h"

#include <dirent.h>
#include <glib.h>

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server/commands/terminal.h"
#include "server/support/system.h"

#define BYTES_FOR_A_JOB 1e9 /* an ordinary one needs less */
#define POLL_SECONDS 0.01

typedef struct {
    char *input, *name; /* the second is its subfolder's */
    double bytes;
    pid_t process; /* while it runs */
} recording;

static void clear_recording(void *item)
{
    g_free(((recording *)item)->input);
    g_free(((recording *)item)->name);
}

static void add_file(GArray *list, const char *path)
{
    struct stat facts = {};
    stat(path, &facts);
    recording item = {.input = g_strdup(path),
                      .name = g_path_get_basename(path),
                      .bytes = (double)facts.st_size + 1};
    g_array_append_val(list, item);
}

static void add_path(GArray *list, const char *path)
{
    struct dirent **entries;
    int count = scandir(path, &entries, nullptr, alphasort);
    if (count < 0) {
        add_file(list, path);
        return;
    }
    for (int i = 0; i < count; i++) {
        g_autofree char *file = g_build_filename(path, entries[i]->d_name, nullptr);
        if (entries[i]->d_name[0] != '.' && g_file_test(file, G_FILE_TEST_IS_REGULAR))
            add_file(list, file);
        free(entries[i]);
    }
    free(entries);
}

/* A subfolder is named after its file, without the extension unless two would then share it. */
static char *without_extension(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && dot > name + strspn(name, ".") ? g_strndup(name, dot - name) : g_strdup(name);
}

static stemd_status name_folders(GArray *list, stemd_error *error)
{
    g_autoptr(GHashTable) uses = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_autoptr(GHashTable) owners = g_hash_table_new(g_str_hash, g_str_equal);
    recording *items = (recording *)(void *)list->data;
    for (size_t i = 0; i < list->len; i++) {
        char *name = without_extension(items[i].name);
        g_hash_table_insert(uses, name, g_hash_table_contains(uses, name) ? list : nullptr);
    }
    for (size_t i = 0; i < list->len; i++) {
        g_autofree char *name = without_extension(items[i].name);
        if (!g_hash_table_lookup(uses, name))
            items[i].name[strlen(name)] = '\0';
        const char *other = g_hash_table_lookup(owners, items[i].name);
        if (other)
            return stemd_fail(error, STEMD_ERR_OPTION,
                              "%s and %s would share a subfolder; separate them in two runs", other,
                              items[i].input);
        g_hash_table_insert(owners, items[i].name, items[i].input);
    }
    return list->len ? STEMD_OK
                     : stemd_fail(error, STEMD_ERR_INPUT, "there is no file to separate");
}

static pid_t start(const batch *all, const recording *item, int threads, _Atomic double *fraction)
{
    fflush(nullptr);
    pid_t process = fork();
    if (process)
        return process;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    terminal_share_line();
    char *folder = g_build_filename(all->folder, item->name, nullptr);
    batch_task task = {
        .input = item->input, .folder = folder, .threads = threads, .fraction = fraction};
    int status = all->run(&task, all->context);
    fflush(nullptr);
    _exit(status);
}

/* Returns whether it failed, once it has ended. */
static bool collect(recording *item)
{
    int status = 0;
    if (item->process > 0 && waitpid(item->process, &status, WNOHANG) == 0)
        return false;
    if (item->process < 0 || (WIFSIGNALED(status) && !terminal_interrupted(nullptr)))
        terminal_say(stderr, "stemd: %s: %s", item->input,
                     item->process < 0 ? "cannot start a process" : strsignal(WTERMSIG(status)));
    bool failed = item->process < 0 || status != 0;
    item->process = 0;
    return failed;
}

/* Returns how many failed. */
static size_t run_all(const batch *all, recording *items, size_t count, _Atomic double *fractions)
{
    size_t at_once = MAX(
        MIN(MIN((size_t)all->threads, count), (size_t)((double)system_memory() / BYTES_FOR_A_JOB)),
        1);
    size_t next = 0, running = 0, failures = 0;
    progress_bar bar = {};
    for (bool stopping = false; running || (next < count && !stopping);) {
        for (; running < at_once && next < count && !stopping; next++, running++)
            items[next].process =
                start(all, &items[next], all->threads / (int)at_once, &fractions[next]);
        sleep_seconds(POLL_SECONDS);
        bool stops_now = !stopping && terminal_interrupted(nullptr);
        stopping |= stops_now;
        double done = 0, total = 0;
        for (size_t i = 0; i < count; i++) {
            /* Not the signal that came: Ctrl-C has reached them too, and twice kills. */
            if (stops_now && items[i].process > 0)
                kill(items[i].process, SIGUSR1);
            if (items[i].process) {
                failures += collect(&items[i]);
                running -= !items[i].process;
            }
            done += items[i].bytes * (i < next && !items[i].process ? 1 : fractions[i]);
            total += items[i].bytes;
        }
        char label[64];
        snprintf(label, sizeof label, "%zu of %zu done", next - running, count);
        if (!all->quiet)
            progress_bar_draw(&bar, label, done / total);
    }
    progress_bar_clear(&bar);
    return failures;
}

int batch_run(const batch *all)
{
    stemd_error error;
    g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(recording));
    g_array_set_clear_func(list, clear_recording);
    for (size_t i = 0; i < all->count; i++)
        add_path(list, all->paths[i]);
    if (name_folders(list, &error) != STEMD_OK)
        return terminal_fail(&error);
    size_t size = list->len * sizeof(_Atomic double);
    void *shared = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) {
        stemd_fail(&error, STEMD_ERR_MEMORY, "out of memory");
        return terminal_fail(&error);
    }
    size_t failures = run_all(all, (recording *)(void *)list->data, list->len, shared);
    munmap(shared, size);
    if (!failures && !terminal_interrupted(nullptr))
        return EXIT_SUCCESS;
    stemd_fail(&error, STEMD_ERR_INPUT, "%zu of %u recordings failed", failures, list->len);
    return terminal_fail(&error);
}
