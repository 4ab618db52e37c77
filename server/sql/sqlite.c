/* SQLite, for a single server. All writes share one connection; reads have their own, so that they
 * never wait for a write to reach the disk. */
#include <fcntl.h>
#include <glib.h>
#include <pthread.h>
#include <sqlite3.h>
#include <unistd.h>

#include "server/sql/sql.h"
#include "server/support/changes.h"
#include "server/support/files.h"
#include "server/support/system.h"

/* A file that is given up when the disk is full, so that the server can still start and jobs can
 * still be deleted. It is twice what the log grows to between checkpoints. */
#define RESERVE_BYTES (2 * MEGABYTE)
#define CHECKPOINT_PAGES "240"
#define RECHECK_SECONDS 10.0 /* for a damaged database */

enum { STEPS_BETWEEN_CLOCKS = 10000 };

typedef struct {
    sqlite3 *handle;
    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t released;
    bool taken;
    double deadline; /* of the statement that runs */
} connection;

typedef struct {
    database base;
    connection writer, reader;
    atomic_bool damaged;
    /* These belong to whoever has the writer. */
    char *reserve_path;
    bool has_reserve;
    double next_check;
} sqlite_database;

static bool fail_sqlite(sqlite_database *self, sqlite3 *handle, failure *why)
{
    int code = sqlite3_errcode(handle);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        self->damaged = true;
    return fail_as(why, code == SQLITE_FULL ? FAIL_DISK_FULL : FAIL_DATABASE_UNAVAILABLE,
                   "SQLite: %s", sqlite3_errmsg(handle));
}

static bool acquire(connection *link, double seconds_to_run, failure *why)
{
    struct timespec deadline = deadline_in(SQL_SECONDS);
    pthread_mutex_lock(&link->mutex);
    while (link->taken &&
           pthread_cond_clockwait(&link->released, &link->mutex, CLOCK_MONOTONIC, &deadline) == 0) {
    }
    bool acquired = !link->taken;
    link->taken = true;
    if (acquired)
        link->deadline = monotonic_seconds() + seconds_to_run;
    pthread_mutex_unlock(&link->mutex);
    return acquired || fail_as(why, FAIL_DATABASE_UNAVAILABLE, "SQLite: no answer in time");
}

static void release(connection *link)
{
    pthread_mutex_lock(&link->mutex);
    link->taken = false;
    pthread_cond_signal(&link->released);
    pthread_mutex_unlock(&link->mutex);
}

static int is_overdue(void *link)
{
    return monotonic_seconds() > ((connection *)link)->deadline;
}

/* Takes what there is of it, if `least_free` bytes are free. */
static void keep_reserve(sqlite_database *self, int64_t least_free)
{
    g_autofree char *folder = self->has_reserve ? nullptr : g_path_get_dirname(self->reserve_path);
    int64_t free_bytes = folder ? free_disk_bytes(folder) : -1;
    if (free_bytes < least_free)
        return;
    int fd = open(self->reserve_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    self->has_reserve = posix_fallocate(fd, 0, MIN(free_bytes, RESERVE_BYTES)) == 0;
    close(fd);
}

static void give_up_reserve(sqlite_database *self)
{
    unlink(self->reserve_path);
    self->has_reserve = false;
}

static void now_ms(sqlite3_context *context, int, sqlite3_value **)
{
    sqlite3_result_int64(context, g_get_real_time() / 1000);
}

static void bind_parameters(sqlite3_stmt *statement, const json_t *parameters)
{
    for (int slot = 1; slot <= sqlite3_bind_parameter_count(statement); slot++) {
        size_t number = strtoul(sqlite3_bind_parameter_name(statement, slot) + 1, nullptr, 10);
        const json_t *value = json_array_get(parameters, number - 1);
        if (json_is_integer(value))
            sqlite3_bind_int64(statement, slot, json_integer_value(value));
        else if (json_is_real(value))
            sqlite3_bind_double(statement, slot, json_real_value(value));
        else
            sqlite3_bind_text(statement, slot, json_string_value(value), -1, SQLITE_STATIC);
    }
}

static json_t *read_row(sqlite3_stmt *statement)
{
    json_t *row = json_object();
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        int type = sqlite3_column_type(statement, i);
        json_t *value = type == SQLITE_INTEGER ? json_integer(sqlite3_column_int64(statement, i))
                        : type == SQLITE_FLOAT ? json_real(sqlite3_column_double(statement, i))
                        : type == SQLITE_NULL
                            ? json_null()
                            : json_string((const char *)sqlite3_column_text(statement, i));
        json_object_set_new(row, sqlite3_column_name(statement, i), value);
    }
    return row;
}

static json_t *run(sqlite_database *self, connection *link, const char *sql,
                   const json_t *parameters, failure *why)
{
    json_auto_t *rows = json_array();
    sqlite3_stmt *statement = nullptr;
    int status = sqlite3_prepare_v2(link->handle, sql, -1, &statement, nullptr);
    if (status == SQLITE_OK) {
        bind_parameters(statement, parameters);
        while ((status = sqlite3_step(statement)) == SQLITE_ROW)
            json_array_append_new(rows, read_row(statement));
    }
    bool done = status == SQLITE_DONE || fail_sqlite(self, link->handle, why);
    sqlite3_finalize(statement);
    return done ? json_incref(rows) : nullptr;
}

