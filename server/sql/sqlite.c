/* SQLite, for a single server. All writes share one connection; reads have their own, so that they
 * never wait for a write to reach the disk. */
#include <glib.h>
#include <pthread.h>
#include <sqlite3.h>

#include "server/sql/sql.h"
#include "server/support/changes.h"

typedef struct {
    sqlite3 *handle;
    pthread_mutex_t mutex;
} connection;

typedef struct {
    database base;
    connection writer, reader;
} sqlite_database;

static bool fail_sqlite(sqlite3 *handle, failure *why)
{
    return fail_as(
        why, sqlite3_errcode(handle) == SQLITE_FULL ? FAIL_DISK_FULL : FAIL_DATABASE_UNAVAILABLE,
        "SQLite: %s", sqlite3_errmsg(handle));
}

static void now_ms(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count, (void)values;
    sqlite3_result_int64(context, g_get_real_time() / 1000);
}

static void bind_parameters(sqlite3_stmt *statement, const json_t *parameters)
{
    for (int slot = 1; slot <= sqlite3_bind_parameter_count(statement); slot++) {
        size_t number = strtoul(sqlite3_bind_parameter_name(statement, slot) + 1, NULL, 10);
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

static json_t *query(database *db, const char *sql, const json_t *parameters, failure *why)
{
    sqlite_database *self = (sqlite_database *)db;
    connection *link = g_str_has_prefix(sql, "SELECT") ? &self->reader : &self->writer;
    g_autoptr(GString) text = g_string_new(sql);
    g_string_replace(text, "FOR UPDATE SKIP LOCKED", "", 0); /* writes are serial here */
    json_auto_t *rows = json_array();
    sqlite3_stmt *statement = NULL;
    pthread_mutex_lock(&link->mutex);
    int status = sqlite3_prepare_v2(link->handle, text->str, -1, &statement, NULL);
    if (status == SQLITE_OK) {
        bind_parameters(statement, parameters);
        while ((status = sqlite3_step(statement)) == SQLITE_ROW)
            json_array_append_new(rows, read_row(statement));
    }
    bool done = status == SQLITE_DONE || fail_sqlite(link->handle, why);
    sqlite3_finalize(statement);
    pthread_mutex_unlock(&link->mutex);
    return done ? json_incref(rows) : NULL;
}

static bool script(database *db, const char *sql, failure *why)
{
    connection *link = &((sqlite_database *)db)->writer;
    g_autofree char *text = g_strdup_printf("BEGIN IMMEDIATE; %s; COMMIT", sql);
    pthread_mutex_lock(&link->mutex);
    bool done = sqlite3_exec(link->handle, text, NULL, NULL, NULL) == SQLITE_OK ||
                fail_sqlite(link->handle, why);
    if (!done)
        sqlite3_exec(link->handle, "ROLLBACK", NULL, NULL, NULL);
    pthread_mutex_unlock(&link->mutex);
    return done;
}

static void announce(database *db, const char *topic)
{
    (void)db;
    changes_announce(topic);
}

static void close_database(database *db)
{
    sqlite_database *self = (sqlite_database *)db;
    sqlite3_close(self->reader.handle);
    sqlite3_close(self->writer.handle);
    g_free(self);
}

static bool open_connection(connection *link, const char *path, const char *pragmas, failure *why)
{
    enum { BUSY_TIMEOUT_MS = 5000 };
    pthread_mutex_init(&link->mutex, NULL);
    if (sqlite3_open(path, &link->handle) != SQLITE_OK ||
        sqlite3_busy_timeout(link->handle, BUSY_TIMEOUT_MS) != SQLITE_OK ||
        sqlite3_create_function(link->handle, "now_ms", 0, SQLITE_UTF8, NULL, now_ms, NULL, NULL) !=
            SQLITE_OK ||
        sqlite3_exec(link->handle, pragmas, NULL, NULL, NULL) != SQLITE_OK)
        return fail_sqlite(link->handle, why);
    return true;
}

database *sqlite_open(const char *path, failure *why)
{
    sqlite_database *self = g_new0(sqlite_database, 1);
    self->base =
        (database){.query = query, .script = script, .announce = announce, .close = close_database};
    if (open_connection(&self->writer, path,
                        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                        "PRAGMA foreign_keys = ON",
                        why) &&
        open_connection(&self->reader, path, "PRAGMA query_only = ON", why))
        return &self->base;
    close_database(&self->base);
    return NULL;
}
