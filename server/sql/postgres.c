/* PostgreSQL, for replicas: a pool of connections that reconnect, and one more that listens. */
#include <glib.h>
#include <libpq-fe.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#include "server/sql/sql.h"
#include "server/support/changes.h"
#include "server/support/system.h"

#define CHANNEL "stemd"
#define NOW_MS "(extract(epoch FROM statement_timestamp()) * 1000)::bigint"
#define SCRIPT_LOCK "SELECT pg_advisory_xact_lock(hashtext('stemd schema'))"
#define RECONNECT_SECONDS 5.0 /* long enough to hide a restart from clients */
#define PAUSE_SECONDS 0.1

enum { POOL_SIZE = 6, MAX_PARAMETERS = 12 };
enum { INT8_OID = 20, INT4_OID = 23, TEXT_OID = 25, FLOAT8_OID = 701 };

typedef struct {
    database base;
    char *url;
    pthread_mutex_t mutex;
    pthread_cond_t returned;
    PGconn *idle[POOL_SIZE]; /* NULL until first used */
    int idle_count;
    pthread_t listener;
    atomic_bool closing;
} postgres_database;

typedef struct {
    const char *sql;
    int count; /* negative for a script */
    Oid types[MAX_PARAMETERS];
    const char *values[MAX_PARAMETERS];
    char numbers[MAX_PARAMETERS][32];
} statement;

static void ignore_notice(void *context, const char *message)
{
    (void)context, (void)message;
}

static PGconn *connect_to(const char *url)
{
    /* The URL comes last, so that what it says wins. */
    const char *const keys[] = {"connect_timeout",
                                "tcp_user_timeout",
                                "keepalives_idle",
                                "application_name",
                                "client_encoding",
                                "dbname",
                                NULL};
    const char *const values[] = {"3", "10000", "10", "stemd", "UTF8", url, NULL};
    PGconn *link = PQconnectdbParams(keys, values, 1);
    PQsetNoticeProcessor(link, ignore_notice, NULL);
    return link;
}

static PGconn *acquire_connection(postgres_database *self)
{
    pthread_mutex_lock(&self->mutex);
    while (self->idle_count == 0)
        pthread_cond_wait(&self->returned, &self->mutex);
    PGconn *link = self->idle[--self->idle_count];
    pthread_mutex_unlock(&self->mutex);
    if (PQstatus(link) == CONNECTION_OK)
        return link;
    PQfinish(link);
    return connect_to(self->url);
}

static void release_connection(postgres_database *self, PGconn *link)
{
    pthread_mutex_lock(&self->mutex);
    self->idle[self->idle_count++] = link;
    pthread_cond_signal(&self->returned);
    pthread_mutex_unlock(&self->mutex);
}

static PGresult *send_statement(PGconn *link, const statement *what)
{
    if (PQstatus(link) != CONNECTION_OK)
        return NULL;
    if (what->count < 0)
        return PQexec(link, what->sql);
    return PQexecParams(link, what->sql, what->count, what->types, what->values, NULL, NULL, 0);
}

static PGresult *execute(postgres_database *self, const statement *what, failure *why)
{
    double deadline = monotonic_seconds() + RECONNECT_SECONDS;
    for (;;) {
        PGconn *link = acquire_connection(self);
        PGresult *result = send_statement(link, what);
        ExecStatusType status = PQresultStatus(result);
        bool done = status == PGRES_TUPLES_OK || status == PGRES_COMMAND_OK;
        bool disconnected = PQstatus(link) != CONNECTION_OK;
        if (!done)
            failure_set(why, FAIL_DATABASE_UNAVAILABLE, "PostgreSQL: %.*s",
                        (int)strcspn(PQerrorMessage(link), "\n"), PQerrorMessage(link));
        release_connection(self, link);
        if (done)
            return result;
        PQclear(result);
        if (!disconnected || monotonic_seconds() > deadline)
            return NULL;
        sleep_seconds(PAUSE_SECONDS);
    }
}