/* SQLite would go on writing to a file that was removed, and around damage. */
static bool check_file(sqlite_database *self, failure *why)
{
    int moved = 0;
    sqlite3_file_control(self->writer.handle, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    if (moved)
        return fail_as(why, FAIL_DATABASE_UNAVAILABLE, "SQLite: the database file has gone");
    if (self->damaged && monotonic_seconds() > self->next_check) {
        sqlite3_db_release_memory(self->writer.handle);
        json_auto_t *rows = run(self, &self->writer, "PRAGMA quick_check(1)", nullptr, why);
        self->damaged = g_strcmp0(json_text_at(json_array_get(rows, 0), "quick_check"), "ok") != 0;
        self->next_check = monotonic_seconds() + RECHECK_SECONDS;
    }
    return !self->damaged ||
           fail_as(why, FAIL_DATABASE_UNAVAILABLE, "SQLite: the database file is damaged");
}

static json_t *run_write(sqlite_database *self, const char *sql, const json_t *parameters,
                         failure *why)
{
    if (!check_file(self, why))
        return nullptr;
    keep_reserve(self, 4 * RESERVE_BYTES);
    json_t *rows = run(self, &self->writer, sql, parameters, why);
    if (rows || why->code != FAIL_DISK_FULL)
        return rows;
    /* After a checkpoint the log is written from its start again, which takes no new space. */
    give_up_reserve(self);
    sqlite3_wal_checkpoint_v2(self->writer.handle, nullptr, SQLITE_CHECKPOINT_RESTART, nullptr,
                              nullptr);
    return run(self, &self->writer, sql, parameters, why);
}

static json_t *query(database *db, const char *sql, const json_t *parameters, failure *why)
{
    sqlite_database *self = (sqlite_database *)db;
    bool reads = g_str_has_prefix(sql, "SELECT");
    connection *link = reads ? &self->reader : &self->writer;
    g_autoptr(GString) text = g_string_new(sql);
    g_string_replace(text, "FOR UPDATE SKIP LOCKED", "", 0); /* writes are serial here */
    if (!acquire(link, SQL_SECONDS, why))
        return nullptr;
    json_t *rows = reads ? run(self, link, text->str, parameters, why)
                         : run_write(self, text->str, parameters, why);
    release(link);
    return rows;
}

static bool script(database *db, const char *sql, failure *why)
{
    sqlite_database *self = (sqlite_database *)db;
    connection *link = &self->writer;
    g_autofree char *text = g_strdup_printf("BEGIN IMMEDIATE; %s; COMMIT", sql);
    if (!acquire(link, SQL_SCRIPT_SECONDS, why))
        return false;
    bool done = sqlite3_exec(link->handle, text, nullptr, nullptr, nullptr) == SQLITE_OK ||
                fail_sqlite(self, link->handle, why);
    if (!done)
        sqlite3_exec(link->handle, "ROLLBACK", nullptr, nullptr, nullptr);
    release(link);
    return done;
}

static void announce(database *, const char *topic)
{
    changes_announce(topic);
}

static void close_database(database *db)
{
    sqlite_database *self = (sqlite_database *)db;
    sqlite3_close(self->reader.handle);
    sqlite3_close(self->writer.handle);
    keep_reserve(self, 0); /* closing freed the log's space, which the next start will need */
    g_free(self->reserve_path);
    g_free(self);
}

static bool open_connection(sqlite_database *self, connection *link, const char *path,
                            const char *pragmas, failure *why)
{
    pthread_mutex_init(&link->mutex, nullptr);
    pthread_cond_init(&link->released, nullptr);
    if (sqlite3_open(path, &link->handle) != SQLITE_OK ||
        sqlite3_busy_timeout(link->handle, (int)(SQL_SECONDS * 1000)) != SQLITE_OK ||
        sqlite3_create_function(link->handle, "now_ms", 0, SQLITE_UTF8, nullptr, now_ms, nullptr,
                                nullptr) != SQLITE_OK ||
        sqlite3_exec(link->handle, pragmas, nullptr, nullptr, nullptr) != SQLITE_OK)
        return fail_sqlite(self, link->handle, why);
    sqlite3_progress_handler(link->handle, STEPS_BETWEEN_CLOCKS, is_overdue, link);
    return true;
}

database *sqlite_open(const char *path, failure *why)
{
    sqlite_database *self = g_new0(sqlite_database, 1);
    self->base =
        (database){.query = query, .script = script, .announce = announce, .close = close_database};
    self->reserve_path = g_strconcat(path, "-reserve", nullptr);
    give_up_reserve(self); /* the first write takes it again, if there is room */
    if (open_connection(self, &self->writer, path,
                        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                        "PRAGMA foreign_keys = ON; PRAGMA wal_autocheckpoint = " CHECKPOINT_PAGES,
                        why) &&
        open_connection(self, &self->reader, path, "PRAGMA query_only = ON", why))
        return &self->base;
    close_database(&self->base);
    return nullptr;
}