static void bind_parameters(statement *what, const json_t *parameters)
{
    what->count = (int)json_array_size(parameters);
    g_assert(what->count <= MAX_PARAMETERS);
    for (int i = 0; i < what->count; i++) {
        const json_t *value = json_array_get(parameters, i);
        what->types[i] = json_is_integer(value) ? INT8_OID
                         : json_is_real(value)  ? FLOAT8_OID
                                                : TEXT_OID;
        what->values[i] = json_is_number(value) ? what->numbers[i] : json_string_value(value);
        if (json_is_number(value))
            json_dumpb(value, what->numbers[i], sizeof what->numbers[i] - 1, JSON_ENCODE_ANY);
    }
}

static json_t *read_value(const PGresult *result, int row, int column)
{
    const char *text = PQgetvalue(result, row, column);
    Oid type = PQftype(result, column);
    if (PQgetisnull(result, row, column))
        return json_null();
    if (type == INT8_OID || type == INT4_OID)
        return json_integer(strtoll(text, NULL, 10));
    return type == FLOAT8_OID ? json_real(strtod(text, NULL)) : json_string(text);
}

static json_t *query(database *db, const char *sql, const json_t *parameters, failure *why)
{
    g_autoptr(GString) text = g_string_new(sql);
    g_string_replace(text, "now_ms()", NOW_MS, 0);
    statement what = {.sql = text->str};
    bind_parameters(&what, parameters);
    PGresult *result = execute((postgres_database *)db, &what, why);
    if (!result)
        return NULL;
    json_t *rows = json_array();
    for (int i = 0; i < PQntuples(result); i++) {
        json_t *row = json_object();
        for (int column = 0; column < PQnfields(result); column++)
            json_object_set_new(row, PQfname(result, column), read_value(result, i, column));
        json_array_append_new(rows, row);
    }
    PQclear(result);
    return rows;
}

static bool script(database *db, const char *sql, failure *why)
{
    g_autofree char *text = g_strdup_printf(SCRIPT_LOCK "; %s", sql);
    PGresult *result =
        execute((postgres_database *)db, &(statement){.sql = text, .count = -1}, why);
    bool done = result != NULL;
    PQclear(result);
    return done;
}

static void announce(database *db, const char *topic)
{
    failure ignored;
    json_decref(sql_query(db, &ignored, "SELECT pg_notify('" CHANNEL "', $1)", "[s]", topic));
}

static void *relay_notifications(void *context)
{
    postgres_database *self = context;
    while (!self->closing) {
        PGconn *link = connect_to(self->url);
        PQclear(PQexec(link, "LISTEN " CHANNEL));
        while (!self->closing && PQstatus(link) == CONNECTION_OK && PQconsumeInput(link)) {
            for (PGnotify *note; (note = PQnotifies(link)); PQfreemem(note))
                changes_announce(note->extra);
            poll(&(struct pollfd){.fd = PQsocket(link), .events = POLLIN}, 1,
                 (int)(PAUSE_SECONDS * 1000));
        }
        PQfinish(link);
        if (!self->closing)
            sleep_seconds(PAUSE_SECONDS);
    }
    return NULL;
}

static void close_database(database *db)
{
    postgres_database *self = (postgres_database *)db;
    self->closing = true;
    pthread_join(self->listener, NULL);
    for (int i = 0; i < self->idle_count; i++)
        PQfinish(self->idle[i]);
    g_free(self->url);
    g_free(self);
}

database *postgres_open(const char *url, failure *why)
{
    /* libpq's own message would quote the URL with its password. */
    PQconninfoOption *parsed = PQconninfoParse(url, NULL);
    if (!parsed) {
        failure_set(why, FAIL_INVALID_SETTING,
                    "--database takes postgresql://USER:PASSWORD@HOST:PORT/NAME, with special "
                    "characters percent-encoded");
        return NULL;
    }
    PQconninfoFree(parsed);
    postgres_database *self = g_new0(postgres_database, 1);
    self->base = (database){.shared = true,
                            .query = query,
                            .script = script,
                            .announce = announce,
                            .close = close_database};
    self->url = g_strdup(url);
    self->idle_count = POOL_SIZE;
    pthread_mutex_init(&self->mutex, NULL);
    pthread_cond_init(&self->returned, NULL);
    start_thread(&self->listener, relay_notifications, self);
    return &self->base;
}
